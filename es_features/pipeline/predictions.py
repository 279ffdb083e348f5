"""A model's answers as a table."""

from typing import Any

import polars as pl

from es_features.kernels.arrays import Floats
from es_features.models.tasks import Numbers, Tags, Task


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
    if isinstance(task, Numbers):
        return pl.Series("label", labels, pl.Float64)
    if isinstance(task, Tags):
        return pl.Series("label", [list(map(str, tags)) for tags in labels], pl.List(pl.String))
    return pl.Series("label", [None if name is None else str(name) for name in labels], pl.String)


def _probabilities(task: Task, values: list[Any]) -> pl.Series:
    if isinstance(task, Tags):
        return pl.Series("probability", values, pl.List(pl.Float64)).list.eval(
            pl.element().round(6)
        )
    return pl.Series("probability", values, pl.Float64).round(6)
