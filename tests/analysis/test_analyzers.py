import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from es_features.analysis import analyzer as module
from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.errors import UserError


def analyzer(name="lookup", language="en"):
    return Analyzer(AnalysisSettings(analyzer=name, language=language))


@pytest.mark.parametrize(
    ("text", "lemmas"),
    [
        ("The FILMS were great!", "the film be great !"),
        ("don't DON’T dont don&#39;t", "do not " * 4),
        ("can't cannot won't shouldn't've", "can not can not will not should not have"),
        ("one<br /><br />two</p><a href='x y'>three</a><!-- no -->", "one two three"),
        ("a<b and c>d <3 &lt;p&gt;", "a < b and c > d < 3 < p >"),
        ("&quot;x&quot;&nbsp;“x” x&amp;x", '" x " " x " x & x'),
        ("ﬁlm ＦＩＬＭ fi\u00adlm cafe\u0301", "film film film café"),
        ("1 star, 5/5", "1 star , 5 / 5"),
        ("好电影 हिन्दी 👍🏽👍", "好 电 影 हिन्दी 👍🏽 👍"),
        ("x\0x\u200bx", "x x x"),
        (" \t\n", ""),
    ],
)
def test_token_rules(text, lemmas):
    assert analyzer().analyze([text]).document(0) == lemmas.split()


def test_whitespace_changes_nothing():
    tokens = analyzer("whitespace").analyze(["Don't <b>stop!</b>\u00a0Films"])
    assert tokens.document(0) == ["Don't", "<b>stop!</b>", "Films"]


def test_language_picks_the_lemmatizer():
    assert analyzer(language="de").analyze(["Häuser"]).document(0) == ["haus"]
    assert analyzer(language="none").analyze(["Films"]).document(0) == ["films"]
    with pytest.raises(UserError, match=r"analysis\.language"):
        analyzer(language="english").analyze(["films"])


def test_spans_point_into_the_original_text():
    text = "Café<br/>I can’t &amp; ﬁlms"
    found = [(lemma, text[start:end]) for lemma, start, end in analyzer().spans(text)]
    assert found[:4] == [("café", "Café"), ("i", "I"), ("can", "ca"), ("not", "n’t")]
    assert found[4:] == [("&", "&amp;"), ("film", "ﬁlms")]


def test_batches_and_a_full_cache_change_nothing(monkeypatch, reviews):
    texts = reviews(50)[0] + [" ".join(f"w{i}" for i in range(3000))]
    whole = analyzer().analyze(texts)
    monkeypatch.setattr(module, "_BATCH_CHARS", 100)
    monkeypatch.setattr(module, "_CACHE_CHUNKS", 5)
    parts = analyzer().analyze(iter(texts))
    assert [parts.document(i) for i in range(51)] == [whole.document(i) for i in range(51)]
    assert whole.document(50) == texts[50].split()


@pytest.mark.parametrize("name", ["whitespace", "lookup", "stanza", "stanza-context"])
def test_any_unicode_gives_sound_tokens_and_spans(name, request):
    if name.startswith("stanza"):
        request.getfixturevalue("stanza_models")
    subject = analyzer(name)
    pieces = "<br> < &amp; &# &#10; n't ' \ud83d İ ﷺ _ 😮 \u200d 🇩 <!--é-->"
    tricky = st.sampled_from([" ", *pieces.split()])
    text = st.lists(st.text(max_size=6) | tricky, max_size=8).map("".join)

    @given(st.lists(text, max_size=3))
    @settings(derandomize=True, deadline=None, max_examples=60 if "stanza" in name else 400)
    def check(texts):
        tokens = subject.analyze(texts)
        assert len(tokens) == len(texts)
        assert all(lemma.split() == [lemma] for lemma in tokens.lemmas)
        for row, text in enumerate(texts):
            spans = subject.spans(text)
            assert [span.lemma for span in spans] == tokens.document(row)
            assert all(0 <= start < end <= len(text) for _, start, end in spans)

    check()


@pytest.mark.parametrize("name", ["whitespace", "lookup", "stanza", "stanza-context"])
def test_an_overlong_token_is_cut(name, request):
    if name.startswith("stanza"):
        request.getfixturevalue("stanza_models")
    text = f"the {'0f' * 15_000} time"
    tokens = analyzer(name).analyze([text]).document(0)
    assert "".join(tokens) == f"the{'0f' * 4000}time"
    assert [span.lemma for span in analyzer(name).spans(text)] == tokens


@pytest.mark.parametrize(
    ("texts", "message"),
    [("one text", "single string"), (["a", None], "Document 1")],
)
def test_refusals(texts, message):
    with pytest.raises(UserError, match=message):
        analyzer().analyze(texts)
