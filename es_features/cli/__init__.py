"""The command line: its arguments, its options, and one function for each command."""

from es_features.cli.parser import main

__all__ = ["main"]
