"""The classes' names or descriptions, which count as one labeled document each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from es_features.errors import UserError
from es_features.models.labels import spelt_as

# Underscores, and the place where a capital follows a small letter, as in "lostCard".
_JOINS = re.compile(r"_+|(?<=[a-z])(?=[A-Z][a-z])")


def described(classes: Iterable[Any] | None, labels: Sequence[Any]) -> dict[Any, str]:
    """The text that stands for each class. A class is spelled as the `labels` spell it."""
    if classes is None:
        return {}
    if isinstance(classes, str):
        raise UserError(
            "The classes must be a list of names, or a table of names and descriptions."
        )
    given = dict(classes) if isinstance(classes, Mapping) else dict.fromkeys(classes, "")
    used = {name for y in labels if y is not None for name in (y if type(y) is list else [y])}
    names = spelt_as(sorted(used, key=str), list(given))
    if len({str(name).casefold() for name in names}) < len(names):
        raise UserError("Two of the classes have the same name, in different spellings. Keep one.")
    texts = (text.strip() or _JOINS.sub(" ", str(name)) for name, text in given.items())
    return dict(sorted(zip(names, texts, strict=True), key=lambda pair: str(pair[0])))
