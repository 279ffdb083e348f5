"""Cells that hold numbers or ratings."""

import math
import re
import unicodedata
from collections.abc import Iterable

from es_features.errors import UserError

# The paper's rules. Scale -> (highest negative rating, lowest positive rating).
RATING_RULES = {5: (2, 4), 10: (4, 7)}

NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?", re.I | re.A)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_RATING = re.compile(rf"({NUMBER.pattern})(?: ?(?:/|of|out of) ?(\d+))?(?: ?stars?)?", re.A)


def read_numbers(cells: Iterable[str], what: str, hint: str) -> tuple[dict[str, float], int | None]:
    """The value of each cell, and the scale that cells such as `4/5` state."""
    written, scales = {}, set()
    for cell in sorted(cells):
        tidy = " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").lower().split())
        match = _RATING.fullmatch(tidy)
        if not match or not math.isfinite(float(match[1].replace(",", "."))):
            raise UserError(f"{cell[:40]!r} is not a {what}; correct it{hint}")
        written[cell] = match[1]
        scales.update([int(match[2])] if match[2] else [])
    if len(scales) > 1:
        raise UserError(f"not all ratings are out of {min(scales)}; correct them")
    has_commas = any("," in text and not THOUSANDS.fullmatch(text) for text in written.values())
    for text in written.values():
        if ("." if has_commas else ",") in text and THOUSANDS.fullmatch(text):
            raise UserError(
                f"{text!r} may hold thousands or decimals; write numbers as in 1000 or 1.5"
            )
    values = {cell: float(text.replace(",", ".")) for cell, text in written.items()}
    return values, min(scales, default=None)


def rating_classes(cells: Iterable[str], scale: int | None) -> tuple[dict[str, str | None], int]:
    """`neg`, `pos`, or None if neutral, for each cell; and the scale that was used."""
    ratings, stated = read_numbers(cells, "rating", ", or set data.label to use it as a class")
    values = set(ratings.values())
    scale = scale or (stated if stated in RATING_RULES else _evident_scale(values))
    if min(values) < 0 or max(values) > scale or stated not in (None, scale):
        raise UserError(f"not all ratings are out of {scale}; correct them or data.rating_scale")
    negative, positive = RATING_RULES[scale]
    return {
        cell: "neg" if rating <= negative else "pos" if rating >= positive else None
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
        f"ratings run from {low:g} to {high:g}, so their scale is unclear; set data.rating_scale "
        "to 5 or 10, data.task=regression to predict them, or data.label to use them as classes"
    )
