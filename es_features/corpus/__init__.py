"""Files to documents, labels and splits."""
