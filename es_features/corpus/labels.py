"""Cells as people write them, turned into classes, tags or numbers."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from es_features.corpus.cells import LIST
from es_features.corpus.columns import listed
from es_features.corpus.numbers import NUMBER, RATING_RULES, THOUSANDS, rating_classes, read_numbers
from es_features.corpus.settings import DataSettings, as_list
from es_features.corpus.tags import find_list, split_tags
from es_features.errors import UserError

# What spreadsheets, pandas and databases write for a missing value, and nobody names a class.
_MISSING = {"#n/a", "<na>", "nan", "\\n"}
_MAYBE_MISSING = {"na", "n/a", "n.a", "null", "nil", "-", "--", "–", "—", "?", ".", "unlabeled"}

# What follows a whole number that was written as a float. Three zeros may be a thousand.
_POINT_ZERO = re.compile(r"(?<=\d)([.,](0{1,2}|0{4,})|([.,]0+)?[eE]\+00)$")
_ASCII_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}


class Labeled(NamedTuple):
    rows: pl.DataFrame
    task: str
    scale: int | None  # of the ratings that became classes


def label_rows(
    rows: pl.DataFrame, settings: DataSettings, notes: list[str], classes: Sequence[str] = ()
) -> Labeled:
    """Rewrite `label` from the cells in `label` and `rating`, and flag the `neutral` rows.

    A model's `classes` decide how labels are spelt.
    """
    cells, ratings = (
        Counter(dict(rows[role].drop_nulls().value_counts().sort(role).rows()))
        for role in ("label", "rating")
    )
    for found, is_rating in [(cells, False), (ratings, True)]:
        if missing := _missing(found, settings, classes, is_rating):
            count = sum(found.pop(cell) for cell in missing)
            notes.append(f"Read {listed(missing)} as no label, in {count:,} rows (data.missing)")
    task, scale = _task(cells, settings), None
    stars: dict[str, str | None] = {}
    if task == "regression":
        values, _ = read_numbers({*cells, *ratings}, "number", ", or add it to data.missing")
        labels = stars = {cell: repr(value) for cell, value in values.items()}
    else:
        labels = _tags_or_classes(cells, task, classes, notes)
    if ratings and task == "multilabel":
        raise UserError("a rating is not a set of tags; set data.label, or another data.task")
    if ratings and task == "multiclass":
        stars, scale = rating_classes(ratings, settings.rating_scale)
        negative, positive = RATING_RULES[scale]
        notes.append(
            f"Ratings are out of {scale}: neg up to {negative}, pos from {positive}. "
            "To predict the stars themselves, set data.task=regression"
        )
    neutral = pl.col("rating").is_in([cell for cell in stars if stars[cell] is None])
    label = pl.coalesce(_replaced("label", labels), _replaced("rating", stars))
    return Labeled(rows.with_columns(label, neutral=neutral.fill_null(False)), task, scale)


def members(task: str) -> pl.Expr:
    """The classes or tags in each row's `label`, as a list."""
    if task == "multilabel":
        return pl.col("label").str.json_decode(pl.List(pl.String))
    return pl.when(pl.col("label").is_not_null()).then(pl.concat_list("label"))


def _replaced(column: str, mapping: dict[str, str | None]) -> pl.Expr:
    old, new = (pl.Series(list(side), dtype=pl.String) for side in (mapping, mapping.values()))
    return pl.col(column).replace_strict(old, new, default=None, return_dtype=pl.String)


def _missing(
    cells: Collection[str], settings: DataSettings, classes: Sequence[str], is_rating: bool
) -> list[str]:
    """The cells that mean "no label". Beside numbers or lists, a word cannot be a class."""
    keys = {cell: _key(cell) for cell in cells}
    given = set(map(_key, as_list(settings.missing)))
    is_numeric = is_rating or settings.task == "regression"
    if settings.missing is not None and not is_numeric:
        return [cell for cell in cells if keys[cell] in given]
    marks = (_MISSING | _MAYBE_MISSING | given) - set(map(_key, classes))
    marks -= {"-"} if "+" in cells else set()
    found = [c for c in cells if keys[c] in marks or (c == "None" and c not in classes)]
    others = {*classes, *cells} - set(found)
    is_settled = is_numeric or all(NUMBER.fullmatch(c) or c[0] in (LIST, "[") for c in others)
    if not is_settled and any(keys[cell] not in _MISSING for cell in found):
        raise UserError(
            f"the label {listed(found)} may mean 'missing' or be a class; set data.missing="
            f"{json.dumps(found, ensure_ascii=False)} for no label, or data.missing=[] for a class"
        )
    return found


def _task(cells: Counter[str], settings: DataSettings) -> str:
    if settings.task != "auto":
        return settings.task
    if any(cell.startswith(LIST) for cell in cells):
        return "multilabel"
    names = {_POINT_ZERO.sub("", cell) for cell in cells}
    is_many = len(names) > 10 or len(names) > max(3, cells.total() / 2)
    if is_many and all(map(NUMBER.fullmatch, names)):
        for name in sorted(names):
            if re.search("[.,]", name) and not ("," in name and THOUSANDS.fullmatch(name)):
                raise UserError(
                    f"the labels are {len(names):,} different numbers, such as {name!r}; set "
                    "data.task to regression to predict them, or to multiclass or multilabel"
                )
    if cell := find_list(names):
        raise UserError(
            f"the label {cell[:60]!r} looks like a list; set data.task=multilabel for tags, "
            "or data.task=multiclass if each cell is one class"
        )
    return "multiclass"


def _tags_or_classes(
    cells: Counter[str], task: str, classes: Sequence[str], notes: list[str]
) -> dict[str, str | None]:
    split = [cell for cell in cells if task == "multilabel" or cell.startswith(LIST)]
    items = {cell: [cell] for cell in cells} | split_tags(split, classes)
    counts: Counter[str] = Counter()
    for cell, count in cells.items():
        counts.update(dict.fromkeys(items[cell], count))
    names = _names(counts, classes)
    if merged := [f"{cell!r} as {name!r}" for cell, name in sorted(names.items()) if cell != name]:
        notes.append(f"Merged {len(merged):,} spellings: read {', '.join(merged[:10])}")
    found = {cell: sorted({names[item] for item in items[cell]}) for cell in cells}
    if task == "multilabel":
        return {c: json.dumps(found[c], ensure_ascii=False, separators=(",", ":")) for c in found}
    for several in (tags for tags in found.values() if len(tags) > 1):
        raise UserError(f"a document has the labels {listed(several)}; set data.task=multilabel")
    return {cell: tags[0] if tags else None for cell, tags in found.items()}


def _names(counts: Counter[str], classes: Sequence[str]) -> dict[str, str]:
    """Each label's name: as a model spells it, or else most of its rows, or else in lower case."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in sorted(counts):
        spellings[_key(cell)][cell] = counts[cell]
    chosen = {
        key: max(found, key=lambda c: (2 * found[c] > found.total(), c == key, found[c]))
        for key, found in spellings.items()
    } | {_key(name): name for name in classes}
    names = {cell: cell if cell in classes else chosen[_key(cell)] for cell in counts}
    if not classes and all(re.fullmatch(r"-?\d+", key) for key in spellings):
        # One empty cell makes pandas write a column of integers as 1.0.
        return {cell: _POINT_ZERO.sub("", name) for cell, name in names.items()}
    return names


def _key(cell: str) -> str:
    """Equal for spellings that differ in case, spacing, width, a final period, or as 1 and 1.0."""
    key = " ".join(unicodedata.normalize("NFC", cell).translate(_ASCII_WIDTH).lower().split())
    if NUMBER.fullmatch(key):
        key = _POINT_ZERO.sub("", key).removeprefix("+")
    return key[:-1] if key.endswith(".") and key[-2:-1].isalnum() else key
