"""The indices of lemmas that es-features itself creates."""
