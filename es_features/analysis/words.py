"""The token rules: from chunks of raw text to normalized words."""

import html
import re
import unicodedata
from dataclasses import dataclass
from itertools import accumulate, groupby

import regex

from es_features.analysis import chunks, english, markup
from es_features.analysis.tokens import Span

MAX_TOKEN_CHARS = 8000  # Lucene holds a term of 32,766 bytes
#: Joins the chunks of a batch into one string, so that each rule runs once for all of them.
END = "\n"

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{N}}\p{{M}}\u200c]--{_UNSPACED}]*+"
_WORD = rf"{END}|{_LETTERS}(?:'{_LETTERS})*+"
_TAGS = r"\U000e0020-\U000e007f"  # they spell the region of a flag such as Scotland's
_FLAG = r"[\U0001f1e6-\U0001f1ff]{2}"
_TOKEN = {
    1: regex.compile(rf"{_WORD}|\S[\p{{M}}\p{{EMod}}]*", regex.V1),
    2: regex.compile(rf"{_WORD}|{_FLAG}|\S(?:[\p{{M}}\p{{EMod}}{_TAGS}]|\u200d\S)*+", regex.V1),
}
_FORMATTING = r"[[\p{Cf}\ufe0e\ufe0f]--[\u200b\u200c]]"
_JOINS_EMOJI = r"(?<=[\p{ExtPict}\p{EMod}]\ufe0f?\u200d)\p{ExtPict}"
_SPELLS_FLAG = rf"(?<=\U0001f3f4[{_TAGS}]{{1,8}})"
_INVISIBLE = {
    1: regex.compile(_FORMATTING, regex.V1),
    2: regex.compile(rf"{_FORMATTING}(?!{_JOINS_EMOJI}|{_SPELLS_FLAG})", regex.V1),
}
# The smallest piece of text that normalizes the same alone as it does inside a chunk.
_UNIT = regex.compile(rf"&#?\w+;?|{_FLAG}|\X", regex.V1)
_BLANK = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u200b]")
_PLAIN_MARKS = {
    **dict.fromkeys("’‘ʼ´′", "'"),
    **dict.fromkeys("“”„", '"'),
    # NFKC would replace these too, but it is slow on Chinese text.
    **dict(zip("，！？：；（）", ",!?:;()", strict=True)),
}
#: Matches most chunks that are one word, and that cleaning would not change.
is_plain = re.compile("[0-9A-Za-zÀ-ÖØ-öø-ıĴ-ľŁ-ňŊ-žΆΈ-ΊΎ-ΡΣ-ώЀ-ҁ가-힣]+").fullmatch
# Marks that a writer may add or leave out without changing the word.
_OPTIONAL_MARKS = re.compile(
    r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points and cantillation
    r"\u064b-\u0652\u0656-\u0658\u0670"  # Arabic vowels
    r"\u0610-\u061a\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed"  # signs for reciting Arabic
    r"\u0640"  # the tatweel, which only stretches an Arabic word
    r"\u0730-\u074a"  # Syriac vowels
    r"\u0301](?<![^\u0400-\u04ff]\u0301)"  # the stress accent, on Cyrillic letters only
)
_LONG_ENTITY = re.compile(r"&(?=#\d{10})")  # Python refuses to read very long numbers
_MANY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{64}")


@dataclass(frozen=True)
class Rules:
    """One version of the rules, for one language."""

    version: int
    language: str

    @property
    def keeps_case(self) -> bool:
        """Whether the lemmatizer sees capitals. In German they tell a noun from a verb."""
        return self.version > 1 and self.language == "de"

    def cut(self, texts: list[str], *, keep_places: bool = False) -> chunks.Chunks:
        """The chunks that lie outside HTML tags."""
        if self.version > 1:
            texts = list(map(markup.blank if keep_places else markup.strip, texts))
        return chunks.cut(texts, chunks.PUNCTUATION, skip_tags=self.version == 1)

    def clean(self, pieces: list[str]) -> list[str]:
        """Decode entities, and normalize all but letter case."""
        text = END.join([_unescape(piece) if "&" in piece else piece for piece in pieces])
        if text.isascii():
            return _BLANK.sub(" ", text).split(END) if pieces else []
        for mark, plain in _PLAIN_MARKS.items():
            text = text.replace(mark, plain)
        text = _BLANK.sub(" ", _INVISIBLE[min(self.version, 2)].sub("", text))
        # NFKC comes first, since it joins some marks to their letter, such as the Arabic hamza.
        return self._unmarked(END.join(map(_nfkc, text.split(END)))).split(END)

    def _unmarked(self, text: str) -> str:
        return _OPTIONAL_MARKS.sub("", text) if self.version > 2 else text

    def words(self, pieces: list[str]) -> list[str]:
        """The words of all the chunks, with `END` after each chunk. Contractions are whole."""
        return self.cased(_TOKEN[min(self.version, 2)].findall(END.join([*self.clean(pieces), ""])))

    def cased(self, words: list[str]) -> list[str]:
        """The words as the lemmatizer sees them."""
        return words if self.keeps_case else self.lower_all(words)

    def lower_all(self, words: list[str]) -> list[str]:
        return self.lower(" ".join(words)).split(" ") if words else []

    def lower(self, text: str) -> str:
        if self.version == 1:
            return text.lower()
        if self.language in ("tr", "az"):
            text = text.replace("I", "ı")
        return text.replace("İ", "i").lower()

    def contractions(self, words: list[str]) -> dict[str, list[str]]:
        """The parts of each word that is an English contraction."""
        if self.language != "en":
            return {}
        return {
            word: [part for part, _ in english.split(word, self.version)]
            for word in words
            if "'" in word or word in english.BARE_NEGATIONS
        }

    def spans(self, chunk: str) -> list[Span]:
        """The words of a chunk, in lower case, and where each lies in it."""
        [cleaned] = self.clean([chunk.replace(END, " ")])
        spans = []
        for match in _TOKEN[min(self.version, 2)].finditer(cleaned):
            word, (start, end) = self.lower(match[0]), match.span()
            parts = english.split(word, self.version) if self.language == "en" else [(word, 0)]
            for part, after in parts:
                spans.append(Span(part, start, start := max(start + 1, end - after)))
        if cleaned == chunk:
            return spans
        source = self.origins(chunk, cleaned)
        return [Span(word, source[start][0], source[end - 1][1]) for word, start, end in spans]

    def origins(self, text: str, cleaned: str) -> list[tuple[int, int]]:
        """For each character of `cleaned`, the range of `text` that it came from."""
        units = _UNIT.findall(text)
        ends = accumulate(map(len, units))
        ranges = [
            (end - len(unit), end)
            for unit, end, result in zip(units, ends, self.clean(units), strict=True)
            for _ in result
        ]
        rest = (ranges[-1][0] if ranges else 0, len(text))
        return (ranges + [rest] * len(cleaned))[: len(cleaned)]

    def tidy(self, lemma: str | None) -> str:
        """A lemmatizer's answer as one lower-case token."""
        return "_".join(self.lower(self._unmarked(lemma or "")).split())


def _unescape(text: str) -> str:
    return html.unescape(_LONG_ENTITY.sub("&amp;", text)).replace(END, " ")


def _nfkc(text: str) -> str:
    if len(text) > 64 and _MANY_MARKS.search(text):
        # Python puts a run of combining marks in order in quadratic time, unless it is sorted.
        letters = "".join([unicodedata.normalize("NFKD", letter) for letter in text])
        runs = groupby(letters, lambda letter: unicodedata.combining(letter) > 0)
        text = "".join(["".join(sorted(run, key=unicodedata.combining)) for _, run in runs])
    return unicodedata.normalize("NFKC", text)
