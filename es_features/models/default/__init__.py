"""The default model: scaled columns, rows of unit length, an SVM, and settings by validation."""
