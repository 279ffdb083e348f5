import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from es_features import LinearClassifier, SkipGramVectorizer


@pytest.mark.parametrize("container", [tuple, iter, np.array, pd.Series, pl.Series])
def test_takes_any_sequence_of_texts(container, reviews):
    texts, _ = reviews(20)
    matrix = SkipGramVectorizer().fit_transform(container(texts))
    assert (matrix != SkipGramVectorizer().fit(texts).transform(texts)).nnz == 0
    assert (matrix.format, matrix.dtype, matrix.indices.dtype) == ("csr", np.float32, np.int32)


def test_empty_documents_keep_their_rows():
    vectorizer = SkipGramVectorizer().fit(["good", "bad"])
    assert vectorizer.transform(["", " \t\n", "good", ""]).getnnz(axis=1).tolist() == [0, 0, 1, 0]
    assert vectorizer.transform([]).shape == (0, 2)


def test_names_are_unique_whatever_the_tokens():
    vectorizer = SkipGramVectorizer(analyzer="whitespace", min_df=1).fit(["a b~1", "a \\ b"])
    assert {"a b\\~1", "a b~1", "a \\\\ b"} <= vectorizer.vocabulary_.keys()


def test_columns_ignore_the_order_of_documents(reviews):
    texts, _ = reviews(60)
    forward, backward = (SkipGramVectorizer(min_df=0.05).fit(t) for t in (texts, texts[::-1]))
    assert forward.skipgrams_.table().equals(backward.skipgrams_.table())
    assert forward.skipgrams_.df.min() == 3


@pytest.mark.parametrize("count", [1, 40, 300, 10**6])
def test_max_features_keeps_the_most_frequent_columns(reviews, count):
    texts, _ = reviews(60)
    whole, capped = SkipGramVectorizer().fit(texts), SkipGramVectorizer(max_features=count)
    matrix = capped.fit_transform(texts)
    assert sorted(capped.skipgrams_.df) == sorted(whole.skipgrams_.df)[-count:]
    columns = [whole.vocabulary_[name] for name in capped.get_feature_names_out()]
    assert (matrix != whole.transform(texts)[:, columns]).nnz == 0


def test_pickle_clone_and_refit(reviews):
    texts, _ = reviews(20)
    vectorizer = SkipGramVectorizer(max_n=2).fit(texts)
    copy = pickle.loads(pickle.dumps(vectorizer))
    assert (copy.transform(texts) != vectorizer.transform(texts)).nnz == 0
    with pytest.raises(NotFittedError):
        clone(vectorizer).transform(texts)
    assert "waste" in vectorizer.vocabulary_
    assert vectorizer.fit(["other"]).vocabulary_ == {"other": 0}


def test_grid_search_finds_that_order_matters():
    texts, labels = ["good not bad", "bad not good"] * 10, [1, 0] * 10
    pipeline = make_pipeline(SkipGramVectorizer(), LinearClassifier())
    search = GridSearchCV(pipeline, {"skipgramvectorizer__max_n": np.arange(1, 3)}).fit(
        texts, labels
    )
    assert search.cv_results_["mean_test_score"].tolist() == [0.5, 1.0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_df": 3}, "min_df=3 of the 2 training documents"),
        ({"min_df": 0}, "min_df"),
        ({"max_features": 0}, "max_features"),
        ({"max_n": 99}, "max_n.*8"),
        ({"analyzer": "porter"}, "analyzer.*lookup"),
    ],
)
def test_errors_name_the_setting(options, message):
    with pytest.raises(ValueError, match=message):
        SkipGramVectorizer(**options).fit(["1 2", "3 4"])


def test_a_table_is_not_read_as_its_column_names():
    with pytest.raises(ValueError, match="text column"):
        SkipGramVectorizer().fit(pd.DataFrame({"text": ["a", "b"]}))
