"""The `span_near` matcher, which scores a vocabulary on a published index."""
