"""Cells that hold numbers: plain, with thousands, with a currency, or as a rating such as `4/5`."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from es_features.corpus.cells import LIST
from es_features.errors import UserError
from es_features.models.label_keys import NUMBER

_CURRENCY = r"[a-z]{0,3}[$¢-¥֏؋৳฿៛₠-₿]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|brl|kr\.?|zł|kč|[円元원]"
# The first group is the mark between thousands, and the second the decimal mark.
_GROUPED = re.compile(r"[1-9]\d{0,2}([ '’,.])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d+)?", re.A)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1.250 is 1250 in German
_TO_PYTHON = {".": str.maketrans("", "", " '’,"), ",": str.maketrans(",", ".", " '’.")}
_CELL = re.compile(
    rf"(?P<sign>[+-]?)(?:(?P<before>{_CURRENCY}) ?)?"
    rf"(?P<digits>{NUMBER.pattern}|[+-]?\d[\d '’,.]*\d)"
    rf"(?: ?(?P<after>{_CURRENCY})|(?: ?(?:/|of|out of) ?(?P<scale>\d{{1,9}}))?(?: ?stars?)?)",
    re.A,
)


class NumberParts(NamedTuple):
    """The parts of a cell that holds a number."""

    digits: str  # including the sign, and any thousands or decimal marks
    decimal: str | None  # the decimal mark, if the cell shows which one its writer uses
    currency: str | None
    scale: str | None


def parse_number(cell: str) -> NumberParts | None:
    tidy = " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").lower().split())
    if not (match := _CELL.fullmatch(tidy.removeprefix(LIST))):
        return None
    digits = match["sign"] + match["digits"]
    if _AMBIGUOUS.fullmatch(digits):
        decimal = None
    elif grouped := _GROUPED.fullmatch(digits[digits[0] in "+-" :]):
        decimal = grouped[2] or {",": ".", ".": ","}.get(grouped[1])
    elif NUMBER.fullmatch(digits):
        decimal = next((mark for mark in ".," if mark in digits), None)
    else:
        return None
    return NumberParts(digits, decimal, match["before"] or match["after"], match["scale"])


def read_numbers(
    cells: Iterable[str], hint: str, decimal: str | None, what: str = "number"
) -> tuple[dict[str, float], int | None]:
    """The value of each cell, and the scale that cells such as `4/5` state.

    If `decimal` is None, an ambiguous cell such as `1.250` is read with the decimal mark that the
    other cells use. `hint` ends the message about a cell that is not a number.
    """
    parsed = {}
    for cell in sorted(cells):
        if not (written := parse_number(cell)):
            raise UserError(f"{cell[:40]!r} is not a {what}; correct it{hint}")
        if decimal and written.decimal not in (None, decimal):
            raise UserError(f"{cell[:40]!r} does not fit data.decimal={decimal!r}; correct either")
        parsed[cell] = written
    marks, currencies, scales = (
        sorted({getattr(written, part) for written in parsed.values()} - {None})
        for part in ("decimal", "currency", "scale")
    )
    if currencies[1:]:
        raise UserError(f"the amounts are in {' and '.join(currencies)}; give all in one currency")
    if scales[1:]:
        raise UserError(f"not all ratings are out of {scales[0]}; correct them")
    decimal = decimal or (marks[0] if len(marks) == 1 else None)
    values = {}
    for cell, (digits, own, _, _) in parsed.items():
        if what == "rating" and _AMBIGUOUS.fullmatch(digits):  # No rating is in the thousands.
            own = digits[-4]
        if not (mark := own or decimal) and _AMBIGUOUS.fullmatch(digits):
            raise UserError(
                f"{cell!r} may hold thousands or decimals; set data.decimal to the decimal mark, "
                "which is . or ,"
            )
        values[cell] = float(digits.translate(_TO_PYTHON[mark or "."]))
        if not math.isfinite(values[cell]):
            raise UserError(f"{cell[:40]!r} is not a {what}; correct it{hint}")
    return values, int(scales[0]) if scales else None
