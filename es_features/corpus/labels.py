"""Cells as people write them, turned into class names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from es_features.errors import UserError

# The paper's rules. Scale -> (highest negative rating, lowest positive rating).
RATING_RULES = {5: (2, 4), 10: (4, 7)}

# What R, pandas, databases and spreadsheets write for a missing value.
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
_RATING = re.compile(r"(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)(?: ?(?:/|of|out of) ?(5|10))?(?: ?stars?)?")


def class_names(cells: Iterable[str]) -> dict[str, str | None]:
    """The class of each cell. One that is spelt in several ways is named in lower case."""
    keys, spellings = {}, defaultdict(set)
    for cell in cells:
        name = _tidy(cell)
        keys[cell] = name.lower().removesuffix(".")
        spellings[keys[cell]].add(name)
    names = {key: key if len(found) > 1 else min(found) for key, found in spellings.items()}
    return {cell: None if key in MISSING else names[key] for cell, key in keys.items()}


def rating_classes(cells: Iterable[str], scale: int | None) -> tuple[dict[str, str | None], int]:
    """`neg`, `pos`, `neutral` or None for each cell, and the scale that was used."""
    ratings, stated = {}, set()
    for cell in sorted(cells):
        if (tidy := _tidy(cell).lower()) in MISSING:
            continue
        if not (match := _RATING.fullmatch(tidy)):
            raise UserError(
                f"{cell[:40]!r} is not a rating; correct it, or set data.label to use it as a class"
            )
        ratings[cell] = float(match[1].replace(",", "."))
        stated.update([int(match[2])] if match[2] else [])
    if not ratings:
        return {}, scale or 5
    scale = scale or (min(stated) if stated else _evident_scale(set(ratings.values())))
    if max(ratings.values()) > scale or stated - {scale}:
        raise UserError(f"not all ratings are out of {scale}; correct them or data.rating_scale")
    negative, positive = RATING_RULES[scale]
    return {
        cell: "neg" if rating <= negative else "pos" if rating >= positive else "neutral"
        for cell, rating in ratings.items()
    }, scale


def _evident_scale(ratings: set[float]) -> int:
    """A zero may mean unrated or classes counted from 0, and one value above 5 may be a slip."""
    low, high = min(ratings), max(ratings)
    if low > 0 and 4 < high <= 5:
        return 5
    if low > 0 and 7 <= high <= 10 and sum(rating > 5 for rating in ratings) > 1:
        return 10
    raise UserError(
        f"ratings run from {low:g} to {high:g}, so their scale is unclear; "
        "set data.rating_scale to 5 or 10, or data.label to use them as classes"
    )


def _tidy(cell: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").split())
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1] if number else name
