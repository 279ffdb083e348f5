"""What people read about a model: summaries, phrases and the report."""
