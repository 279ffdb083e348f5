import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from es_features import SkipGramVectorizer
from es_features.analysis.tokens import Tokens
from es_features.errors import UserError
from es_features.kernels import resources
from es_features.skipgrams import mining, scan
from es_features.skipgrams.places import find


def reference(words, max_n, max_slop):
    """(gram, slop) -> score, straight from the definition."""
    frequency = defaultdict(float)

    def grow(gram, end, gap):
        for slop in range(gap, max_slop + 1 if len(gram) > 1 else 1):
            frequency[gram, slop] += 1 / (len(gram) + 1 + gap)
        window = words[end : end + 1 + max_slop - gap] if len(gram) < max_n else []
        for word in set(window):
            grow((*gram, word), end + window.index(word) + 1, gap + window.index(word))

    for start, word in enumerate(words):
        grow((word,), start + 1, 0)
    return {key: math.sqrt(value / len(words)) for key, value in frequency.items()}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_the_definition(seed, threads, monkeypatch):
    monkeypatch.setattr(mining, "thread_count", lambda: threads)
    monkeypatch.setattr(mining, "memory_budget", lambda: 10**9 * (threads - 1))  # 0 spills
    monkeypatch.setattr(mining, "_PART_TOKENS", 40)
    monkeypatch.setattr(scan, "_BLOCK_TOKENS", 50)
    rng = random.Random(seed)
    max_n, max_slop, min_df = rng.randint(1, 6), rng.randint(0, 4), rng.randint(1, 4)
    drop, weighting, letters = rng.random() < 0.5, rng.choice(["score", "idf"]), rng.randint(2, 9)
    seen = [rng.choices("abcdefghi"[:letters], k=rng.randint(0, 25)) for _ in range(20)]
    unseen = [rng.choices("abcz", k=rng.choice([0, 5, 300])) for _ in range(5)]
    scores = [reference(words, max_n, max_slop) for words in seen + unseen]
    df = Counter(key for document in scores[:20] for key in document)
    columns = [
        (g, s) for g, s in df if df[g, s] >= min_df and not (drop and df[g, s] == df[g, s - 1])
    ]
    columns.sort(key=lambda column: (len(column[0]), column))
    expected = np.array([[document.get(column, 0) for column in columns] for document in scores])
    if weighting == "idf":
        expected = np.minimum(1, expected * [1 + math.log(20 / (df[c] + 1)) for c in columns])

    vectorizer = SkipGramVectorizer(
        max_n=max_n,
        max_slop=max_slop,
        min_df=min_df,
        drop_redundant=drop,
        weighting=weighting,
        analyzer="whitespace",
    )
    matrices = (
        vectorizer.fit_transform(map(" ".join, seen)),
        vectorizer.transform(map(" ".join, unseen)),
    )

    names = [" ".join(gram) + (f"~{slop}" if slop else "") for gram, slop in columns]
    assert vectorizer.get_feature_names_out().tolist() == names
    assert vectorizer.skipgrams_.df.tolist() == [df[column] for column in columns]
    assert vectorizer.skipgrams_.is_sound()
    assert all(m.has_canonical_format and m.data.all() for m in matrices)
    np.testing.assert_allclose(np.vstack([m.toarray() for m in matrices]), expected, atol=1e-6)

    # A model keeps a few columns, and highlights where they match.
    some = np.array(sorted(rng.sample(range(len(columns)), min(len(columns), 8))))
    few, tokens = vectorizer.skipgrams_.select(some), Tokens.from_lists(seen + unseen)
    assert [few.name(i) for i in range(len(some))] == [names[i] for i in some]
    values = scan.Scanner(few, weighting).rows(tokens).csr().toarray()
    np.testing.assert_allclose(values, expected[:, some], atol=1e-6)
    for column in some:
        rows, _ = find(tokens, *columns[column])
        assert set(rows) == set(np.flatnonzero(expected[:, column]))


@pytest.mark.parametrize(
    ("gram", "text", "squares"),
    [
        ("waste time", "waste of time", [0, 1 / 4 / 3, 1 / 4 / 3]),
        ("waste time", "waste too much time", [0, 0, 1 / 5 / 4]),
        ("waste time", "time waste", [0, 0, 0]),
        ("abc abc", "abc def def", [0, 0, 0]),
        ("la hoya", "la hoya hoya hoya", [1 / 3 / 4] * 3),
        ("so good", "so so good", [1 / 3 / 3, 7 / 12 / 3, 7 / 12 / 3]),
    ],
)
def test_scores_worked_out_on_paper(gram, text, squares):
    vectorizer = SkipGramVectorizer(analyzer="whitespace", weighting="score", drop_redundant=False)
    row = vectorizer.fit([gram]).transform([text]).toarray()[0]
    columns = [vectorizer.vocabulary_[gram + suffix] for suffix in ("", "~1", "~2")]
    np.testing.assert_allclose(row[columns] ** 2, squares, atol=1e-7)


def test_settings_that_would_explode_are_refused(monkeypatch, reviews):
    monkeypatch.setattr(resources, "memory_budget", lambda: 10**7)
    with pytest.raises(UserError, match=r"GB of memory.*Raise min_df"):
        SkipGramVectorizer(max_n=8, max_slop=4, min_df=1).fit(reviews(300)[0])


def test_auto_keeps_a_long_gram_only_if_two_documents_have_it():
    names = SkipGramVectorizer(max_slop=0).fit(["w x y z", "x y z"]).get_feature_names_out()
    assert names.tolist() == ["w", "x", "y", "z", "w x", "x y", "y z", "x y z"]
