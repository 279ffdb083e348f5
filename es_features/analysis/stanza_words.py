"""The `stanza` analyzer's lemmatizer: Stanza's tagger and lemmatizer on each word alone."""

from functools import partial
from pathlib import Path

from es_features.analysis import slow_work, stanza_models


def lemmas(words: list[str], language: str, journal: Path | None) -> dict[str, str]:
    models = stanza_models.folder()
    by_length = sorted(words, key=len)  # so that a batch needs little padding
    answers = slow_work.compute(
        partial(_lemmas, models, language),
        by_length,
        batch_chars=16_000,  # far under the 10,000 words past which Stanza's cache drops lemmas
        name=f"words {stanza_models.identity(models, language)}",
        journal=journal,
    )
    return dict(zip(by_length, answers, strict=True))


def _lemmas(models: Path, language: str, words: list[str]) -> list[str]:
    document = stanza_models.process(models, language, [[w] for w in words], split_already=True)
    return [sentence.words[0].lemma or "" for sentence in document.sentences]
