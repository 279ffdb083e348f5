"""Explanations, studies, plots and HTML."""
