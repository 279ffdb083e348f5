"""The `stanza-context` analyzer: Stanza's whole pipeline on every sentence."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from es_features.analysis import negation, slow_work, stanza_models
from es_features.analysis.tokens import Span
from es_features.analysis.words import MAX_TOKEN_CHARS, Rules

# Pieces and batches are small to bound memory, and because Stanza's lemma cache drops lemmas
# when one call brings over 10,000 new words.
_CHARS = 20_000
_PIECE = re.compile(rf".{{1,{_CHARS}}}(?:\s|$)|.{{1,{_CHARS}}}", re.DOTALL)
_RUN = re.compile(rf"(\S{{1,{MAX_TOKEN_CHARS}}})\S*")


def lemmas(texts: Sequence[str], rules: Rules, journal: Path | None) -> list[list[str]]:
    models = stanza_models.folder()
    pieces = [_PIECE.findall("".join(part for _, _, part in _parts(text, rules))) for text in texts]
    answers = slow_work.compute(
        partial(_joined_lemmas, models, rules),
        [piece for text in pieces for piece in text],
        batch_chars=3 * _CHARS,
        name=f"context {rules.version} {stanza_models.identity(models, rules.language)}",
        journal=journal,
    )
    waiting = iter(answers)
    return [[lemma for _ in text for lemma in next(waiting).split()] for text in pieces]


def spans(text: str, rules: Rules) -> list[Span]:
    parts = list(_parts(text, rules))
    source = [(at + a, at + b) for at, raw, part in parts for a, b in rules.origins(raw, part)]
    pieces = list(_PIECE.finditer("".join(part for _, _, part in parts)))
    return [
        Span(lemma, source[piece.start() + start][0], source[piece.start() + end - 1][1])
        for piece in pieces
        for lemma, start, end in _analyze(stanza_models.folder(), rules, [piece[0]])[0]
    ]


def _parts(text: str, rules: Rules) -> Iterator[tuple[int, str, str]]:
    """The place, raw text and cleaned text of each chunk, and a space for each gap or tag."""
    cut = rules.cut([text], keep_places=True)
    cleaned = [_RUN.sub(r"\1", chunk) for chunk in rules.clean(cut.distinct)]
    end = 0
    for chunk, at in zip(cut.ids.tolist(), cut.places, strict=True):
        if at > end:
            yield end, " ", " "
        yield at, cut.distinct[chunk], cleaned[chunk]
        end = at + len(cut.distinct[chunk])


def _joined_lemmas(models: Path, rules: Rules, texts: list[str]) -> list[str]:
    return [" ".join(span.lemma for span in text) for text in _analyze(models, rules, texts)]


def _analyze(models: Path, rules: Rules, texts: list[str]) -> list[list[Span]]:
    documents = stanza_models.process(models, rules.language, texts, split_already=False)
    results = []
    for text, document in zip(texts, documents, strict=True):
        found = []
        for word in document.iter_words():
            place = word if word.start_char is not None else word.parent
            start, end = place.start_char, place.end_char
            raw = text[start:end].lower()
            if word.text == "<UNK>" or raw.endswith("n't"):
                # Stanza hides a very long token, and drops a negation that it failed to split.
                own = rules.spans("not" if raw == "n't" else raw)
                if len(word.parent.words) == 1 or place is word:
                    found += [
                        Span(w[:MAX_TOKEN_CHARS], start + a, min(start + b, end)) for w, a, b in own
                    ]
                    continue
            form, lemma = rules.tidy(word.text), rules.tidy(word.lemma)
            if not lemma or (
                rules.version > 1 and not negation.is_kept(form, lemma, rules.language)
            ):
                lemma = form
            if lemma:
                found.append(Span(lemma[:MAX_TOKEN_CHARS], start, end))
        results.append(found)
    return results
