"""The block of a sentence encoder: a column for each dimension of a document's vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from es_features.analysis.encoder import Encoder
from es_features.analysis.tokens import Span
from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.models.blocks.block import Block, Explainer, Scales, Terms, TrainingBlock
from es_features.models.default.recipe import Recipe
from es_features.models.records import Documents
from es_features.models.targets import Targets
from es_features.models.weights import Weights
from es_features.skipgrams.vocabulary import escape

if TYPE_CHECKING:
    from es_features.store.folder import Draft, Folder


@dataclass(eq=False, repr=False)
class EncoderBlock(Block):
    """It adds `(vector - centre) @ coef`. The centre is the mean training document's vector."""

    name = "encoder"

    encoder: Encoder
    centre: Floats
    coef: Floats  # (dimensions, outputs)

    def __len__(self) -> int:
        return len(self.centre)

    def decide(self, documents: Documents) -> Floats:
        if (vectors := documents.vectors) is None:
            if documents.texts is None:
                raise UserError(
                    "This model's encoder needs the original texts, which a cluster's index lacks. "
                    "Pass a FILE, or set source.index."
                )
            vectors = self.encoder.encode(documents.texts)
        decisions: Floats = (vectors - self.centre) @ self.coef
        return decisions

    def explainer(self, document: Documents, spans: list[Span]) -> Explainer:
        """A mean of tokens splits exactly among the words. Any other vector is a single term."""
        parts = self.encoder.token_vectors((document.texts or [""])[0]) if spans else None
        whole = self.decide(document)[0]
        if parts is None:
            return lambda direction: Terms(["(the encoder)"], np.array([whole @ direction]))
        by_part = (parts.vectors - self.centre / len(parts.vectors)) @ self.coef
        ends, is_text = np.array([span.end for span in spans]), parts.ends > parts.starts
        words = np.searchsorted(ends, parts.ends[is_text]).clip(max=len(spans) - 1)
        # The markers that the encoder adds are shared among the words that it read.
        is_read = np.arange(len(spans)) <= words.max(initial=0)
        names = [escape(span.lemma) for span in spans]

        def terms(direction: Floats) -> Terms:
            values = np.bincount(words, by_part[is_text] @ direction, len(spans)).astype(float)
            values += is_read * (whole @ direction - values.sum()) / is_read.sum()
            return Terms(names, values, values, known=is_read)

        return terms

    def write(self, draft: "Draft") -> None:
        draft.json("encoder", {"name": self.encoder.name, "revision": self.encoder.revision})
        draft.append("encoder.centre", self.centre, np.float32)
        draft.append("encoder.coef", self.coef, np.float32)

    @classmethod
    def read(cls, folder: "Folder", n_outputs: int) -> Self:
        centre, coef = (np.array(folder.array(f"encoder.{n}", "f")) for n in ("centre", "coef"))
        if len(coef) != len(centre) * n_outputs:
            raise folder.damaged("encoder.coef.float32")
        return cls(Encoder(**folder.json("encoder")), centre, coef.reshape(-1, n_outputs))


class TrainingVectors(TrainingBlock):
    """The vectors of some of the training rows, centred and brought to a mean length of 1."""

    def __init__(self, encoder: Encoder, vectors: Floats, rows: Ints, labeled: Flags) -> None:
        """`vectors` are those of these `rows`. `labeled` has a flag for every training row."""
        self._encoder, self._centre = encoder, vectors.mean(axis=0)
        self._vectors = vectors - self._centre
        self._length = float(np.sqrt(np.square(self._vectors).sum(axis=1).mean())) or 1.0
        self._vectors /= self._length
        self._places, self._labeled = np.full(len(labeled), len(rows)), labeled
        self._places[rows] = np.arange(len(rows))

    def of(self, rows: Ints) -> Floats:
        vectors: Floats = self._vectors[self._places[rows]]
        return vectors

    @cached_property
    def rows(self) -> View:
        """Only the labeled rows have values here, since the solver fits no others."""
        size, known = self._vectors.shape[1], self._labeled & (self._places < len(self._vectors))
        indices = np.tile(np.arange(size, dtype=np.int32), known.sum())
        indptr = np.append(0, known.cumsum() * size)
        return View.of(Rows(self.of(np.flatnonzero(known)).ravel(), indices, indptr, size))

    def share(self, recipe: Recipe) -> float:
        return 1.0

    def scales(self, targets: Targets, exponent: float) -> Scales:
        ones = np.ones(self.rows.n_columns, np.float32)
        return Scales(ones, ones * len(targets.rows))

    def added_squares(self, squares: Floats) -> Floats:
        return np.ones(len(self._places), np.float32)

    def fitted(self, weights: Weights) -> EncoderBlock:
        return self.block(weights.dense())

    def block(self, coef: Floats) -> EncoderBlock:
        return EncoderBlock(self._encoder, self._centre, (coef / self._length).astype(np.float32))
