"""What the stages keep on disk."""
