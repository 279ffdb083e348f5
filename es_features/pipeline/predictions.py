"""A model's answers as a table."""

from typing import Any

import polars as pl

from es_features.kernels.arrays import Floats
from es_features.models.tasks import Task


def predictions(
    task: Task, decisions: Floats, top: int | None = None, min_probability: float | None = None
) -> pl.DataFrame:
    """`label` and `probability`. With `top`, the runners-up follow as `label_2` and so on."""
    if top is None:
        labels, probabilities = task.verdicts(decisions, min_probability)
        return pl.DataFrame([label_column(task, labels), _probabilities(task, probabilities)])
    labels, probabilities = task.top(decisions, top, min_probability)
    names = pl.Series([list(map(str, row)) for row in labels], dtype=pl.List(pl.String))
    values = pl.Series(probabilities, dtype=pl.List(pl.Float64))
    columns = {}
    for rank in range(min(top, len(task.classes))):
        suffix = f"_{rank + 1}" if rank else ""
        columns[f"label{suffix}"] = names.list.get(rank, null_on_oob=True)
        columns[f"probability{suffix}"] = values.list.get(rank, null_on_oob=True).round(6)
    return pl.DataFrame(columns)


def label_column(task: Task, labels: list[Any]) -> pl.Series:
    return pl.Series("label", list(map(task.cell, labels)), task.label_type)


def _probabilities(task: Task, values: list[Any]) -> pl.Series:
    column = pl.Series("probability", values, task.probability_type)
    return column.list.eval(pl.element().round(6)) if column.dtype.is_nested() else column.round(6)
