"""Koo's (2015) four sentiment baselines, on counts of whole words and phrases."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, hstack, vstack

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.analysis.tokens import Tokens
from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.threads import thread_count
from es_features.models.model import Input, T, TextModel
from es_features.models.records import Fields, Records
from es_features.models.settings import Baseline
from es_features.models.tasks import Classes, Task
from es_features.skipgrams.places import find

_NDSI_WORDS, _NDSI_ALPHA, _NDSI_SHARE = 1024, 128, 0.001
_TREES = 100


@dataclass
class BaselineModel(TextModel):
    """Naive Bayes or a random forest on weighted term counts.

    Each term's count is multiplied by its `arrays["factor"]`, and added to its `arrays["feature"]`.
    The fitted estimator is kept as plain arrays, since a pickle could run code when loaded.
    """

    terms: list[str]
    arrays: dict[str, Any]
    task: Task
    fields: Fields = field(default_factory=Fields)

    def features(self, counts: csr_matrix) -> csr_matrix:
        places = (np.arange(len(self.terms)), self.arrays["feature"])
        return (counts @ csr_matrix((self.arrays["factor"], places))).astype(np.float32)

    def map_decisions(self, texts: Input, finish: Callable[[Floats], T]) -> list[T]:
        features = self.features(_count(Records.of(texts, self.fields).texts, self.terms))
        vote = self._bayes if "mean" in self.arrays else self._forest
        blocks = (features[i : i + 2000].toarray() for i in range(0, features.shape[0], 2000))
        return [finish(np.concatenate([[], *map(vote, blocks)])[:, None])]

    def _bayes(self, x: Floats) -> Any:
        mean, variance, prior = (self.arrays[name] for name in ("mean", "variance", "prior"))
        joint = np.log(prior) - (np.log(variance) + (x - mean) ** 2 / variance) / 2
        return joint[:, 1] - joint[:, 0]

    def _forest(self, x: Floats) -> Any:
        a = self.arrays
        nodes = np.tile(a["root"], len(x))
        walking = np.arange(len(nodes))
        # A node is a leaf unless its left child comes after it. So every walk ends.
        while len(walking := walking[a["left"][nodes[walking]] > nodes[walking]]):
            at = nodes[walking]
            left = x[walking // len(a["root"]), a["split"][at]] <= a["threshold"][at]
            nodes[walking] = np.where(left, a["left"][at], np.maximum(a["right"][at], at + 1))
        share = a["positive"][nodes].reshape(len(x), -1).mean(axis=1).clip(1e-9, 1 - 1e-9)
        return np.log(share / (1 - share))


def fit_baseline(
    kind: Baseline, texts: list[str], y: Ints, task: Task, unlabeled: Iterable[str]
) -> BaselineModel:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.naive_bayes import GaussianNB

    if not isinstance(task, Classes) or task.n_outputs > 1:
        raise UserError(f"The {kind} baseline predicts one of two classes. Choose another model.")
    lexicon = dict.fromkeys(_ndsi_words(texts, y), 0) if kind == "ndsi" else _afinn()
    terms, scores = list(lexicon), np.array(list(lexicon.values()))
    counts = _count(chain(texts, unlabeled if kind in ("afinn-tfidf", "ndsi") else []), terms)
    if kind == "afinn-sum":
        feature, factor = np.zeros_like(scores), scores
    elif kind == "afinn-bag":
        feature, factor = scores + 5, np.ones(len(terms))
    else:
        df = counts.getnnz(axis=0)
        feature, factor = np.arange(len(terms)), np.log(counts.shape[0] / df.clip(1)) * (df > 0)
    model = BaselineModel(terms, {"feature": feature, "factor": factor.astype(float)}, task)
    x = model.features(counts[: len(texts)])
    if kind == "afinn-sum":
        bayes = GaussianNB().fit(x.toarray().astype(float), y)
        variance = bayes.var_[:, 0].clip(1e-9)
        model.arrays |= {"mean": bayes.theta_[:, 0], "variance": variance}
        model.arrays["prior"] = bayes.class_prior_
    else:
        forest = RandomForestClassifier(_TREES, random_state=0, n_jobs=thread_count()).fit(x, y)
        model.arrays |= _flatten([estimator.tree_ for estimator in forest.estimators_])
    return model


def _flatten(trees: list[Any]) -> dict[str, Any]:
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    fields = [
        (t.children_left + root, t.children_right + root, t.feature, t.threshold, t.value[:, 0, 1])
        for t, root in zip(trees, roots, strict=True)
    ]
    columns = map(np.concatenate, zip(*fields, strict=True))
    names = ("left", "right", "split", "threshold", "positive")
    return {"root": roots, **dict(zip(names, columns, strict=True))}


def _clean(text: str) -> str:
    """Koo's cleaning: no tags, no punctuation, lower case."""
    text = re.sub(r"</?[a-z][^<>]*>|[-./,]", " ", text.lower())
    return re.sub(r"[^\w\s]", "", text)


def _batches(texts: Iterable[str]) -> Iterable[Tokens]:
    analyzer = Analyzer(AnalysisSettings(analyzer="whitespace"))
    return analyzer.batches(texts if isinstance(texts, str) else map(_clean, texts))


def _word_counts(tokens: Tokens) -> csr_matrix:
    """One column for each lemma, and a last one that stays empty."""
    arrays = (np.ones(len(tokens.ids), np.int32), tokens.ids, tokens.offsets)
    counts = csr_matrix(arrays, (len(tokens), len(tokens.lemmas) + 1), copy=True)
    counts.sum_duplicates()
    return counts


def _count(texts: Iterable[str], terms: list[str]) -> csr_matrix:
    phrases = [term for term in terms if " " in term]
    blocks = []
    for tokens in _batches(texts):
        columns = [_word_counts(tokens)]
        for phrase in phrases:
            rows, _ = find(tokens, phrase.split(), slop=0)
            columns.append(csr_matrix(np.bincount(rows, minlength=len(tokens))[:, None]))
        number = {term: i for i, term in enumerate([*tokens.lemmas, "", *phrases])}
        blocks.append(hstack(columns, "csr")[:, [number.get(term, number[""]) for term in terms]])
    return vstack(blocks, "csr")


def _afinn() -> dict[str, int]:
    lines = (files("afinn") / "data" / "AFINN-111.txt").read_text("utf-8").splitlines()
    return {_clean(term): int(score) for term, score in (line.split("\t") for line in lines)}


def _ndsi_words(texts: list[str], y: Ints) -> list[str]:
    """The words whose counts in the two classes differ most, relative to their smoothed sum."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    tokens = Analyzer(AnalysisSettings(analyzer="whitespace")).analyze(map(_clean, texts))
    counts = _word_counts(tokens)[:, :-1]
    negative, positive = (np.ravel(counts[y == side].sum(axis=0)) for side in (0, 1))
    ndsi = np.abs(negative - positive) / (negative + positive + 2 * _NDSI_ALPHA)
    common = np.flatnonzero(counts.getnnz(axis=0) >= _NDSI_SHARE * len(texts))
    ranked = sorted((-ndsi[i], tokens.lemmas[i]) for i in common)
    words = [word for _, word in ranked if word.isalpha() and word not in ENGLISH_STOP_WORDS]
    if not words:
        raise UserError("The ndsi baseline found only stop words and numbers in the documents.")
    return words[:_NDSI_WORDS]
