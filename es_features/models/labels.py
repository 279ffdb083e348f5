"""Labels as Python programs hold them: lists, arrays, Series and indicator matrices."""

from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np

from es_features.errors import UserError
from es_features.models.label_keys import label_key
from es_features.models.tasks.tag_sets import Pairs

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def as_labels(y: Any, tags: list[Any] | None = None) -> list[Any]:
    """A plain label, a list of tags, or None for each row. `tags` names a matrix's columns."""
    if (matrix := as_indicator(y)) is not None:
        names = tags or range(matrix.shape[1])
        if len(names) != matrix.shape[1]:
            raise UserError(
                f"y has {matrix.shape[1]} columns, and there are {len(names)} tags. "
                "Give one column for each tag."
            )
        return [[names[i] for i in tags] for tags in Pairs(*matrix.nonzero()).sets(matrix.shape[0])]
    if y is None or isinstance(y, str):
        raise UserError(  # scikit-learn's checks look for this wording.
            "This requires y to be passed, but the target y is None or a string. "
            "Pass a list of labels."
        )
    if isinstance(y, Mapping | Set):
        raise UserError(f"y must list the labels in the texts' order, and is a {type(y).__name__}.")
    if getattr(y, "ndim", 1) == 2 or hasattr(y, "columns"):
        y = np.asarray(y)[:, 0]
    plain = y.to_list() if hasattr(y, "to_list") else y.tolist() if hasattr(y, "tolist") else y
    return [label if type(label) in (str, int) else _label(label) for label in plain]


def spelt_as(classes: list[Any], labels: list[Any]) -> list[Any]:
    """The labels, respelled as the `classes` that they match.

    For example, a model trained on a file has the class "1", which a program holds as 1 or 1.0.
    """
    known, by_key = set(classes), {label_key(name): name for name in classes}

    def spelt(label: Any) -> Any:
        if isinstance(label, list):
            return list(map(spelt, label))
        return label if label is None or label in known else by_key.get(label_key(label), label)

    return list(map(spelt, labels))


def as_indicator(y: Any) -> Any:
    """`y` as a 0/1 matrix with a column for each tag, or None if it is a column of labels."""
    if hasattr(y, "toarray"):
        y = y.tocsr() if y.ndim == 2 and y.shape[1] > 1 else y.toarray()
    elif len(getattr(y, "shape", [0])) == 1 and isinstance(y, Collection) and len(y):
        y = _stacked(y) if isinstance(next(iter(y)), list | tuple | np.ndarray | type(y)) else y
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] == 1:
        return None
    matrix = y if (is_sparse := hasattr(y, "toarray")) else np.asarray(y)
    if not np.isin(matrix.data if is_sparse else matrix, (0, 1)).all():
        raise UserError("A y with several columns must hold only 0 and 1: a column for each tag.")
    return matrix.astype(bool)


def _stacked(y: Any) -> Any:
    """Lists of one length that hold only 0 and 1 are the rows of a matrix, not lists of tags."""
    rows = y.to_list() if hasattr(y, "to_list") else list(y)
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return y
    is_matrix = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return np.array(rows) if is_matrix and {c for row in rows for c in row} <= {0, 1} else y


def _label(label: Any) -> Any:
    if isinstance(label, _COLLECTIONS):
        return list(map(_label, label))
    label = label.item() if isinstance(label, np.generic) else label
    # A missing value does not equal itself: NaN gives False here, and pandas' NA gives NA.
    return label if (label == label) is True else None
