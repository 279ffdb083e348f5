from math import sqrt

import numpy as np
import pytest
from cluster_corpus import agreed, indexed, mined, random_texts

from es_features.cluster.matcher import counts, span_near, spool
from es_features.cluster.matcher.estimate import estimate
from es_features.cluster.matcher.span_near import match
from es_features.cluster.published.index import ClusterIndex

AWKWARD = [
    "",
    "very very good very good good",
    "la hoya hoya hoya",
    "a " * 700,
    "a b c " * 300,
    "a b a c b a a c " * 90,
    f"{'x' * 300} then {'x' * 299}y then {'😀' * 8000}",
    "这部 电影 很 好 😀 👍🏽 好",
    'say "hi" \\ ~1 * {"match_all":{}} %b \x00 zero\u200bwidth',
]


@pytest.mark.parametrize("shards", [1, 3])
def test_matchers_agree(connect, tmp_path, shards):
    train, test = AWKWARD * 2 + random_texts(120), AWKWARD + random_texts(60, seed=1)
    index = indexed(connect(shards=shards), train=train, test=test)
    agreed(index, mined(index, max_n=5), tmp_path)


@pytest.mark.parametrize(("max_n", "max_slop"), [(1, 0), (3, 0), (3, 1), (4, 4), (8, 2)])
def test_other_lengths_and_slops(connect, tmp_path, max_n, max_slop):
    texts = ["a " * 400, "a b " * 200, "c d e f g h i j " * 21, "c d e f g h i j " * 22]
    texts += random_texts(8, words=3)
    index = indexed(connect(), train=texts, test=texts[::-1])
    agreed(index, mined(index, max_n, max_slop, drop_redundant=max_n == 8), tmp_path)


def test_scores_follow_the_definition(connect, tmp_path):
    texts = ["not good", "not very good", "la hoya hoya hoya", "abc def def", "abc abc"]
    index = indexed(connect(shards=3), train=texts)
    vocabulary = mined(index, max_n=2, min_df=1, drop_redundant=False)
    matrix = agreed(index, vocabulary, tmp_path, ["train"])["train"].toarray()
    column = dict(zip(vocabulary.names(), matrix.T, strict=True))
    assert column["not good~1"] == pytest.approx([sqrt(1 / 3 / 2), sqrt(1 / 4 / 3), 0, 0, 0])
    assert column["la hoya~2"] == pytest.approx([0, 0, sqrt(1 / 3 / 4), 0, 0])
    assert column["abc abc~2"] == pytest.approx([0, 0, 0, 0, sqrt(1 / 3 / 2)])


@pytest.mark.parametrize("shards", [1, 3])
def test_more_hits_than_one_search_returns(connect, tmp_path, shards):
    texts = [f"a good {'very ' * (i % 3)}film" for i in range(10_050)]
    index = indexed(connect(shards=shards), train=texts)
    vocabulary = mined(index)
    matrix = agreed(index, vocabulary, tmp_path, ["train"])["train"]
    assert matrix[:, vocabulary.names().index("good")].nnz == 10_050
    assert index.rows()["id"].to_list() == [f"doc {i}" for i in range(10_050)]
    assert sum(len(tokens) for tokens, _ in index.containing(["good", "film"], 1)) == 6_700


@pytest.mark.parametrize("splits", [("train", "test"), ("unlabeled", "train"), ("test",)])
def test_small_windows_and_blocks(connect, tmp_path, monkeypatch, splits):
    monkeypatch.setattr(span_near, "WINDOW", 40)
    monkeypatch.setattr(spool, "BLOCK", 300)
    texts = random_texts(150, words=5)
    index = indexed(connect(), train=texts[:90], test=texts[90:120], unlabeled=texts[120:])
    agreed(index, mined(index), tmp_path, splits)


def test_pruned_vocabulary_on_another_index_moves_only_hits(connect, proxy, tmp_path):
    full = mined(indexed(connect()), max_n=4)
    vocabulary = full.select(np.flatnonzero(np.random.default_rng(0).random(len(full)) < 0.3))
    indexed(connect(), "other", unlabeled=random_texts(1000, seed=5))
    index = ClusterIndex(connect(url=proxy.url))
    match(index, vocabulary, ["unlabeled"], tmp_path, train_df=None)
    assert sum(call.reply.count(b'{"lemmas":"') for call in proxy.calls) == 100
    agreed(index, vocabulary, tmp_path, ["unlabeled"], mined_here=False)


def test_absent_split_has_no_blocks(connect, tmp_path):
    index = indexed(connect(), train=["a b", "a b"])
    vocabulary = mined(index)
    blocks = match(index, vocabulary, ["train", "test"], tmp_path, train_df=vocabulary.df)
    assert [block.csr().shape for block in blocks["train"]] == [(2, 3)]
    assert list(blocks["test"]) == []


def test_checkpoint_of_other_work_is_discarded(connect, tmp_path):
    index = indexed(connect())
    agreed(index, mined(index, max_n=1), tmp_path)
    vocabulary = mined(index, max_n=2)
    agreed(index, vocabulary, tmp_path)
    newer = indexed(connect(), "new", train=random_texts(150, seed=7), test=random_texts(50))
    agreed(newer, vocabulary, tmp_path, mined_here=False)


@pytest.mark.parametrize("torn", ["rows", "scores", "sizes"])
def test_torn_checkpoint_is_repaired(connect, tmp_path, torn):
    index = indexed(connect())
    vocabulary = mined(index)
    agreed(index, vocabulary, tmp_path)
    path = tmp_path / "0" / torn
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    agreed(index, vocabulary, tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_repeats_at_every_gap(connect, tmp_path, monkeypatch, seed):
    """Few words in long texts, where the widest slop alone seldom settles the counts."""
    monkeypatch.setattr(counts, "MAX_LISTED", [4000, 12][seed % 2])
    random = np.random.default_rng(seed)
    texts = [" ".join(random.choice(list("abcde"), random.integers(60))) for _ in range(40)]
    index = indexed(connect(shards=1 + seed // 2 * 2), train=texts[:20], test=texts[20:])
    agreed(index, mined(index, max_n=4, max_slop=[2, 2, 4, 3][seed]), tmp_path)


def test_grams_share_searches_within_the_clause_limit(connect, proxy, tmp_path):
    texts = [" ".join(f"w{i}-{j}" for j in range(8)) for i in range(200)]
    index = indexed(connect(url=proxy.url), train=texts)
    vocabulary = mined(index, max_n=8, max_slop=0, min_df=1)
    agreed(index, vocabulary, tmp_path, ["train"])
    longer = len(vocabulary) - len(vocabulary.lemmas)
    assert proxy.searches < len(vocabulary.lemmas) + longer / 50
    searches = [line for call in proxy.calls for line in call.body.splitlines()]
    assert 500 < max(s.count(b"span_term") + s.count(b'"ids"') for s in searches) <= 1024


def test_most_frequent_columns(connect, tmp_path):
    index = indexed(connect())
    agreed(index, mined(index, max_n=4).most_frequent(300), tmp_path)


def test_estimate_counts_searches_and_respects_the_rate(connect, proxy, tmp_path):
    index = indexed(connect(url=proxy.url, queries_per_second=500))
    vocabulary = mined(index, max_n=4)
    agreed(index, vocabulary, tmp_path)
    searches = proxy.searches
    found = estimate(index, vocabulary, ["train", "test"])
    assert searches / 1.5 < found.searches < searches * 1.5
    assert found.span_near_seconds >= found.searches / 500
    assert found.lines()[0].startswith(f"span_near: about {found.searches:,} searches, roughly 0:")
    assert found.lines()[1].startswith("scan: roughly 0:")
