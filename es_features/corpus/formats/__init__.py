"""One reader per file format. Each yields batches of raw columns, and notes what it chose."""
