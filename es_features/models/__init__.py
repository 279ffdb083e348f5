"""Matrices to classifiers."""
