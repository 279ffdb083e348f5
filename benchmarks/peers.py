"""The classifiers that a user would pick instead."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

TOKEN = r"\w+|[^\w\s]"


def word_and_character_tfidf():
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=TOKEN),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )


def words_and_characters():
    """The strongest short scikit-learn script that we know, over many kinds of text."""
    return make_pipeline(word_and_character_tfidf(), LinearSVC(C=0.5))


def for_tags():
    return make_pipeline(word_and_character_tfidf(), OneVsRestClassifier(LinearSVC(C=0.5)))


def for_numbers():
    return make_pipeline(word_and_character_tfidf(), Ridge())


def _tuned(vectorizer, classifier, grid, texts, y, scoring):
    """An unfitted pipeline, with the settings that do best on a quarter of these documents."""
    split = StratifiedShuffleSplit(1, test_size=0.25, random_state=0)
    search = GridSearchCV(classifier, grid, scoring=scoring, cv=split, refit=False)
    search.fit(vectorizer.fit_transform(texts), y)
    return make_pipeline(vectorizer, classifier.set_params(**search.best_params_))


def _balance(scoring):
    return [None] if scoring == "accuracy" else [None, "balanced"]


def tfidf(texts, y, scoring):
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=TOKEN)
    grid = {"C": [0.3, 1, 5], "class_weight": _balance(scoring)}
    return _tuned(vectorizer, LinearSVC(tol=1e-2), grid, texts, y, scoring)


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
    vectorizer = CountVectorizer(ngram_range=(1, 2), binary=True, token_pattern=TOKEN)
    grid = {"C": [0.03, 1], "beta": [0.25, 1], "class_weight": _balance(scoring)}
    grid = {f"estimator__{name}": values for name, values in grid.items()}
    return _tuned(vectorizer, OneVsRestClassifier(NBSVM()), grid, texts, y, scoring)


class FastText(ClassifierMixin, BaseEstimator):
    def __init__(self, epoch=25, lr=0.7, wordNgrams=2, dim=32, loss="softmax"):
        self.epoch, self.lr, self.wordNgrams = epoch, lr, wordNgrams
        self.dim, self.loss = dim, loss

    def fit(self, texts, y):
        import fasttext

        self.classes_, numbers = np.unique(y, return_inverse=True)
        with TemporaryDirectory() as folder:
            lines = (f"__label__{n} {line}\n" for n, line in zip(numbers, texts, strict=True))
            (file := Path(folder, "train.txt")).write_text("".join(lines))
            # With fewer threads it leaves part of its matrix uninitialized, and may meet NaN.
            options = {"thread": 12, "verbose": 0, **self.get_params()}
            self.model_ = fasttext.train_supervised(str(file), **options)
        return self

    def predict(self, texts):
        labels, _ = self.model_.predict(list(texts))
        return self.classes_[[int(label.removeprefix("__label__")) for (label,) in labels]]


class Omikuji(ClassifierMixin, BaseEstimator):
    """One tree of linear models (Parabel, Prabhu et al. 2018), on word 1-2-gram tf-idf."""

    def fit(self, texts, y):
        import omikuji

        self.classes_, numbers = np.unique(y, return_inverse=True)
        self.vectorizer_ = TfidfVectorizer(
            ngram_range=(1, 2), sublinear_tf=True, token_pattern=TOKEN, min_df=2, dtype=np.float32
        )
        x, settings = self.vectorizer_.fit_transform(texts), omikuji.Model.default_hyper_param()
        settings.n_trees = 1
        has_words = np.diff(x.indptr) > 0  # Its reader refuses a row with no feature.
        x, numbers = x[has_words], numbers[has_words]
        with TemporaryDirectory() as folder:
            with (path := Path(folder, "train.txt")).open("wb") as file:
                file.write(f"{x.shape[0]} {x.shape[1]} {len(self.classes_)}\n".encode())
                dump_svmlight_file(x, numbers, file)
            self.model_ = omikuji.Model.train_on_data(str(path), settings)
        return self

    def predict(self, texts):
        rows = self.vectorizer_.transform(texts)
        pairs = (list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in rows)
        return self.classes_[[self.model_.predict(row, top_k=1)[0][0] for row in pairs]]


def fasttext_with_bigrams(many_classes):
    """At 25 epochs. Thousands of classes need its hierarchical softmax."""
    model = FastText(lr=1.0, dim=50, loss="hs" if many_classes else "softmax")
    return make_pipeline(FunctionTransformer(_lines), model)


def _lines(texts):
    return [" ".join(re.findall(TOKEN, text.lower())) for text in texts]


def fasttext(texts, y, scoring):
    grid = {"epoch": [25 if len(y) > 2000 else 100], "wordNgrams": [1, 2]}
    return _tuned(FunctionTransformer(_lines), FastText(), grid, texts, y, scoring)
