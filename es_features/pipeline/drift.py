"""Apply a model, and say when the documents are far from those that it was validated on."""

import logging
from typing import cast

import numpy as np

from es_features.kernels.arrays import Floats
from es_features.models import drift
from es_features.models.model import Input, SkipGramModel, TextModel
from es_features.models.records import Documents

_ONE_IN = 100  # Once the sample is full, it gains one document in this many, so it costs little.
log = logging.getLogger(__name__)


class DriftMonitor:
    """Decides as its model does, and measures a sample of the documents on the way."""

    def __init__(self, model: TextModel, top: int | None = None) -> None:
        self.model, self._top, self._warned = model, top, False
        self._sample: list[Floats] = []  # rows of probability, unknown share and weight
        self._size = 0

    def decide(self, texts: Input) -> Floats:
        if not isinstance(self.model, SkipGramModel):
            return self.model.decide(texts)
        return np.concatenate(list(map(self.decide_documents, self.model.analyzed(texts))))

    def decide_documents(self, documents: Documents) -> Floats:
        model = cast(SkipGramModel, self.model)
        decisions = model.decide_documents(documents, self._top)
        if any(model.usual) and len(documents):
            count = max(drift.SAMPLE - self._size, 1 + len(documents) // _ONE_IN)
            rows, number = drift.spaced(len(documents), count), model.vocabulary.number
            sure = drift.probabilities(model.task, decisions[rows])
            unknown = drift.unknown_shares(documents.tokens, rows, lambda w: number(w) >= 0)
            weights = np.full(len(rows), len(documents) / len(rows))
            self._sample.append(np.column_stack([sure, unknown, weights]))
            self._size += len(rows)
        return decisions

    def report(self) -> None:
        """Warn if the documents so far are unusual, unless the last report did.

        A process that never ends calls this again and again, so a full sample is then dropped.
        """
        if not self._sample or not isinstance(self.model, SkipGramModel):
            return
        *figures, weights = np.concatenate(self._sample).T
        found = drift.Usual(*(drift.Moments.of(values, weights) for values in figures))
        if (warning := self.model.usual.warning(found)) and not self._warned:
            log.warning("warning: %s", warning)
        self._warned |= bool(warning)
        if self._size >= drift.SAMPLE:
            self._sample, self._size, self._warned = [], 0, bool(warning)
