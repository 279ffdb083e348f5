"""Cells that hold several tags."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from es_features.corpus.cells import LIST

_DELIMITERS = "|;,\n"
_BRACKETED = re.compile(r"""[\[{](.*)[\]}]|\(\s*(['"].*)\)""", re.S)
_QUOTED = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*)\1""")


def find_list(cells: Collection[str]) -> str | None:
    """A cell that looks like a list, rather than a name that holds brackets or a comma."""
    for cell in cells:
        is_name = re.match(r"""\[[^\d,'"\]]+\]""", cell)  # as in "[Bug]" or "[UI] crash [old]"
        if _BRACKETED.fullmatch(cell) and not is_name:
            return cell
    return next(filter(None, (_delimited(cells, mark) for mark in _DELIMITERS)), None)


def split_tags(cells: Collection[str], known: Collection[str]) -> dict[str, list[str]]:
    """The tags in each cell. A `known` tag is never split."""
    lists = {cell: items for cell in cells if (items := _items(cell)) is not None}
    rest = [cell for cell in cells if cell not in lists and cell not in known]
    held = Counter(mark for cell in rest for mark in _DELIMITERS if mark in cell)
    # The commonest delimiter needs no proof. Another may be part of a tag's name.
    marks = [mark for mark, _ in held.most_common(1)]
    marks += [mark for mark in held or " /+" if _delimited({*rest, *known}, mark)]
    pattern = "|".join(map(re.escape, [LIST, *marks]))
    lists |= {cell: re.split(pattern, cell) for cell in rest}
    return {cell: [t.strip() for t in lists.get(cell, [cell]) if t.strip()] for cell in cells}


def _items(cell: str) -> list[str] | None:
    """The items of a real list, or of one that JSON, Python, NumPy or PostgreSQL wrote out."""
    if cell.startswith(LIST):
        return cell.split(LIST)
    if not (match := _BRACKETED.fullmatch(cell)):
        return None
    inner = (match[1] or match[2] or "").strip()
    with suppress(ValueError, RecursionError):
        items = json.loads(cell, parse_int=str, parse_float=str)
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return [item.encode(errors="replace").decode() for item in items]
    if inner.startswith(("'", '"')) and cell[0] != "{":
        return [re.sub(r"\\(.)", r"\1", item) for _, item in _QUOTED.findall(inner)]
    items = inner.split() if re.fullmatch(r"[\d\s]+", inner) else inner.split(",")
    return [item.strip().strip("'\"") for item in items]


def _delimited(cells: Collection[str], mark: str) -> str | None:
    """A cell whose parts all occur elsewhere too, or are joined with no space, unlike a name's."""
    bare = {cell: re.sub(r"(?<=\d),(?=\d{3}\b)", "", cell) for cell in sorted(cells)}  # thousands
    parts = {c: {part.strip().lower() for part in bare[c].split(mark)} - {""} for c in bare}
    counts = Counter(part for found in parts.values() for part in found)
    for cell, found in parts.items():
        is_tight = mark in ",;|" and re.search(rf"\S[{mark}]\S", bare[cell])
        if len(found) > 1 and (is_tight or all(counts[part] > 1 for part in found)):
            return cell
    return None
