import re
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from corpora import Topics, inflected

from es_features import SkipGramClassifier, SkipGramRegressor
from es_features.models.records import Documents
from es_features.skipgrams.places import find


@pytest.fixture(scope="module")
def fitted(reviews):
    return SkipGramClassifier().fit(*reviews(300))


def test_contributions_add_up_and_are_highlighted(fitted):
    text = "Oh: a <b>WASTE</b> of my time <script>"
    why = fitted.explain(text)
    total = why.intercept + sum(value for _, value in why.contributions)
    assert total == pytest.approx(fitted.decision_function([text])[0], abs=1e-5)
    assert (why.label, why.towards) == ("neg", "pos")
    marked = {text[start:end]: value for start, end, value in why.highlights}
    assert marked["WASTE"] < 0 and ":" not in marked
    assert "".join(piece for piece, _ in why.pieces()) == text
    assert "<script>" not in why._repr_html_() and "WASTE</b> of my time" in why.render()
    assert fitted.explain([""])[0].contributions == []


def check_sums(why):
    passages = [*why.passages, [why.rest]]
    for parts in (why.contributions, why.highlights, passages):
        total = why.intercept + sum(part[-1] for part in parts)
        assert total == pytest.approx(why.decision, abs=1e-4)
    assert len(why.passages) <= 10
    assert all(a.end <= b.start for a, b in pairwise(sorted(why.passages)))


def test_token_shares_equal_a_plain_reference(fitted, reviews):
    model = fitted.model_
    for text in reviews(20, seed=5)[0]:
        tokens = model.analyzer.analyze([f"{text} zzz {text}"])
        found = model.skipgrams.explainer(Documents(tokens), [])(np.ones(1))
        columns, wanted = model.skipgrams.scanner.rows(tokens).indices, np.zeros(len(tokens.ids))
        for column, share in zip(columns, found.values, strict=True):
            lemmas, slop = model.vocabulary.words(column), int(model.vocabulary.slop[column])
            _, places = find(tokens, lemmas, slop)
            weights = 1 / (places[:, -1] - places[:, 0] + 2)
            words = [i for i, lemma in enumerate(lemmas) if lemma not in ".,"] or range(len(lemmas))
            for match, weight in zip(places, weights / weights.sum(), strict=True):
                wanted[match[words]] += share * weight / len(words)
        np.testing.assert_allclose(found.tokens, wanted, atol=1e-9)


@pytest.mark.parametrize(
    "text",
    ["", " ", "!", "½ great ™ value", "didn't 👍🏽 work &amp; \ud83d", "it" + "'s" * 50, "\0"],
)
def test_odd_texts_add_up(fitted, text):
    why = fitted.explain(text)
    check_sums(why)
    assert why.decision == pytest.approx(fitted.decision_function([text])[0], abs=1e-5)
    assert "".join(piece for piece, _ in why.pieces()) == text


def test_passages_hold_whole_phrases(fitted, reviews):
    why = fitted.explain("The pan is not bad at all. Our lid was a waste of my time.")
    first = {why.text[start:end]: value > 0 for start, end, value in why.passages[:2]}
    assert first == {"not bad at all": True, "waste of my time": False}
    for second, count in {"of my time": 1, "Of my time": 2}.items():
        assert len(fitted.explain(f"waste\n{second}").passages) == count
    long = fitted.explain(". ".join(reviews(30, seed=9)[0]))
    check_sums(long)
    assert len(long.passages) == 10 and long.rest


def test_the_winner_is_explained_against_the_runner_up():
    texts, y, _ = Topics(5).sample(300, seed=0)
    model = SkipGramClassifier().fit(texts, y)
    for why, chances in zip(model.explain(texts[:9]), model.predict_proba(texts[:9]), strict=True):
        first, *then = np.argsort(-chances)[:4]
        assert (why.towards, why.against) == (first, then[0])
        assert [name for name, _ in why.runners_up] == then
        assert why.decision == pytest.approx(np.log(chances[first] / chances[then[0]]), abs=1e-3)
        check_sums(why)


def test_a_mistake_is_explained_against_its_true_class():
    texts, y, _ = Topics(5).sample(300, seed=0)
    model = SkipGramClassifier().fit(texts, y)
    first, *_, last = np.argsort(-model.predict_proba(texts[:1])[0])
    why = model.model_.explain(texts[0], truth=last)
    assert (why.towards, why.against) == (first, last)
    check_sums(why)


def test_a_hundred_tags_need_no_more_memory_than_the_manual_states():
    rng, names = np.random.default_rng(0), [f"w{i}x" for i in range(100)]
    tags = [rng.choice(names, rng.integers(5, 96), replace=False).tolist() for _ in range(600)]
    model = SkipGramClassifier().fit(list(map(" ".join, tags)), tags).model_
    model.task = replace(model.task, thresholds=[0.0] * 100)
    text = " ".join(rng.choice(names, 12_000))
    model.explain("w1x w2x")
    tracemalloc.start()
    why = model.explain(text, limit=5000)
    page = why._repr_html_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(why.others) == 99 and peak < 500 * len(text) and len(page) < 30 * len(text)
    assert "Only the 5 likeliest of 100 tags" in model.explain("w1x", limit=50).render()


def test_each_given_tag_is_explained(reviews):
    texts, _ = reviews(300)
    tags = [[tag for tag in ("waste", "broke", "clean") if tag in text] for text in texts]
    model = SkipGramClassifier().fit(texts, tags)
    why = model.explain("a waste of time, and it broke quickly")
    assert sorted(part.towards for part in (why, *why.others)) == why.label == ["broke", "waste"]
    for part in (why, *why.others):
        check_sums(part)
        assert part.towards in why.text[slice(*part.passages[0][:2])]
        assert f"+ speaks for {part.towards}" in why.render()
    marked = [line for line in why.render().splitlines() if "[+" in line]
    for part, line in zip((why, *why.others), marked, strict=True):
        assert re.search(rf"\[\+[^]]*{part.towards}", line)
    none = model.explain("the kitchen")
    assert none.label == none.others == [] and none.towards == none.runners_up[0][0]
    assert none.remarks[0] == f"No tag reached its threshold. {none.towards} is the likeliest."
    missed = model.model_.explain("a waste of time", truth=["clean"])
    assert [missed.towards, missed.others[0].towards] == ["waste", "clean"]
    assert "clean does not apply" in missed.render()


def test_the_likeliest_tag_is_explained_where_every_text_has_one(reviews):
    texts, _ = reviews(300)
    tags = [[tag for tag in ("waste", "broke") if tag in text] or ["other"] for text in texts]
    model = SkipGramClassifier().fit(texts, tags)
    for text, tag in {"a waste of time": "waste", "": "other"}.items():
        why = model.explain(text)
        assert [why.towards] == why.label == [tag]
        check_sums(why)


def test_a_number_adds_up_and_says_when_it_is_clipped(reviews):
    texts, labels = reviews(300)
    model = SkipGramRegressor().fit(texts, [1.0 + 4 * (label == "pos") for label in labels])
    found = model.explain(["the pan", "great value works well easy to clean would buy again"])
    assert found[0].label == pytest.approx(found[0].decision) and not found[0].remarks
    assert found[1].label == 5 < found[1].decision and "clipped" in found[1].render()
    assert found[0].render().startswith(f"{found[0].label:.1f}, on a scale of 1 to 5\n")
    check_sums(found[1])


def test_a_new_word_counts_by_its_spelling():
    texts, y = inflected(400, seed=0)
    word = texts[0][:5].upper() + "OOO"
    why = SkipGramClassifier().fit(texts, y).explain(word)
    check_sums(why)
    assert why.label == y[0] and why.passages[0][:2] == (0, 8)
    assert "knows no word" in why.remarks[0] and why.remarks[1].endswith(f"spelling: {word}.")
