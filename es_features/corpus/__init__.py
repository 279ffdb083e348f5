"""Read files into documents, labels and splits."""
