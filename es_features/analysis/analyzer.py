"""The analyzers: each turns texts into lemmas, and can say where each lemma came from."""

import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

import numpy as np

from es_features.analysis import chunks, dictionary, negation
from es_features.analysis.inputs import check_collection, not_a_text
from es_features.analysis.settings import RULES_VERSION, AnalysisSettings
from es_features.analysis.tokens import Numbering, Span, Tokens
from es_features.analysis.words import END, MAX_TOKEN_CHARS, Rules, is_plain
from es_features.errors import UserError

_BATCH_CHARS = 2**25
_CACHE_CHUNKS = 500_000
_LONGEST_WORD = 50  # Longer tokens are not real words, and would slow lemmatizers down.


class Analyzer:
    """Turns texts into tokens. Models and dictionaries load on first use.

    Stanza's answers are kept in the `journal` file, if there is one, so that a long run resumes.
    """

    def __init__(self, settings: AnalysisSettings, journal: Path | None = None) -> None:
        self.settings = settings
        self._journal = journal
        self._raw = settings.analyzer != "whitespace"
        self._rules = Rules(settings.rules, settings.language)
        self._cache: dict[str, str] = {}

    @classmethod
    def recorded(cls, identity: dict[str, Any]) -> Self:
        """The analyzer that an index or a model was made with, or an error if it is unavailable."""
        if identity["rules"] > RULES_VERSION:
            raise UserError(
                f"This was made with token rules {identity['rules']}, and this release knows up "
                f"to {RULES_VERSION}. Upgrade es-features."
            )
        analyzer = cls(AnalysisSettings.recorded(identity))
        then, now = identity["lemmatizer"], analyzer._installed_lemmatizer()
        if then != now:
            remedy = (
                "Install the release of simplemma that it was made with"
                if identity["analyzer"] == "lookup"
                else "Point STANZA_RESOURCES_DIR at the models that it was made with"
            )
            raise UserError(
                f"This was made with the lemmas of {then}, and {now} would give others. "
                f"{remedy}, or make it again with `es-features run`."
            )
        return analyzer

    def __reduce__(self) -> tuple[Any, tuple[dict[str, Any]]]:
        return Analyzer.recorded, (self.identity(),)

    def identity(self) -> dict[str, Any]:
        """The settings and versions that determine the lemmas. Indexes and models store this."""
        lemmatizer = self.settings.lemmatizer or self._installed_lemmatizer()
        return {
            **self.settings.model_dump(),
            "rules": self.settings.rules,
            "lemmatizer": lemmatizer,
        }

    def _installed_lemmatizer(self) -> str:
        if not self._raw:
            return "none"
        if self.settings.analyzer == "lookup":
            return dictionary.identity(self._rules)
        from es_features.analysis import stanza_models

        return stanza_models.identity(stanza_models.folder(), self.settings.language)

    def analyze(self, texts: Iterable[str]) -> Tokens:
        parts = list(self.batches(texts))
        return parts[0] if len(parts) == 1 else Numbering().join(parts)

    def batches(self, texts: Iterable[str]) -> Iterator[Tokens]:
        """The tokens of consecutive runs of texts, each with lemma ids of its own."""
        check_collection(texts)
        batch, size = [], 0
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise not_a_text(number, text)
            batch.append(text)
            size += len(text) + 1
            if size > _BATCH_CHARS:
                yield self._analyze(batch)
                batch, size = [], 0
        yield self._analyze(batch)

    def spans(self, text: str) -> list[Span]:
        """Each token of a text, with its place there."""
        if self.settings.analyzer == "stanza-context":
            from es_features.analysis import stanza_context

            return stanza_context.spans(text, self._rules)
        cut = self._cut([text], keep_places=True)
        lemmas = [found.split() for found in self._lemmas(cut.distinct)]
        places = [self._places(chunk) for chunk in cut.distinct]
        return [
            Span(lemma, at + start, at + end)
            for chunk, at in zip(cut.ids.tolist(), cut.places, strict=True)
            for lemma, (start, end) in zip(lemmas[chunk], places[chunk], strict=True)
        ]

    def _analyze(self, texts: list[str]) -> Tokens:
        if self.settings.analyzer == "stanza-context":
            from es_features.analysis import stanza_context

            return Tokens.from_lists(stanza_context.lemmas(texts, self._rules, self._journal))
        cut = self._cut(texts)
        lemmas = self._lemmas(cut.distinct)
        flat = " ".join(lemmas).split()
        numbering = Numbering()
        bounds = np.cumsum([0, *[found.count(" ") + bool(found) for found in lemmas]])
        ids = chunks.expand(cut.ids, cut.offsets, bounds, numbering.ids(flat))
        return Tokens(ids, cut.offsets, numbering.lemmas)

    def _cut(self, texts: list[str], keep_places: bool = False) -> chunks.Chunks:
        if self._raw:
            return self._rules.cut(texts, keep_places=keep_places)
        return chunks.cut(texts, chunks.SPACES_ONLY)

    def _places(self, chunk: str) -> list[tuple[int, int]]:
        if self._raw:
            return [span[1:] for span in self._rules.spans(chunk)]
        return [match.span() for match in re.finditer(r"\S+", chunk)]

    def _lemmas(self, distinct: list[str]) -> list[str]:
        """Each chunk's lemmas, joined by spaces. Lists would slow the garbage collector down."""
        if not self._raw:
            return [" ".join([w[:MAX_TOKEN_CHARS] for w in chunk.split()]) for chunk in distinct]
        if len(self._cache) > _CACHE_CHUNKS:
            self._cache = {}
        cache = self._cache  # another thread may replace the attribute
        if new := list(filterfalse(cache.__contains__, distinct)):
            plain, rest = list(filter(is_plain, new)), list(filterfalse(is_plain, new))
            singles, words = self._rules.cased(plain), self._rules.words(rest)
            changes = self._changes([w for w in dict.fromkeys(singles + words) if w != END])
            cache.update(zip(plain, map(changes.get, singles, singles), strict=True))
            lemmas = " ".join(map(changes.get, words, words)).split(END)[:-1]
            cache.update(zip(rest, map(str.strip, lemmas), strict=True))
        return list(map(cache.__getitem__, distinct))

    def _changes(self, words: list[str]) -> dict[str, str]:
        """The lemmas, joined by spaces, of each word that is not its own lemma."""
        rules = self._rules
        contractions = rules.contractions(words)
        if contractions:
            parts = [part for parts in contractions.values() for part in parts]
            words = list(dict.fromkeys([w for w in words if w not in contractions] + parts))
        changes = dict(zip(words, rules.lower_all(words), strict=True)) if rules.keeps_case else {}
        asked = [word for word in words if word.isalpha() and len(word) <= _LONGEST_WORD]
        for word, answer in self._lemmatize(asked).items():
            if answer != word and (lemma := rules.tidy(answer)):
                lower = changes.get(word, word)
                if rules.version == 1 or negation.is_kept(lower, lemma, rules.language):
                    changes[word] = lemma
        for word in [word for word in words if len(word) >= MAX_TOKEN_CHARS]:
            changes[word] = changes.get(word, word)[:MAX_TOKEN_CHARS]
        return changes | {
            word: " ".join(map(changes.get, parts, parts)) for word, parts in contractions.items()
        }

    def _lemmatize(self, words: list[str]) -> dict[str, str]:
        if self.settings.analyzer == "lookup":
            return dictionary.lemmas(words, self._rules)
        from es_features.analysis import stanza_words

        return stanza_words.lemmas(words, self.settings.language, self._journal)
