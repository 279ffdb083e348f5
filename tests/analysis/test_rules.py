import pickle

import pytest

from es_features.analysis import dictionary
from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import RULES_VERSION, AnalysisSettings
from es_features.analysis.words import Rules, is_plain
from es_features.errors import UserError

FIRST = {"analyzer": "lookup", "language": "en", "rules": 1, "lemmatizer": "simplemma 2.0.0"}


def lemmas(text, language="en"):
    analyzer = Analyzer(AnalysisSettings(language=language))
    found = analyzer.analyze([text]).document(0)
    assert [span.lemma for span in analyzer.spans(text)] == found
    return " ".join(found)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("playing thinking developed fixes crafted singing", "play think develop fix craft sing"),
        ("cancelled travelling preferred installed filled", "cancel travel prefer install fill"),
        ("hoping hopped wasted pasted united breathed", "hope hop waste paste unite breathe"),
        ("gone won buying writing sitting wives worse", "go win buy write sit wife bad"),
        ("larger funniest cities gunmen", "large funny city gunman"),
        ("AI US ml doesn weed opera evening", "ai us ml doesn weed opera evening"),
        ("las cola sera die dat maria", "las cola sera die dat maria"),
        ("does n't", "do not"),
    ],
)
def test_english_lemmas(text, wanted):
    assert lemmas(text) == wanted


@pytest.mark.parametrize(
    ("language", "plain", "negated"),
    [
        ("cs", "přišel je nechal", "nepřišel není nenechal"),
        ("sk", "má je", "nemá niet"),
        ("sl", "sem ima hočem", "nisem nima nočem"),
        ("hbs", "je hoću", "nije neću"),
        ("lt", "yra", "nėra"),
        ("lv", "ir", "nav"),
        ("et", "on maksab", "pole maksmata"),
        ("ro", "știind", "neștiind"),
        ("tr", "geldi çalışıyor olur sorun", "gelmedi çalışmıyor olmaz sorunsuz"),
        ("fa", "است دارم بود", "نیست ندارم نبود"),
        ("hy", "եմ ունեմ", "չեմ չունեմ"),
        ("ga", "tá", "níl"),
        ("sw", "napenda", "sipendi"),
    ],
)
def test_a_lemma_keeps_its_negation(language, plain, negated):
    assert lemmas(negated, language) == negated
    assert not set(lemmas(plain, language).split()) & set(negated.split())


def test_casing_follows_the_language():
    assert lemmas("İADE ILIK", "tr") == lemmas("iade ılık", "TR")
    assert lemmas("İstanbul") == "istanbul"
    assert lemmas("Waren waren WAREN Teile teile", "de") == "ware sein sein teil teilen"


@pytest.mark.parametrize(
    "tag",
    [
        "<BR>",
        "<td nowrap width=5>",
        "<a\nhref='?a=1>2' data-x>",
        f'<img src="{"A" * 5000}"/>',
        "<o:p></o:p>",
        "<!DOCTYPE html><!-- a > <b> -->",
        "<style type='text/css'>p > b {color: red}</style>",
    ],
)
def test_html_is_a_space(tag):
    assert lemmas(f"x{tag}y") == "x y"


@pytest.mark.parametrize(
    "text", ["<KeyError>", "List<Object>", "<jo@a.org>", "<b and n=3 -> c", "<a-b>", "<!important>"]
)
def test_other_brackets_are_text(text):
    assert lemmas(text).replace(" ", "") == text.lower().replace(" ", "")


def test_joined_emoji_and_flags_are_one_token():
    scotland = "🏴" + "".join(chr(0xE0000 + ord(letter)) for letter in "gbsct\x7f")
    emoji = ["👩🏽\u200d💻", "👨\u200d👩\u200d👧", "🇫🇷", "🇩🇪", scotland, "👍"]
    assert lemmas("".join(emoji)).split() == emoji
    assert lemmas("❤\ufe0f\u200d🔥 x\u200dy") == "❤\u200d🔥 xy"


@pytest.mark.parametrize("unit", ["'s", "\u0301\u0323", "<!--", "<style>", "🇩"])
@pytest.mark.parametrize("rules", [1, 2])
def test_long_repeats_finish(unit, rules):
    """Each of these would take quadratic rules minutes or hours."""
    analyzer = Analyzer.recorded(FIRST) if rules == 1 else Analyzer(AnalysisSettings())
    assert analyzer.analyze([f"x{unit * 200_000} end"]).document(0)[-1] == "end"


def test_the_first_rules_stay_as_they_were():
    analyzer = Analyzer.recorded(FIRST)
    for subject in (analyzer, pickle.loads(pickle.dumps(analyzer))):
        tokens = subject.analyze(["Playing worse <KeyError> US 😮\u200d💨 n't"])
        assert tokens.document(0) == ["playe", "wrong", "we", "😮", "💨", "n't"]
        assert subject.identity() == FIRST


@pytest.mark.parametrize(
    ("language", "marked", "bare"),
    [
        ("ar", "الْخِدْمَةُ جمـــيلة جِدًّا", "الخدمة جميلة جدا"),
        ("he", "הַשֵּׁרוּת מְצֻיָּן", "השרות מצין"),
        ("ru", "хоро́шие кни́ги", "хорошие книги"),
        ("none", "\ufb2aלום أَنَا", "שלום أنا"),
    ],
)
def test_optional_marks_make_no_other_word(language, marked, bare):
    analyzer = Analyzer(AnalysisSettings(language=language))
    tokens = analyzer.analyze([marked, bare])
    assert tokens.document(0) == tokens.document(1)
    spans = analyzer.spans(marked)
    assert [marked[start:end] for _, start, end in spans] == marked.split()
    assert [lemma for lemma, _, _ in spans] == tokens.document(0)
    earlier = Analyzer.recorded(analyzer.identity() | {"rules": 2}).analyze([marked, bare])
    assert earlier.document(0) != earlier.document(1)


def test_marks_that_spell_a_word_stay():
    words = ["किताब", "أن", "آن", "й", "ѓ", "é", "\u1eb9\u0301"]
    analyzer = Analyzer(AnalysisSettings(language="none"))
    assert analyzer.analyze([" ".join(words)]).document(0) == words


def test_other_rules_or_lemmas_are_refused(monkeypatch):
    now = Analyzer(AnalysisSettings()).identity()
    with pytest.raises(UserError, match="Upgrade es-features"):
        Analyzer.recorded(now | {"rules": RULES_VERSION + 1})
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.0.1")
    assert [Analyzer.recorded(made).identity() for made in (FIRST, now)] == [FIRST, now]
    monkeypatch.setattr(dictionary, "_digest", lambda *_: "another")
    for made in (FIRST, now):
        with pytest.raises(UserError, match="Install the release of simplemma"):
            Analyzer.recorded(made)


def test_plain_chunks_need_none_of_the_rules():
    letters = list(filter(is_plain, map(chr, range(0x10000))))
    word, rules = "".join(letters), Rules(2, "de")
    assert len(letters) > 11_000 and rules.words([word]) == [word, "\n"]


def test_the_english_table_is_made_again_if_its_file_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    load = dictionary._english.__wrapped__
    assert (table := load())["playing"] == "play"
    [file] = tmp_path.glob("es-features/english-*.json")
    file.write_bytes((whole := file.read_bytes())[:1000])
    assert load() == table and file.read_bytes() == whole
