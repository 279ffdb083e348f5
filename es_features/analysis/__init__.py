"""Text to lemma ids."""
