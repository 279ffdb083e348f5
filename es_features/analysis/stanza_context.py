"""The `stanza-context` analyzer: Stanza's whole pipeline on every sentence."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from es_features.analysis import chunks, slow_work, stanza_models, words
from es_features.analysis.tokens import Span

# Pieces and batches are small to bound memory, and because Stanza's lemma cache drops lemmas
# when one call brings over 10,000 new words.
_CHARS = 20_000
_PIECE = re.compile(rf".{{1,{_CHARS}}}(?:\s|$)|.{{1,{_CHARS}}}", re.DOTALL)


def lemmas(texts: Sequence[str], language: str, journal: Path | None) -> list[list[str]]:
    models = stanza_models.folder()
    pieces = [_PIECE.findall("".join(part for _, _, part in _parts(text))) for text in texts]
    answers = slow_work.compute(
        partial(_joined_lemmas, models, language),
        [piece for text in pieces for piece in text],
        batch_chars=3 * _CHARS,
        name=f"context {words.RULES_VERSION} {stanza_models.identity(models, language)}",
        journal=journal,
    )
    waiting = iter(answers)
    return [[lemma for _ in text for lemma in next(waiting).split()] for text in pieces]


def spans(text: str, language: str) -> list[Span]:
    parts = list(_parts(text))
    source = [(at + a, at + b) for at, raw, part in parts for a, b in words.origins(raw, part)]
    pieces = list(_PIECE.finditer("".join(part for _, _, part in parts)))
    return [
        Span(lemma, source[piece.start() + start][0], source[piece.start() + end - 1][1])
        for piece in pieces
        for lemma, start, end in _analyze(stanza_models.folder(), language, [piece[0]])[0]
    ]


def _parts(text: str) -> Iterator[tuple[int, str, str]]:
    """The place, raw text and cleaned text of each chunk, and a space for each gap or tag."""
    cut = chunks.cut([text], chunks.PUNCTUATION)
    cleaned = [words.clean(chunk) for chunk in cut.distinct]
    words.check_lengths(" ".join(cleaned).split())
    end = 0
    for chunk, at in zip(cut.ids.tolist(), cut.places(text), strict=True):
        if at > end:
            yield end, " ", " "
        yield at, cut.distinct[chunk], cleaned[chunk]
        end = at + len(cut.distinct[chunk])


def _joined_lemmas(models: Path, language: str, texts: list[str]) -> list[str]:
    return [" ".join(span.lemma for span in text) for text in _analyze(models, language, texts)]


def _analyze(models: Path, language: str, texts: list[str]) -> list[list[Span]]:
    documents = stanza_models.process(models, language, texts, split_already=False)
    results = []
    for text, document in zip(texts, documents, strict=True):
        found = []
        for word in document.iter_words():
            place = word if word.start_char is not None else word.parent
            start, end = place.start_char, place.end_char
            raw = text[start:end].lower()
            if word.text == "<UNK>" or raw.endswith("n't"):
                # Stanza hides a very long token, and drops a negation that it failed to split.
                own = words.word_spans("not" if raw == "n't" else raw, language)
                if len(word.parent.words) == 1 or place is word:
                    found += [Span(lemma, start + a, min(start + b, end)) for lemma, a, b in own]
                    continue
            if lemma := words.tidy(word.lemma, words.tidy(word.text, "")):
                found.append(Span(lemma[: words.MAX_TOKEN_CHARS], start, end))
        results.append(found)
    return results
