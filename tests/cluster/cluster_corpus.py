"""Small corpora, and the comparison of the two matchers."""

import numpy as np
import polars as pl
from scipy.sparse import vstack

from es_features.analysis.tokens import Tokens
from es_features.cluster.matcher.span_near import match
from es_features.cluster.published.identity import Owner
from es_features.cluster.published.index import ClusterIndex
from es_features.cluster.published.publish import publish
from es_features.skipgrams.mining import mine
from es_features.skipgrams.scan import Scanner


def random_texts(count, seed=0, words=12):
    random = np.random.default_rng(seed)
    return [
        " ".join(f"w{i}" for i in random.zipf(1.3, random.integers(0, 25)) % words)
        for _ in range(count)
    ]


def documents(**splits):
    tokens = Tokens.from_lists(text.split() for texts in splits.values() for text in texts)
    rows = pl.DataFrame(
        {
            "id": [f"doc {i}" for i in range(len(tokens))],
            "split": [split for split, texts in splits.items() for _ in texts],
            "label": [("good", "bad", None)[i % 3] for i in range(len(tokens))],
            "group": pl.Series([None] * len(tokens), dtype=pl.String),
            "length": tokens.lengths,
        }
    )
    return rows, tokens


OWNER, OTHER = Owner("job", "me@here:/out"), Owner("other", "you@there:/out")


def meta(key="key"):
    return {"key": key, "job": OWNER.id, "analysis": {"analyzer": "whitespace", "models": None}}


def indexed(connection, key="key", **splits):
    splits = splits or {"train": random_texts(150), "test": random_texts(50, seed=1)}
    assert publish(connection, *documents(**splits), meta(key), OWNER)
    return ClusterIndex(connection)


def mined(index, max_n=3, max_slop=2, min_df=2, drop_redundant=True):
    return mine(index.tokens("train"), max_n, max_slop, min_df, drop_redundant)


def agreed(index, vocabulary, checkpoint, splits=("train", "test"), mined_here=True):
    """The span_near matrices, having checked that they are those of the scan."""
    train_df = vocabulary.df if mined_here else None
    blocks = match(index, vocabulary, list(splits), checkpoint, train_df=train_df)
    matrices = {split: vstack([b.csr() for b in blocks[split]], "csr") for split in splits}
    for split, found in matrices.items():
        expected = Scanner(vocabulary).rows(index.tokens(split)).csr()
        assert found.shape == expected.shape
        assert (found.dtype, found.indices.dtype) == (np.float32, np.int32)
        np.testing.assert_array_equal(found.indptr, expected.indptr)
        np.testing.assert_array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.data, expected.data, rtol=0, atol=1e-6)
    assert sum(matrix.nnz for matrix in matrices.values())
    return matrices
