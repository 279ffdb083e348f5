"""The token rules: from a chunk of raw text to normalized words."""

import html
import unicodedata
from itertools import accumulate

import regex

from es_features.analysis.tokens import Span
from es_features.errors import UserError

#: Recorded with each index and model. Raise it when the same text would give other tokens.
RULES_VERSION = 1
MAX_TOKEN_CHARS = 8000  # Lucene holds a term of 32,766 bytes

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{N}}\p{{M}}\u200c]--{_UNSPACED}]*"
_WORD = regex.compile(rf"{_LETTERS}(?:'{_LETTERS})*|\S[\p{{M}}\p{{Emoji_Modifier}}]*", regex.V1)
_UNIT = regex.compile(r"&#?\w+;?|\X", regex.V1)  # normalizes the same alone as in its chunk
_INVISIBLE = regex.compile(r"[[\p{Cf}\ufe0e\ufe0f]--[\u200b\u200c]]", regex.V1)
_BLANK = regex.compile(r"[\p{Cc}\u200b]")
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´′", "'") | dict.fromkeys("“”„", '"'))
_LONG_ENTITY = regex.compile(r"&(?=#\d{10})")  # Python refuses to read very long numbers

_CLITICS = {"n't": "not", "'re": "are", "'m": "am", "'ve": "have", "'ll": "will", "'d": "would"}
_CLITIC = regex.compile(r"(.+?)(n't|'(?:s|re|m|ve|ll|d))")
_NEGATED = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
# As typed in a hurry. "cant" and "wont" are words too, but far rarer ones.
_STEMS = "do does did is was were are has have had could would should ca wo ai"
_BARE_NEGATIONS = {f"{stem}nt" for stem in _STEMS.split()} | {"cannot"}


def clean(text: str) -> str:
    """Decode entities, and normalize all but letter case."""
    if text.isascii() and text.isprintable() and "&" not in text:
        return text
    text = html.unescape(_LONG_ENTITY.sub("&amp;", text)).translate(_APOSTROPHES)
    return _BLANK.sub(" ", unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)))


def origins(text: str, cleaned: str) -> list[tuple[int, int]]:
    """For each character of `cleaned`, the range of `text` that it came from."""
    units = _UNIT.findall(text)
    ends = accumulate(map(len, units))
    ranges = [
        (end - len(unit), end) for unit, end in zip(units, ends, strict=True) for _ in clean(unit)
    ]
    return (ranges + [(ranges[-1][0] if ranges else 0, len(text))] * len(cleaned))[: len(cleaned)]


def word_spans(chunk: str, language: str) -> list[Span]:
    """The words of a chunk, in lower case, and where each lies in it."""
    cleaned = clean(chunk)
    spans = []
    for match in _WORD.finditer(cleaned):
        word = Span(match[0].lower(), *match.span())
        spans += _split_english(word) if language == "en" else [word]
    if cleaned == chunk:
        return spans
    source = origins(chunk, cleaned)
    return [Span(word, source[start][0], source[end - 1][1]) for word, start, end in spans]


def words(chunk: str, language: str) -> str:
    """The same words, joined by spaces."""
    lower = chunk.lower()
    if chunk.isascii() and chunk.isalnum() and lower not in _BARE_NEGATIONS:  # nine in ten
        return lower
    return " ".join([span.lemma for span in word_spans(chunk, language)])


def check_lengths(tokens: list[str]) -> None:
    if len(longest := max(tokens, key=len, default="")) > MAX_TOKEN_CHARS:
        raise UserError(
            f"The token {longest[:20]!r}... has {len(longest):,} characters, and the limit is "
            f"{MAX_TOKEN_CHARS:,}. Remove it, or check that data.text names a column of prose."
        )


def tidy(lemma: str | None, word: str) -> str:
    """A lemmatizer's answer as one lower-case token, or the word itself if it had none."""
    return "_".join((lemma or "").lower().split()) or word


def _split_english(span: Span) -> list[Span]:
    """Split off contractions, so that "don't" and "do not" are the same tokens."""
    tail = []
    word, start, end = span
    while "'" in word and (match := _CLITIC.fullmatch(word)):
        word, clitic = match.groups()
        tail.append(Span(_CLITICS.get(clitic, clitic), end - len(clitic), end))
        end -= len(clitic)
        if clitic == "n't":
            word = _NEGATED.get(word, word)
    if word in _BARE_NEGATIONS:
        stem = "can" if word == "cannot" else word[:-2]
        tail.append(Span("not", start + len(stem), end))
        word, end = _NEGATED.get(stem, stem), start + len(stem)
    return [Span(word, start, end), *tail[::-1]]
