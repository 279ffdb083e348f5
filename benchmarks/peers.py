"""The classifiers that a user would pick instead, each tuned inside its training data."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, ParameterGrid, train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

TOKEN = r"\w+|[^\w\s]"
BALANCE = [None, "balanced"]


def plain_tfidf():
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC())


def tfidf(texts, y, scoring):
    search = GridSearchCV(
        LinearSVC(), {"C": [0.3, 1, 5], "class_weight": BALANCE}, scoring=scoring, cv=3
    )
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=TOKEN)
    return make_pipeline(vectorizer, search).fit(texts, y)


class NBSVM(ClassifierMixin, BaseEstimator):
    """Wang and Manning (2012), for two classes."""

    def __init__(self, C=1.0, beta=0.25, class_weight=None):
        self.C, self.beta, self.class_weight = C, beta, class_weight

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        q, p = (1 + np.ravel(X[y == label].sum(axis=0)) for label in self.classes_)
        ratio = np.log(p / p.sum() / (q / q.sum()))
        svm = LinearSVC(C=self.C, class_weight=self.class_weight, tol=1e-2)
        w = svm.fit(X.multiply(ratio).tocsr(), y).coef_[0]
        self.coef_ = ratio * ((1 - self.beta) * np.abs(w).mean() + self.beta * w)
        self.intercept_ = self.beta * svm.intercept_[0]
        return self

    def decision_function(self, X):
        return X @ self.coef_ + self.intercept_

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]


def nbsvm(texts, y, scoring):
    grid = {"estimator__C": [0.03, 1], "estimator__beta": [0.25, 1]}
    if scoring != "accuracy":
        grid["estimator__class_weight"] = BALANCE
    search = GridSearchCV(OneVsRestClassifier(NBSVM()), grid, scoring=scoring, cv=3)
    vectorizer = CountVectorizer(ngram_range=(1, 2), binary=True, token_pattern=TOKEN)
    return make_pipeline(vectorizer, search).fit(texts, y)


class FastText(ClassifierMixin, BaseEstimator):
    def __init__(self, epoch=25, lr=0.5, wordNgrams=2):
        self.epoch, self.lr, self.wordNgrams = epoch, lr, wordNgrams

    def fit(self, texts, y):
        import fasttext

        self.classes_, numbers = np.unique(y, return_inverse=True)
        with TemporaryDirectory() as folder:
            lines = (
                f"__label__{n} {line}\n" for n, line in zip(numbers, _lines(texts), strict=True)
            )
            (file := Path(folder, "train.txt")).write_text("".join(lines))
            # With fewer threads it leaves part of its matrix uninitialized, and may meet NaN.
            options = {"dim": 32, "thread": 12, "verbose": 0, **self.get_params()}
            self.model_ = fasttext.train_supervised(str(file), **options)
        return self

    def predict(self, texts):
        labels, _ = self.model_.predict(_lines(texts))
        return self.classes_[[int(label.removeprefix("__label__")) for (label,) in labels]]


def _lines(texts):
    return [" ".join(re.findall(TOKEN, text.lower())) for text in texts]


def fasttext(texts, y, scoring):
    inner, held, y_inner, y_held = train_test_split(texts, y, stratify=y, random_state=0)
    grid = ParameterGrid({"epoch": [15, 50], "lr": [0.7], "wordNgrams": [1, 2]})
    scorer = get_scorer(scoring)
    best = max(grid, key=lambda tried: scorer(FastText(**tried).fit(inner, y_inner), held, y_held))
    return FastText(**best).fit(texts, y)
