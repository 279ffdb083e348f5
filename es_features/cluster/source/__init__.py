"""Other people's indices, whose documents are raw text."""
