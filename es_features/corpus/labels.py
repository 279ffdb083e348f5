"""Turn label cells, as people write them, into classes, tags or numbers."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from es_features.corpus.cells import LIST, with_unmarked_rows
from es_features.corpus.columns import listed
from es_features.corpus.numbers import read_numbers
from es_features.corpus.ratings import RATING_RULES, rating_class, rating_scale, require_one_scale
from es_features.corpus.settings import DataSettings, as_list
from es_features.corpus.tags import split_tags
from es_features.corpus.task import find_task
from es_features.errors import UserError
from es_features.models.label_keys import NUMBER, POINT_ZERO, label_key

# What spreadsheets, pandas and databases write for a missing value, and nobody names a class.
_MISSING = {"#n/a", "<na>", "nan", "\\n"}
_MAYBE_MISSING = {"na", "n/a", "n.a", "null", "nil", "-", "--", "–", "—", "?", ".", "unlabeled"}
_MOST_UNKNOWN = 1000  # Each label of a test set takes a row and a column of its confusion matrix.


class LabeledRows(NamedTuple):
    rows: pl.DataFrame
    task: str
    scale: int | None  # of the ratings that became classes


def label_rows(
    rows: pl.DataFrame,
    settings: DataSettings,
    notes: list[str],
    classes: Iterable[str] = (),
    trained_scale: int | None = None,
) -> LabeledRows:
    """Rewrite `label` from the cells in `label` and `rating`, and flag the `neutral` rows.

    `file` names the file of each row. A model's `classes` decide how labels are spelt.
    """
    rows, known = with_unmarked_rows(rows), dict.fromkeys(classes)
    cells, ratings = (
        Counter(dict(rows[role].drop_nulls().value_counts().sort(role).rows()))
        for role in ("label", "rating")
    )
    for found, is_rating in [(cells, False), (ratings, True)]:
        if missing := _missing(found, settings, known, is_rating):
            count = sum(found.pop(cell) for cell in missing)
            shown = listed([cell.replace(LIST, "[]") for cell in missing])
            notes.append(f"Read {shown} as no label, in {count:,} rows (data.missing)")
    task = find_task(cells, rows.height - cells.total() - ratings.total(), settings)
    if ratings and task == "multilabel":
        raise UserError("a rating is not a set of tags; set data.label, or another data.task")
    values: dict[str, float] = {}
    stars: Mapping[str, str | None] = {}
    labels, scale = stars, None
    if task == "regression":
        values, _ = read_numbers(
            {*cells, *ratings}, ", or add it to data.missing", settings.decimal
        )
        labels = stars = {cell: repr(value) for cell, value in values.items()}
    else:
        labels = _tags_or_classes(cells, task, known, notes)
    if ratings and task == "multiclass":
        hint = ", or set data.label to use it as a class"
        values, stated = read_numbers(ratings, hint, settings.decimal, "rating")
        scale = rating_scale(values.values(), settings.rating_scale or trained_scale, stated)
        stars = {cell: rating_class(value, scale) for cell, value in values.items()}
        negative, positive = RATING_RULES[scale]
        notes.append(
            f"Ratings are out of {scale}: neg up to {negative}, pos from {positive}. "
            "To predict the stars themselves, set data.task=regression"
        )
    if values and not settings.rating_scale:
        value = _replaced("rating" if ratings else "label", values, pl.Float64)
        require_one_scale(rows.select("file", value=value), trained_scale, bool(ratings))
    neutral = pl.col("rating").is_in([cell for cell in stars if stars[cell] is None])
    label = pl.coalesce(_replaced("label", labels), _replaced("rating", stars))
    return LabeledRows(rows.with_columns(label, neutral=neutral.fill_null(False)), task, scale)


def members(task: str) -> pl.Expr:
    """The classes or tags in each row's `label`, as a list."""
    if task == "multilabel":
        return pl.col("label").str.json_decode(pl.List(pl.String))
    return pl.when(pl.col("label").is_not_null()).then(pl.concat_list("label"))


def names_in(rows: pl.DataFrame, task: str) -> list[str]:
    """The classes or tags that the rows have, in order. Numbers have none."""
    if task == "regression":
        return []
    distinct = rows.select("label").unique()
    return distinct.select(members(task).explode().drop_nulls().unique().sort())["label"].to_list()


def require_known(tested: Collection[str], trained: Collection[str]) -> None:
    """Refuse test labels that are so unlike training's that a score would say nothing."""
    unknown = sorted(set(tested) - set(trained))
    if unknown and (len(unknown) == len(tested) or len(unknown) > _MOST_UNKNOWN):
        raise UserError(
            f"{len(unknown):,} of its {len(tested):,} different labels, such as "
            f"{listed(unknown[:5])}, are not among training's, such as {listed([*trained][:5])}; "
            "spell them alike, set data.label to another column, or add them to data.missing"
        )


def _replaced(column: str, mapping: Mapping[str, Any], kind: Any = pl.String) -> pl.Expr:
    old, new = pl.Series(list(mapping), dtype=pl.String), pl.Series([*mapping.values()], dtype=kind)
    return pl.col(column).replace_strict(old, new, default=None, return_dtype=kind)


def _missing(
    cells: Collection[str], settings: DataSettings, classes: Collection[str], is_rating: bool
) -> list[str]:
    """The cells that mean "no label".

    A word such as NA could also be a class, and is then refused as ambiguous. It cannot be one if
    the other labels are numbers or lists.
    """
    keys = {cell: "[]" if cell == LIST else label_key(cell) for cell in cells}
    given = set(map(label_key, as_list(settings.missing)))
    is_numeric = is_rating or settings.task == "regression"
    if settings.missing is not None and not is_numeric:
        return [cell for cell in cells if keys[cell] in given]
    known = set(map(label_key, classes))
    marks = (_MISSING | _MAYBE_MISSING | given) - known - ({"-"} if "+" in cells else set())
    found = [c for c in cells if keys[c] in marks or (c == "None" and c not in classes)]
    others = {*classes, *cells} - set(found)
    is_settled = is_numeric or all(NUMBER.fullmatch(c) or c[0] in (LIST, "[") for c in others)
    doubtful = [] if is_settled or all(keys[cell] in _MISSING for cell in found) else found
    # Hugging Face writes -1 for no label, among classes that count from 0. But -1, 0 and 1 are
    # the usual names of three sentiments.
    counting = (known | {keys[cell] for cell in others if cell in keys}) - {"-1"}
    is_count = "0" in counting and (known or "2" in counting) and all(map(str.isdigit, counting))
    if is_count and not is_numeric and "-1" not in known:
        doubtful = [cell for cell in cells if keys[cell] == "-1"] or doubtful
    if doubtful:
        setting = json.dumps(doubtful, ensure_ascii=False)
        raise UserError(
            f"the label {listed(doubtful)} may mean 'missing' or be a class; set data.missing="
            f"{setting} for no label, or data.missing=[] for a class"
        )
    return found


def _tags_or_classes(
    cells: Counter[str], task: str, classes: Collection[str], notes: list[str]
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


def _names(counts: Counter[str], classes: Collection[str]) -> dict[str, str]:
    """Map each spelling of a label to the one that is kept.

    That is its spelling in `classes`, or else the one in most of its rows, or else the lower case.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in sorted(counts):
        spellings[label_key(cell)][cell] = counts[cell]
    chosen = {
        key: max(
            found, key=lambda c: (2 * found[c] > found.total(), c == key, c.islower(), found[c])
        )
        for key, found in spellings.items()
    } | {label_key(name): name for name in classes}
    names = {cell: cell if cell in classes else chosen[label_key(cell)] for cell in counts}
    if not classes and all(re.fullmatch(r"-?\d+", key) for key in spellings):
        # One empty cell makes pandas write a column of integers as 1.0.
        return {cell: POINT_ZERO.sub("", name) for cell, name in names.items()}
    return names
