"""The stages in order: index, features, train. Each runs only when its input has changed."""
