"""Paragraph vectors (Le and Mikolov 2014), the paper's rival for unlabeled text, on gensim."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.threads import run_all, thread_count

# The distributed bag of words, at gensim's usual sizes.
_SETTINGS = {"dm": 0, "vector_size": 100, "negative": 5, "sample": 1e-4, "epochs": 15, "seed": 0}


class _Shuffled:
    """Yields the documents in a new order on each pass.

    Vectors drift as the learning rate falls, so in a file sorted by label they would reveal it.
    """

    def __init__(self, tokens: Tokens, rows: Ints) -> None:
        self._tokens, self._rows, self._random = tokens, rows, np.random.default_rng(0)

    def __iter__(self) -> Iterator[Any]:
        from gensim.models.doc2vec import TaggedDocument

        for row in self._random.permutation(self._rows).tolist():
            yield TaggedDocument(self._tokens.document(row), [row])


def decide(tokens: Tokens, y: Ints, train: Flags, unlabeled: Flags, test: Flags) -> Floats:
    """Decision values on the `test` rows, whose vectors are inferred after training."""
    from gensim.models.doc2vec import Doc2Vec
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    documents = _Shuffled(tokens, np.flatnonzero(train | unlabeled))
    model = Doc2Vec(documents, min_count=2, workers=thread_count(), **_SETTINGS)
    known = model.dv.vectors[np.flatnonzero(train)]
    new = run_all(
        lambda row: model.infer_vector(tokens.document(row)), np.flatnonzero(test).tolist()
    )
    classifier = LogisticRegression(C=10, max_iter=1000).fit(normalize(known), y[train])
    decisions: Floats = classifier.decision_function(normalize(new)).reshape(len(new), -1)
    return decisions
