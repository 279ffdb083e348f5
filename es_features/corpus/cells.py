"""Convert a batch's chosen columns to text: one string for each document and role."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from es_features.corpus.columns import Columns
from es_features.corpus.formats.batches import Batch, Repeated
from es_features.errors import UserError

# A list is held as one string, with this mark before each item. Unicode reserves it, so that no
# real text contains it.
LIST = "\uffff"
_UNSET = " "  # A list item that records an explicit 0. It vanishes when the tags are stripped.
_UNMARKED = "\ufffe"  # the label of a row whose 0/1 columns are all empty

_FLAG = r"^(?:(1(?:[.,]0+)?(?:e\+00)?|true|yes|y|x)|0(?:[.,]0+)?(?:e\+00)?|false|no|n)$"


def to_frame(
    batch: Batch, columns: Columns, task: str, keywords: Sequence[str] = ()
) -> pl.DataFrame:
    """A table of `text, id, label, rating, group, weight` and any `keywords`. Empty cells are null.

    `keywords` are the model's names for `columns.keywords`, where the file spells them otherwise.
    """

    def read(name: str, glue: str) -> list[pl.Series]:
        parts = batch[name] if isinstance(batch[name], Repeated) else [batch[name]]
        return [as_strings(name, part, glue) for part in parts]

    parts = [pl.lit(part).replace("", None) for name in columns.text for part in read(name, "\n")]
    found = {"text": pl.concat_str(parts, separator="\n", ignore_nulls=True)}
    for role in ("id", "label", "rating", "group", "weight"):
        values = {n: read(n, LIST if role == "label" else "\n") for n in getattr(columns, role)}
        names, cells = list(values), [part for parts in values.values() for part in parts]
        if len(names) > 1:
            found[role] = _flagged({name: values[name][0] for name in names})
        elif len(cells) <= 1:
            found[role] = filled(cells[0], role != "id") if cells else pl.lit(None, pl.String)
        elif role == "label" and task == "multilabel":
            tags = [filled(cell) for cell in cells]
            found[role] = LIST + pl.concat_str(tags, separator=LIST, ignore_nulls=True).replace(
                "", None
            )
        else:
            hint = ", or set data.task=multilabel if they hold tags" if role == "label" else ""
            raise UserError(f"several columns are named {names[0]!r}; rename all but one{hint}")
    if columns.keywords:
        fields = zip(keywords or columns.keywords, columns.keywords, strict=True)
        found["keywords"] = _as_json({field: read(name, LIST) for field, name in fields})
    return pl.select(cells.alias(role) for role, cells in found.items())


def _as_json(fields: dict[str, list[pl.Series]]) -> pl.Expr:
    """Each row as a JSON object from a field to its values, without the fields that have none."""
    members = []
    for name, parts in fields.items():
        cells = pl.concat_str(map(pl.lit, parts), separator=LIST, ignore_nulls=True)
        items = cells.str.split(LIST).list.eval(pl.element().str.strip_chars().replace("", None))
        values = items.list.drop_nulls().list.unique(maintain_order=True)
        member = pl.struct(values.alias(name)).struct.json_encode().str.slice(1).str.head(-1)
        members.append(pl.when(values.list.len() > 0).then(member))
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"


def filled(cells: pl.Series, strip: bool = True) -> pl.Expr:
    """The cells, with null for those that hold only white space."""
    stripped = cells.str.strip_chars()
    return pl.when(pl.lit(stripped) != "").then(pl.lit(stripped if strip else cells))


def _flagged(columns: dict[str, pl.Series]) -> pl.Expr:
    """The names of the 0/1 columns that are set, as a list, which ends in `_UNSET` if one is 0."""
    tags, unset = [], []
    for name, cells in columns.items():
        cells = cells.str.strip_chars().str.to_lowercase().replace("", None)
        for odd in cells.filter(~cells.str.contains(_FLAG)).head(1):
            raise UserError(
                f"column {name!r} holds {odd[:40]!r}; the columns of data.label must hold 0 or 1"
            )
        is_set = cells.str.extract(_FLAG).is_not_null()
        tags.append(pl.when(pl.lit(is_set)).then(pl.lit(name)))
        unset.append(pl.lit(cells.is_not_null() & ~is_set))
    tags.append(pl.when(pl.any_horizontal(unset)).then(pl.lit(_UNSET)))
    joined = pl.concat_str(tags, separator=LIST, ignore_nulls=True)
    return pl.when(joined != "").then(LIST + joined).otherwise(pl.lit(_UNMARKED))


def with_unmarked_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Decide the `label` of the rows whose 0/1 columns are all empty.

    If their `file` marks tags and never writes a 0, they have no tags. Otherwise they are
    unlabeled.
    """
    label = pl.col("label")
    if not (rows["label"] == _UNMARKED).any():
        return rows
    only_marks = (label != _UNMARKED).any() & ~label.str.ends_with(LIST + _UNSET).any()
    meaning = pl.when(only_marks.over("file")).then(pl.lit(LIST))
    return rows.with_columns(label=pl.when(label == _UNMARKED).then(meaning).otherwise(label))


def as_strings(name: str, values: Any, glue: str) -> pl.Series:
    """The values of the column `name` as text. The items of a list are joined by `glue`."""
    lead = LIST if glue == LIST else ""
    try:
        if isinstance(values, pl.Series):
            if values.dtype.is_nested():
                return lead + values.cast(pl.List(pl.String)).list.join(glue)
            return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)
        cells: Sequence[Any] = list(values)
        try:
            if (series := pl.Series(cells, dtype=pl.String)).dtype == pl.String:
                return series
        except (TypeError, UnicodeError, pl.exceptions.PolarsError):
            pass
        cells = [
            lead + glue.join(filter(None, map(_string, c))) if isinstance(c, list) else _string(c)
            for c in cells
        ]
        return pl.Series(cells, dtype=pl.String)
    except (TypeError, pl.exceptions.PolarsError):
        raise UserError(
            f"column {name!r} holds nested or binary values, not text; name another column, "
            "or a field inside it by its dotted path"
        ) from None


def _string(cell: object) -> str | None:
    if isinstance(cell, list | dict):
        raise TypeError
    if isinstance(cell, bool):
        return str(cell).lower()
    # JSON can hold half of an emoji, where an exporter shortened the text.
    return None if cell is None else str(cell).encode(errors="replace").decode()
