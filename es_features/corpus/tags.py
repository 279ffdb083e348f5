"""Cells that hold several tags."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from es_features.corpus.cells import LIST
from es_features.errors import UserError
from es_features.models.label_keys import NUMBER, label_key

_DELIMITERS = "|;,\n"
_RARE_IN_NAMES = "#+^~*\t"
_SIGN = re.compile(r"[\W_]")
_BRACKETED = re.compile(r"""[\[{](.*)[\]}]|\(\s*(['"].*)\)""", re.S)
_QUOTED = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*)\1""")
_CHOICES = re.compile(r"""\{\s*["']choices["']\s*:\s*(\[.*\])\s*\}""", re.S)  # from Label Studio
_NESTED = re.compile(r"""\[\s*(\[|\{\s*["'])|\{\s*(["'])[^"']*\2\s*:""")


def find_list(cells: Collection[str], known: Collection[str] = ()) -> str | None:
    """A cell that looks like a list, rather than a name that holds brackets or a comma.

    A cell that joins several of the `known` labels counts as a list.
    """
    for cell in cells:
        is_name = re.match(r"""\[[^\d,'"\]]+\]""", cell)  # as in "[Bug]" or "[UI] crash [old]"
        if _BRACKETED.fullmatch(cell) and not is_name:
            return cell
    return next(iter(_joining_signs(cells, known).values()), None)


def split_tags(cells: Collection[str], known: Collection[str]) -> dict[str, list[str]]:
    """The tags in each cell. A tag that is `known`, or an item of a list, is never split."""
    lists = {cell: items for cell in cells if (items := _items(cell)) is not None}
    listed = {item.strip() for items in lists.values() for item in items} - {""}
    known = {*known, *listed}
    rest = [cell for cell in cells if cell not in lists and cell not in known]
    signs = list(_joining_signs(rest, known))
    # Prefer the usual delimiters among the signs that evidently join labels. If there is no such
    # sign and no cell is a real list, split at the commonest usual delimiter.
    held = Counter(sign for cell in rest for sign in _DELIMITERS if sign in cell)
    unproven = [] if listed else [sign for sign, _ in held.most_common(1)]
    if signs := [sign for sign in signs if sign in _DELIMITERS] or signs or unproven:
        ends = re.escape("".join(signs))
        whole = sorted((tag for tag in known if re.search(f"[{ends}]", tag)), key=len, reverse=True)
        tag = re.compile(
            "|".join([*(rf"\s*{re.escape(t)}\s*(?![^{ends}])" for t in whole), f"[^{ends}]+"])
        )
        lists |= {cell: tag.findall(cell) for cell in rest}
    tags = {cell: [t.strip() for t in lists.get(cell, [cell]) if t.strip()] for cell in cells}
    return by_position(tags) or tags


def by_position(lists: dict[str, list[str]]) -> dict[str, list[str]] | None:
    """Read the lists as rows of a 0/1 matrix, with tags named by position. None if they are not."""
    if len(sizes := set(map(len, lists.values()))) != 1 or (size := sizes.pop()) < 2:
        return None
    keys = {item: label_key(item) for item in {i for items in lists.values() for i in items}}
    if set(keys.values()) <= {"0", "1"}:
        if len({tuple(items) for items in lists.values()}) == 1 and size == len(keys):
            return None  # A lone [0, 1] may as well name the tags 0 and 1.
        return {
            cell: [str(i) for i, item in enumerate(items) if keys[item] == "1"]
            for cell, items in lists.items()
        }
    if all(re.fullmatch(r"[01]|0\.\d+|[\d.]+e-\d+", key) for key in keys.values()):
        raise UserError("the labels are lists of probabilities; give tags, or lists of 0 and 1")
    return None


def _items(cell: str) -> list[str] | None:
    """The items of a real list, or of one that JSON, Python, NumPy or PostgreSQL wrote out."""
    if cell.startswith(LIST):
        return cell.split(LIST)[1:]
    cell = choices[1] if (choices := _CHOICES.fullmatch(cell)) else cell
    if not (match := _BRACKETED.fullmatch(cell)):
        return None
    if _NESTED.match(cell):
        raise UserError(
            f"the label {cell[:60]!r} is no list of tags; set data.label to a column of tags"
        )
    inner = (match[1] or match[2] or "").strip()
    with suppress(ValueError, RecursionError):
        items = json.loads(cell, parse_int=str, parse_float=str)
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return [item.encode(errors="replace").decode() for item in items]
    if inner.startswith(("'", '"')) and cell[0] != "{":
        return [re.sub(r"\\(.)", r"\1", item) for _, item in _QUOTED.findall(inner)]
    items = inner.split() if re.fullmatch(r"[\d\s.]+", inner) else inner.split(",")
    return [item.strip().strip("'\"") for item in items]


def _joining_signs(cells: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The signs that evidently join labels, each with a cell that shows it."""
    labels = {label.lower() for label in (*cells, *known)}
    signs = sorted(set(_SIGN.findall("".join(set("".join(cells))))))
    return {sign: cell for sign in signs if (cell := _joined_by(sign, cells, labels))}


def _joined_by(sign: str, cells: Collection[str], labels: set[str]) -> str | None:
    """A cell that shows that `sign` joins labels, since each of its parts is a label.

    If the sign is rare inside names, it is enough that each part recurs in another cell.
    """
    parts, counts = {}, Counter[str]()
    for cell in sorted(cell for cell in cells if sign in cell):
        bare = re.sub(r"(?<=\d),(?=\d{3}\b)", "", cell)  # thousands
        if sign != "." or not NUMBER.fullmatch(cell):
            parts[cell] = {part.strip().lower() for part in bare.split(sign)} - {""}
            counts.update(parts[cell] if sign in _DELIMITERS + _RARE_IN_NAMES else ())
        if sign in ",;|" and len(parts[cell]) > 1 and re.search(rf"\S[{sign}]\S", bare):
            return cell  # In a name, a space would follow the sign.
    parts = {cell: found for cell, found in parts.items() if len(found) > 1}
    joined = [c for c in parts if all(part in labels or counts[part] > 1 for part in parts[c])]
    # Among thousands of names, a few are two others joined by chance, as `ask_science` may be.
    by_chance = sign not in _DELIMITERS and len(joined) < max(len(parts) / 4, len(cells) / 200)
    return joined[0] if joined and not by_chance else None
