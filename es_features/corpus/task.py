"""Tell whether labels are classes, tags or numbers. If that is ambiguous, the run stops."""

import re
from collections import Counter
from collections.abc import Collection

from es_features.corpus.cells import LIST
from es_features.corpus.numbers import parse_number
from es_features.corpus.settings import DataSettings, as_list
from es_features.corpus.tags import by_position, find_list
from es_features.errors import UserError
from es_features.models.label_keys import POINT_ZERO

_FEW = 10  # Up to this many different labels may be classes, whatever they look like.


def find_task(cells: Counter[str], n_unlabeled: int, settings: DataSettings) -> str:
    """`cells` counts the rows of each label, as it was written."""
    if settings.task != "auto":
        return settings.task
    if any(cell.startswith(LIST) for cell in cells):
        if _are_tags(cells, from_columns=len(as_list(settings.label)) > 1):
            return "multilabel"
    else:
        _refuse_numbers(cells)
        refuse_lists({POINT_ZERO.sub("", cell) for cell in cells})
    # One example of each class is a usual start, but only beside plenty of unlabeled text.
    alone = sum(count == 1 for count in cells.values())
    if alone > max(_FEW, 0.8 * cells.total()) and n_unlabeled < cells.total():
        raise UserError(
            f"{alone:,} of {cells.total():,} labels occur only once, so they do not look like "
            "classes; set data.label to another column, or data.task to regression or multilabel, "
            "or to multiclass if they are classes"
        )
    return "multiclass"


def refuse_lists(cells: Collection[str], known: Collection[str] = ()) -> None:
    if cell := find_list(cells, known):
        raise UserError(
            f"the label {cell[:60]!r} looks like a list; set data.task=multilabel for tags, "
            "or data.task=multiclass if each cell is one class"
        )


def _are_tags(cells: Counter[str], from_columns: bool) -> bool:
    """Whether labels that are lists hold tags.

    They may not: labelling tools write a class as a list of one, and an unseen row as an empty
    list.
    """
    lists = {cell: cell.removeprefix(LIST).split(LIST) for cell in cells}
    if by_position(lists):
        return True
    several = from_columns or any(len(items) > 1 for items in lists.values())
    empty = cells[LIST]
    if empty > max(_FEW, cells.total() / 2) or (empty and not several):
        raise UserError(
            f"{empty:,} of {cells.total():,} rows have no tag"
            f"{'' if several else ', and none has two'}; set data.task=multilabel if none applies "
            'to them, or data.missing=["[]"] if they are unlabeled'
        )
    return several


def _refuse_numbers(cells: Counter[str]) -> None:
    """Refuse to take many different numbers for classes.

    Whole numbers pass if they recur, or if they are small enough to be the classes' serial numbers.
    """
    names = sorted({POINT_ZERO.sub("", cell) for cell in cells})
    seldom_recur = len(names) > max(3, cells.total() / 2)
    if not (seldom_recur or len(names) > _FEW) or not all(map(parse_number, names)):
        return
    odd = [name for name in names if not re.fullmatch(r"[+-]?\d+(,\d{3})*", name)]
    if seldom_recur and len(names) > _FEW:
        odd += [name for name in names if not name.isdecimal() or float(name) > 2 * len(names)]
    if odd := [name for name in odd if "star" not in name.lower() and "/" not in name]:
        raise UserError(
            f"the labels are {len(names):,} different numbers, such as {odd[0][:40]!r}; set "
            "data.task to regression to predict them, or to multiclass or multilabel"
        )
