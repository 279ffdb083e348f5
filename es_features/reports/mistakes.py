"""The tested documents on which the model is furthest from the label."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.kernels.arrays import Floats, Ints
from es_features.models.explanations.explanation import Explanation
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.records import Records, parse_keywords
from es_features.models.tasks import Task
from es_features.store.index import LocalIndex

_SHOWN = 6
_LONGEST_TEXT = 50_000  # characters, since a book would swamp the page
_LISTED = 100  # terms of an explanation, which allows ten tags


class Mistake(NamedTuple):
    id: str
    label: Any
    predicted: Any
    text: str
    why: Explanation | None


def find_mistakes(
    model: TextModel,
    index: LocalIndex,
    test: pl.DataFrame,
    labels: list[Any],
    decisions: Floats,
    train_without: Callable[[Ints], TextModel] | None,
) -> list[Mistake]:
    """Worst first. `test` has each document's `id`, and its `row` in the index.

    If the model has since learned these documents, it can no longer show why they were missed. So
    `train_without` must then give one that has not seen the given rows.
    """
    # Twice as many as are shown, since another model may get some of them right.
    worst = _worst(model.task, labels, decisions)[: 2 * _SHOWN]
    if train_without:  # A tiny training set must keep most of its rows.
        worst = worst[: len(labels) // 5]
    test, labels, decisions = test[worst], [labels[i] for i in worst], decisions[worst]
    records = Records(index.texts_at(test["row"].to_numpy()), parse_keywords(test))
    if train_without and worst:
        model = train_without(test["row"].to_numpy())
        decisions = model.decide(records)
    mistakes, predictions = [], model.task.verdicts(decisions).labels
    for i in _worst(model.task, labels, decisions)[:_SHOWN]:
        text, why = records.texts[i], None
        if len(text) > _LONGEST_TEXT:
            text = text[:_LONGEST_TEXT] + "…"
        elif isinstance(model, SkipGramModel):
            (why,) = model.explain(records.one(i), truth=labels[i], limit=_LISTED)
        mistakes.append(Mistake(test["id"][i], labels[i], predictions[i], text, why))
    return mistakes


def _worst(task: Task, labels: list[Any], decisions: Floats) -> list[int]:
    """The rows that the model got wrong, the worst first."""
    severity = task.severity(task.encode(labels), decisions)
    rows: list[int] = np.argsort(-severity, kind="stable")[: np.count_nonzero(severity)].tolist()
    return rows
