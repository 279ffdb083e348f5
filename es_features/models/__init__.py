"""Feature blocks and targets to a model."""
