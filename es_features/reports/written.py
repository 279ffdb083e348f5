"""Phrases as people write them, from the training documents that hold their lemmas."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.analysis import chunks
from es_features.analysis.words import Rules
from es_features.models.explanations.strongest import Phrase
from es_features.store.index import LocalIndex

_READ = 5  # of a phrase's documents, the shortest
_CONTEXT = 8  # tokens on each side of an example
_STEM = re.compile("[A-Za-z]+$")  # of a contraction: a phrase must not start with "n't"

Range = tuple[int, int]


class Written(NamedTuple):
    phrase: Phrase
    text: str
    example: tuple[str, str, str] | None  # the words before, the phrase, and the words after


def as_written(
    found: dict[Any, list[Phrase]], index: LocalIndex | None
) -> dict[Any, list[Written]]:
    """With no index there are no texts, and phrases stay lemmas."""
    if index is None:
        return {
            name: [Written(phrase, " ".join(phrase.lemmas), None) for phrase in phrases]
            for name, phrases in found.items()
        }
    tokens = index.tokens("train")
    lengths = tokens.lengths

    def shortest(phrase: Phrase) -> list[int]:
        rows: list[int] = phrase.rows[np.argsort(lengths[phrase.rows])[:_READ]].tolist()
        return rows

    rows = sorted({row for phrases in found.values() for p in phrases for row in shortest(p)})
    texts = dict(zip(rows, read_texts(index, rows), strict=True))
    places = dict(zip(rows, _places(list(texts.values()), index.meta["analysis"]), strict=True))
    lemmas = {row: tokens.document(row) for row in rows}

    def written(phrase: Phrase) -> Written:
        forms: Counter[str] = Counter()
        example, size = None, len(phrase.lemmas)
        for row in shortest(phrase):
            # Stanza's own tokenizer may have cut the text in other places.
            if len(at := places[row]) == len(lemmas[row]):
                first = _first(phrase.lemmas, lemmas[row])
                forms[_form(texts[row], at[first : first + size], phrase.lemmas)] += 1
                if example is None or len(at) <= size + _CONTEXT:  # one with some context
                    example = _example(texts[row], at, first, first + size)
        return Written(phrase, _commonest(forms) if forms else " ".join(phrase.lemmas), example)

    return {name: list(map(written, phrases)) for name, phrases in found.items()}


def read_texts(index: LocalIndex, rows: list[int]) -> list[str]:
    """Of these rows of the whole index, in ascending order."""
    documents = index.documents.select("text").with_row_index()
    documents = documents.head(max(rows, default=0) + 1).filter(pl.col("index").is_in(rows))
    return documents.collect(engine="streaming")["text"].to_list()


def _places(texts: list[str], analysis: dict[str, Any]) -> Iterator[list[Range]]:
    """Where each text's tokens lie. `Analyzer.spans` would also load a lemmatizer."""
    rules = Rules(analysis["rules"], analysis["language"])
    raw = analysis["analyzer"] != "whitespace"

    @cache
    def inside(chunk: str) -> list[Range]:
        return [span[1:] for span in rules.spans(chunk)] if raw else [(0, len(chunk))]

    for text in texts:
        cut = rules.cut([text], keep_places=True) if raw else chunks.cut([text], chunks.SPACES_ONLY)
        yield [
            (at + start, at + end)
            for chunk, at in zip(cut.ids.tolist(), cut.places, strict=True)
            for start, end in inside(cut.distinct[chunk])
        ]


def _first(phrase: tuple[str, ...], document: list[str]) -> int:
    at = document.index(phrase[0])
    while tuple(document[at : at + len(phrase)]) != phrase:
        at = document.index(phrase[0], at + 1)
    return at


def _form(text: str, places: list[Range], lemmas: tuple[str, ...]) -> str:
    """Only letters are taken from the text: all else may be what a model must not reveal."""
    done = places[0][0]
    stem = _STEM.search(text, max(0, done - 10), done) if text[done] in "n'’" else None
    parts = [stem[0]] if stem else []
    for (start, end), lemma in zip(places, lemmas, strict=True):
        word = text[start:end]
        safe = word.replace("'", "").replace("’", "").isalpha() or word.lower() == lemma
        parts.append(" " * (start > done) + (word if safe and start >= done else lemma))
        done = end
    return "".join(parts)


def _commonest(forms: Counter[str]) -> str:
    """It starts with a capital only if it always does."""
    votes = Counter(form[0].lower() + form[1:] for form in forms.elements())
    best = votes.most_common(1)[0][0]
    return best if best in forms else next(f for f in forms if f[0].lower() + f[1:] == best)


def _example(text: str, places: list[Range], first: int, stop: int) -> tuple[str, str, str]:
    start, end = places[first][0], places[stop - 1][1]
    before, after = text[:start], text[end:]
    if first > _CONTEXT:
        before = "…" + text[places[first - _CONTEXT][0] : start]
    if stop + _CONTEXT < len(places):
        after = text[end : places[stop + _CONTEXT - 1][1]] + "…"
    return before[-200:], text[start:end], after[:200]
