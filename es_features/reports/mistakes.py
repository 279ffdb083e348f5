"""The tested documents on which the model is furthest from the label."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.kernels.arrays import Floats
from es_features.models.explanations.explanation import Explanation
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.records import Records, parse_keywords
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
    model: TextModel, index: LocalIndex, test: pl.DataFrame, labels: list[Any], decisions: Floats
) -> list[Mistake]:
    """Worst first. `test` has each document's `id`, and its `row` in the index."""
    severity = model.task.severity(model.task.encode(labels), decisions)
    worst = np.argsort(-severity, kind="stable")[:_SHOWN]
    worst = worst[severity[worst] > 0]
    texts, keywords = index.texts_at(test["row"][worst].to_numpy()), parse_keywords(test[worst])
    mistakes = []
    predictions = model.task.verdicts(decisions[worst]).labels
    for rank, (i, predicted) in enumerate(zip(worst.tolist(), predictions, strict=True)):
        text, why = texts[rank], None
        if len(text) > _LONGEST_TEXT:
            text = text[:_LONGEST_TEXT] + "…"
        elif isinstance(model, SkipGramModel):
            record = Records(texts, keywords).one(rank)
            (why,) = model.explain(record, truth=labels[i], limit=_LISTED)
        mistakes.append(Mistake(test["id"][i], labels[i], predicted, text, why))
    return mistakes
