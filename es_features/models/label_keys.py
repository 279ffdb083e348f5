"""The one rule for when two spellings are the same label, in files and in Python alike."""

import re
import unicodedata

NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?", re.I | re.A)
#: The ending of a whole number that was written as a float, as in "1.0". Exactly three zeros do not
#: match, since "1.000" may mean a thousand.
POINT_ZERO = re.compile(r"(?<=\d)([.,](0{1,2}|0{4,})|([.,]0+)?[eE]\+00)$")

_ASCII_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}
_TRUTHS = {"true": "1", "false": "0"}


def label_key(label: object) -> str:
    """Ignores case, spacing, character width and a final period, and equates 1, 1.0 and true."""
    key = " ".join(unicodedata.normalize("NFC", str(label)).translate(_ASCII_WIDTH).lower().split())
    if NUMBER.fullmatch(key):
        key = POINT_ZERO.sub("", key).removeprefix("+")
    if key.endswith(".") and key[-2:-1].isalnum():
        key = key[:-1]
    return _TRUTHS.get(key, key)
