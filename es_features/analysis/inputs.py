"""Refuse what is not a collection of documents, before any of it is taken for a text."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from es_features.errors import UserError


def check_collection(given: Any) -> None:
    if isinstance(given, str | bytes):
        raise UserError("Expected a list of texts, and got a single string. Wrap it in [ ].")
    if isinstance(given, Mapping):
        raise UserError(
            "Expected a list of documents, and got a single dict. Pass a list of its texts, or "
            "wrap one record in [ ]."
        )
    if getattr(given, "ndim", 1) > 1 or hasattr(given, "columns"):
        raise UserError("Expected a list of texts, and got a table. Pass its text column.")
    # A set has no order in which the answers could come back.
    if isinstance(given, Set) or not isinstance(given, Iterable) or not getattr(given, "ndim", 1):
        raise UserError(f"Expected a list of texts, and got {type(given).__name__}. Pass a list.")


def not_a_text(number: int, given: Any) -> UserError:
    return UserError(
        f"Document {number} is {given!r:.40}, not a string. Give a missing text as ''."
    )
