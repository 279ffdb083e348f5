"""The training documents and their blocks, as both the commands and the estimators give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.encoder import Encoder
from es_features.analysis.hashes import token_hashes
from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Flags, Ints
from es_features.kernels.matrix import Rows, stack
from es_features.models.blocks import TrainingBlock
from es_features.models.blocks.encoder import TrainingVectors
from es_features.models.blocks.keywords import TrainingKeywords, normalized
from es_features.models.blocks.skipgrams import TrainingSkipGrams
from es_features.models.blocks.subwords import TrainingSubwords
from es_features.models.default import constants
from es_features.models.records import Documents, Fields, Keywords, Records
from es_features.models.splits import name_hashes, shuffled
from es_features.models.targets import Targets
from es_features.skipgrams.mining import mine
from es_features.skipgrams.scan import Scanner, training_rows
from es_features.skipgrams.settings import FeatureSettings
from es_features.skipgrams.vocabulary import Vocabulary


@dataclass(frozen=True)
class TrainingSet:
    """Labeled and unlabeled documents, with their raw `scores` in the columns of `vocabulary`."""

    documents: Documents
    vocabulary: Vocabulary
    scores: Rows
    max_n: int  # the default model reads no longer grams
    analysis: dict[str, Any]  # the identity of the analyzer, for the model to keep
    fields: Fields
    scratch: Path | None = None  # a folder for matrices that are too large for memory
    encoder: Encoder | None = None

    @classmethod
    def mined(
        cls, documents: Documents, wanted: FeatureSettings, analysis: dict[str, Any], fields: Fields
    ) -> Self:
        """Mine and match the documents in memory."""
        tokens, is_set = documents.tokens, "max_n" in wanted.model_fields_set
        max_n = wanted.max_n if is_set else longest_gram(tokens)
        vocabulary = mine(tokens, max_n, wanted.max_slop, wanted.min_df, wanted.drop_redundant)
        scores = training_rows(Scanner(vocabulary), tokens)
        return cls(documents, vocabulary, scores, max_n, analysis, fields)

    def extended(self, more: Documents) -> Self:
        """With more documents at the end, which were not mined."""
        parts = [*self.scores.blocks(), *Scanner(self.vocabulary).blocks(more.tokens)]
        shape = len(self.scores) + len(more), len(self.vocabulary)
        scores = stack(parts, *shape, scratch=self.scratch)
        return replace(self, documents=self.documents.joined(more), scores=scores)

    def with_names(self, descriptions: Sequence[str]) -> Self:
        """With a document at the end for each class: its name, or what describes it."""
        keywords: list[Keywords] = [{}] * len(descriptions) if self.fields.keywords else []
        return self.extended(
            Records(descriptions, keywords).analyzed(Analyzer.recorded(self.analysis))
        )

    def vectors(self, targets: Targets, pool: Ints) -> TrainingVectors | None:
        """The encoder's vectors of the fitted rows and of the `pool`, if there is an encoder."""
        if self.encoder is None or (texts := self.documents.texts) is None:
            return None
        rows = np.append(targets.rows, pool)
        vectors = self.encoder.cached([texts[row] for row in rows.tolist()])
        return TrainingVectors(self.encoder, vectors, rows, targets.weights > 0)

    @cached_property
    def skipgrams(self) -> TrainingSkipGrams:
        return TrainingSkipGrams(self.vocabulary, self.scores, self.max_n)

    @cached_property
    def blocks(self) -> list[TrainingBlock]:
        """Those that the default model fits together."""
        subwords = TrainingSubwords(self.documents.tokens, self.scratch, 8 * len(self.scores.data))
        blocks = [self.skipgrams, subwords]
        if self.fields.keywords:
            blocks.append(TrainingKeywords(self.documents.keywords))
        return blocks


def document_hashes(tokens: Tokens, keywords: Sequence[Keywords] = ()) -> Ints:
    """Two documents are copies if they have the same lemmas in order, and the same keywords.

    A document that has neither gets 0, and is no copy of another.
    """
    hashes = token_hashes(tokens)
    if not keywords:
        return hashes
    values = (
        sorted({(f, normalized(v)) for f in record for v in record[f]}) for record in keywords
    )
    return hashes ^ name_hashes([str(pairs) if pairs else None for pairs in values])


def longest_gram(tokens: Tokens) -> int:
    """The default model's `max_n`, unless the user sets one."""
    return (
        5 if len(tokens.ids) > max(constants.LARGE_CORPUS, constants.LONG_TEXT * len(tokens)) else 3
    )


def sample_unlabeled(tokens: Tokens) -> Flags:
    """Flag a sample that bounds the time and memory of unlabeled text. It follows the content."""
    order = np.argsort(shuffled(token_hashes(tokens), 0), kind="stable")[: constants.MOST_UNLABELED]
    chosen = np.zeros(len(tokens), bool)
    chosen[order[tokens.lengths[order].cumsum() <= constants.MOST_UNLABELED_TOKENS]] = True
    return chosen
