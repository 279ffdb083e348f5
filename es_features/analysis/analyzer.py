"""The analyzers: each turns texts into lemmas, and can say where each lemma came from."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from es_features.analysis import chunks, words
from es_features.analysis.settings import AnalysisSettings
from es_features.analysis.tokens import Numbering, Span, Tokens
from es_features.errors import UserError

_BATCH_CHARS = 2**25
_CACHE_CHUNKS = 500_000
_LONGEST_WORD = 50  # anything longer is no word, and slows lemmatizers down

Lemmatize = Callable[[list[str]], list[str]]


class Analyzer:
    """Texts to tokens. Models and dictionaries load on first use.

    Stanza's answers are kept in the `journal` file, if there is one, so that a long run resumes.
    """

    def __init__(self, settings: AnalysisSettings, journal: Path | None = None) -> None:
        self.settings = settings
        self._journal = journal
        self._raw = settings.analyzer != "whitespace"
        self._kinds = chunks.PUNCTUATION if self._raw else chunks.SPACES_ONLY
        self._cache: dict[str, str] = {}

    @classmethod
    def recorded(cls, identity: dict[str, Any]) -> Self:
        """The analyzer that an index or a model was made with."""
        analyzer = cls(
            AnalysisSettings.checked(analyzer=identity["analyzer"], language=identity["language"])
        )
        if (now := analyzer.identity()) != identity:
            warnings.warn(
                f"This was made with {identity['lemmatizer']} and token rules {identity['rules']}, "
                f"not {now['lemmatizer']} and {now['rules']}: some words will get other lemmas.",
                stacklevel=2,
            )
        return analyzer

    def __reduce__(self) -> tuple[type["Analyzer"], tuple[AnalysisSettings]]:
        return Analyzer, (self.settings,)

    def identity(self) -> dict[str, Any]:
        """All that decides the lemmas, to be stored beside whatever is made from them."""
        lemmatizer = "none"
        if self.settings.analyzer == "lookup":
            lemmatizer = f"simplemma {version('simplemma')}"
        elif self._raw:
            from es_features.analysis import stanza_models

            lemmatizer = stanza_models.identity(stanza_models.folder(), self.settings.language)
        return {
            **self.settings.model_dump(),
            "rules": words.RULES_VERSION,
            "lemmatizer": lemmatizer,
        }

    def analyze(self, texts: Iterable[str]) -> Tokens:
        parts = list(self.batches(texts))
        return parts[0] if len(parts) == 1 else Numbering().join(parts)

    def batches(self, texts: Iterable[str]) -> Iterator[Tokens]:
        """The tokens of consecutive runs of texts, each with lemma ids of its own."""
        if isinstance(texts, str | bytes):
            raise UserError("Expected a list of texts, and got a single string. Wrap it in [ ].")
        if getattr(texts, "ndim", 1) != 1 or hasattr(texts, "columns"):
            raise UserError("Expected a list of texts, and got a table. Pass its text column.")
        batch, size = [], 0
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise UserError(
                    f"Document {number} is {text!r:.40}, not a string. Give a missing text as ''."
                )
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

            return stanza_context.spans(text, self.settings.language)
        cut = chunks.cut([text], self._kinds)
        lemmas = self._lemmas(cut.distinct)
        places = [self._places(chunk) for chunk in cut.distinct]
        return [
            Span(lemma, at + start, at + end)
            for chunk, at in zip(cut.ids.tolist(), cut.places(text), strict=True)
            for lemma, (start, end) in zip(lemmas[chunk].split(), places[chunk], strict=True)
        ]

    def _analyze(self, texts: Sequence[str]) -> Tokens:
        if self.settings.analyzer == "stanza-context":
            from es_features.analysis import stanza_context

            language = self.settings.language
            return Tokens.from_lists(stanza_context.lemmas(texts, language, self._journal))
        cut = chunks.cut(texts, self._kinds)
        lemmas = self._lemmas(cut.distinct)
        flat = " ".join(lemmas).split()
        numbering = Numbering()
        bounds = np.cumsum([0, *[found.count(" ") + bool(found) for found in lemmas]])
        ids = chunks.expand(cut.ids, cut.offsets, bounds, numbering.ids(flat))
        return Tokens(ids, cut.offsets, numbering.lemmas)

    def _places(self, chunk: str) -> list[tuple[int, int]]:
        if self._raw:
            return [span[1:] for span in words.word_spans(chunk, self.settings.language)]
        return [match.span() for match in re.finditer(r"\S+", chunk)]

    def _lemmas(self, distinct: list[str]) -> list[str]:
        """The lemmas of each chunk, joined by spaces: lists would keep the collector busy."""
        if len(self._cache) > _CACHE_CHUNKS:
            self._cache = {}
        cache = self._cache  # another thread may replace the attribute
        if new := [chunk for chunk in distinct if chunk not in cache]:
            language = self.settings.language
            split = [words.words(chunk, language) for chunk in new] if self._raw else new
            forms = list(dict.fromkeys(" ".join(split).split()))
            words.check_lengths(forms)
            lemma_of = dict(zip(forms, forms, strict=True))
            if self._raw:
                forms = [form for form in forms if form.isalpha() and len(form) <= _LONGEST_WORD]
                lemmas = map(words.tidy, self._lemmatize(forms), forms)
                lemma_of.update(zip(forms, lemmas, strict=True))
            for chunk, found in zip(new, split, strict=True):
                cache[chunk] = lemma_of.get(found) or " ".join([lemma_of[w] for w in found.split()])
        return list(map(cache.__getitem__, distinct))

    @cached_property
    def _lemmatize(self) -> Lemmatize:
        language = self.settings.language
        if self.settings.analyzer == "stanza":
            from es_features.analysis import stanza_words

            return lambda forms: stanza_words.lemmatize(forms, language, self._journal)
        return _dictionary(language)


def _dictionary(language: str) -> Lemmatize:
    from simplemma.strategies import DictionaryLookupStrategy, TrieDictionaryFactory
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    if language in ("zh", "ja", "ko", "th", "vi", "none"):
        return list
    if language not in SUPPORTED_LANGUAGES:
        raise UserError(
            f"The lookup analyzer has no dictionary for analysis.language={language!r}. Use "
            f"'none' to keep words as they are, or one of: {' '.join(sorted(SUPPORTED_LANGUAGES))}."
        )
    # A trie is built once and cached on disk. Unpacking a dictionary takes up to seconds each time.
    strategy = DictionaryLookupStrategy(TrieDictionaryFactory())
    return lambda forms: [strategy.get_lemma(form, language) or form for form in forms]
