"""Phrases as people write them, from the training documents that hold their lemmas."""

import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from es_features.analysis import chunks
from es_features.analysis.words import Rules, is_plain
from es_features.kernels.arrays import Ints
from es_features.models.explanations.strongest import Phrase
from es_features.store.index import LocalIndex

_CONTEXT = 8  # tokens on each side of an example
_SAMPLE_TOKENS = 200  # A sample of n documents stops early, at n times this many tokens.
# A phrase must not start or end inside a contraction, as "n't agree" and "I ca" would.
_WORD_START = re.compile("[A-Za-z]+$")
_WORD_END = re.compile("(?<=[A-Za-z])(['’]?[A-Za-z]){1,6}")

Range = tuple[int, int]
Example = tuple[str, str, str]  # the words before a phrase, the phrase, and the words after it


class Written(NamedTuple):
    """One way to write a phrase's lemmas."""

    phrase: Phrase
    text: str
    example: Example | None


def as_written(
    found: dict[Any, list[Phrase]], index: LocalIndex | None
) -> dict[Any, list[Written]]:
    """Each phrase in its commonest form, judged by a few of its documents."""
    forms = written_forms(found, index, sample=25)
    return {name: [first for first, *_ in phrases] for name, phrases in forms.items()}


def written_forms(
    found: dict[Any, list[Phrase]], index: LocalIndex | None, sample: int
) -> dict[Any, list[list[Written]]]:
    """Each phrase's forms in up to `sample` of its documents, the commonest first.

    With no index there are no texts, so a phrase's only form is its lemmas.
    """
    if index is None:
        return {name: [[_as_lemmas(p)] for p in phrases] for name, phrases in found.items()}
    tokens = index.all_tokens
    lengths = tokens.lengths

    def sampled(phrase: Phrase) -> list[int]:
        """Shortest first, since a short document makes the clearest example."""
        rows = np.random.default_rng(0).permutation(phrase.rows)[:sample]
        rows = rows[: 3 + lengths[rows].cumsum().searchsorted(_SAMPLE_TOKENS * sample)]
        return sorted(rows.tolist(), key=lengths.__getitem__)

    samples = {name: list(map(sampled, phrases)) for name, phrases in found.items()}
    rows = sorted({row for lists in samples.values() for rows in lists for row in rows})
    texts = dict(zip(rows, index.texts_at(np.array(rows, np.int64)), strict=True))
    places = dict(zip(rows, _places(list(texts.values()), index.meta["analysis"]), strict=True))

    def forms(phrase: Phrase, rows: list[int]) -> list[Written]:
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        examples, size = {}, len(phrase.lemmas)
        for row in rows:
            text, at = texts[row], places[row]
            if len(at) != lengths[row]:  # Stanza's own tokenizer cut the text in other places.
                continue
            first = _first(phrase.lemmas, tokens.document(row))
            form, bounds = _form(text, at[first : first + size].tolist(), phrase.lemmas)
            spellings[key := form.lower().replace("’", "'").replace(" ", "")][form] += 1
            if key not in examples or len(at) <= size + _CONTEXT:  # Prefer one with some context.
                examples[key] = text, bounds, at, first, first + size
        ranked = sorted(spellings, key=lambda key: -spellings[key].total())
        return [
            Written(phrase, _commonest(spellings[key]), _example(*examples[key])) for key in ranked
        ] or [_as_lemmas(phrase)]

    return {name: list(map(forms, phrases, samples[name])) for name, phrases in found.items()}


def _as_lemmas(phrase: Phrase) -> Written:
    return Written(phrase, " ".join(phrase.lemmas), None)


def _places(texts: list[str], analysis: dict[str, Any]) -> list[Ints]:
    """The start and end of each text's tokens. `Analyzer.spans` would also load a lemmatizer."""
    rules, joined = Rules(analysis["rules"], analysis["language"]), "\n".join(texts)
    raw = analysis["analyzer"] != "whitespace"
    cut = rules.cut([joined], keep_places=True) if raw else chunks.cut([joined], chunks.SPACES_ONLY)

    def inside(chunk: str) -> list[Range]:
        if not raw or (is_plain(chunk) and not rules.contractions([chunk.lower()])):
            return [(0, len(chunk))]
        return [span[1:] for span in rules.spans(chunk)]

    ranges = list(map(inside, cut.distinct))
    sizes = np.array(list(map(len, ranges)), np.int64)
    flat = np.array([bounds for chunk in ranges for bounds in chunk], np.int64).reshape(-1, 2)
    chunk_starts = np.repeat(np.array(cut.places, np.int64), sizes[cut.ids])
    numbers = np.arange(len(flat), dtype=np.int32)
    tokens = chunks.expand(cut.ids, cut.offsets, np.append(0, sizes.cumsum()), numbers)
    places = flat[tokens] + chunk_starts[:, None]
    text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
    parts = np.split(places, np.searchsorted(places[:, 0], text_starts[1:]))
    return [part - start for part, start in zip(parts, text_starts, strict=True)][:-1]


def _first(phrase: tuple[str, ...], document: list[str]) -> int:
    at = document.index(phrase[0])
    while tuple(document[at : at + len(phrase)]) != phrase:
        at = document.index(phrase[0], at + 1)
    return at


def _form(text: str, places: list[Range], lemmas: tuple[str, ...]) -> tuple[str, Range]:
    """How the text writes these tokens, and where.

    Only letters are copied from the text, since anything else may be a secret that a saved model
    must not reveal.
    """
    first = done = places[0][0]
    head = _WORD_START.search(text, max(0, done - 50), done) if text[done] in "n'’" else None
    parts = [head[0]] if head else []
    for (start, end), lemma in zip(places, lemmas, strict=True):
        word = text[start:end]
        safe = word.replace("'", "").replace("’", "").isalpha() or word.lower() == lemma
        parts.append(" " * (start > done) + (word if safe and start >= done else lemma))
        done = end
    tail = _WORD_END.match(text, done)
    parts += [tail[0]] if tail else []
    return "".join(parts), (head.start() if head else first, tail.end() if tail else done)


def _commonest(spellings: Counter[str]) -> str:
    """The commonest spelling. It starts with a capital only if it always does."""
    votes = Counter(form[0].lower() + form[1:] for form in spellings.elements())
    best = votes.most_common(1)[0][0]
    return best if best in spellings else next(f for f in spellings if f[0].lower() + f[1:] == best)


def _example(text: str, bounds: Range, places: Ints, first: int, stop: int) -> Example:
    start, end = bounds
    before, after = text[:start], text[end:]
    if first > _CONTEXT:
        before = "…" + text[places[first - _CONTEXT][0] : start]
    if stop + _CONTEXT < len(places):
        after = text[end : places[stop + _CONTEXT - 1][1]] + "…"
    return before[-200:], text[start:end], after[:200]
