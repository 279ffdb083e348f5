"""The best guesses that the labels allow: the text model's, blended with an encoder's.

Everything here exists once for all labels and once for each fold, so that no held-out label
reaches a guess that it is judged by.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.blocks.encoder import TrainingVectors
from es_features.models.default import constants
from es_features.models.default.trainer import decide_all
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.default.vector_models import VectorModel, fit_margins, fit_means
from es_features.models.targets import Targets


@dataclass(frozen=True)
class Teacher:
    """In each list, the model of all labels comes first, and then one for each fold."""

    text: Choice
    held_out: HeldOut
    vectors: TrainingVectors | None = None
    models: tuple[VectorModel, ...] = ()
    share: float = 0.0  # the encoder's, of the blend

    @classmethod
    def of(cls, text: Choice, held_out: HeldOut, vectors: TrainingVectors | None) -> Self:
        teacher = cls(text, held_out, vectors)
        if vectors is None:
            return teacher
        targets = teacher.targets
        if not held_out.task.has_means:
            return teacher.blended(tuple(fit_margins(vectors, targets)))
        means = tuple(fit_means(vectors, known) for known in targets)
        if len(targets[0].rows) < constants.ROWS_FOR_MARGINS:
            return teacher.blended(means)
        pairs = list(zip(means, fit_margins(vectors, targets), strict=True))
        return teacher.blended(*(tuple(a.mixed(b, s) for a, b in pairs) for s in (0.5, 0, 1)))

    @property
    def targets(self) -> list[Targets]:
        return [self.held_out.targets, *self.held_out.fold_targets]

    @property
    def raw(self) -> Floats:
        """The blend's raw decisions on the held-out rows."""
        if not self.share or self.vectors is None:
            return self.text.raw
        pairs = zip(self.models[1:], self.held_out.folds, strict=True)
        found = [model.decide(self.vectors.of(fold.scored)) for model, fold in pairs]
        return self._blend(self.text.raw, np.concatenate([self.text.raw[:0], *found]))

    def blended(self, *choices: tuple[VectorModel, ...]) -> Self:
        """With those of these vector models, and the share for them, that validate best."""
        best = replace(self, models=choices[0], share=constants.ENCODER_SHARES[0])
        if not self.held_out.can_judge:
            return best
        best = min((replace(best, models=models) for models in choices), key=Teacher.loss)
        return min((replace(best, share=s) for s in constants.ENCODER_SHARES), key=Teacher.loss)

    def loss(self) -> float:
        return self.held_out.loss(self.raw)

    def text_guesses(self, rows: Ints) -> list[Floats]:
        """The text models' raw decisions. The folds' mean stands in for the model of all labels."""
        final, trainers, recipe, *_ = self.text
        fitted = trainers or [final]
        found = [raw[0] for raw in decide_all(fitted, [recipe], [rows] * len(fitted))]
        return [np.mean(found, axis=0), *found[: len(trainers)]]

    def guesses(self, rows: Ints, text_guesses: list[Floats] | None = None) -> list[Floats]:
        """The blend's raw decisions on these rows."""
        found = text_guesses or self.text_guesses(rows)
        if not self.share or self.vectors is None:
            return found
        vectors, pairs = self.vectors.of(rows), zip(found, self.models, strict=True)
        return [self._blend(raw, model.decide(vectors)) for raw, model in pairs]

    def taught(self, pool: Ints, text_guesses: list[Floats]) -> list[Targets]:
        """The targets, with a pseudo-label and a weight for each row of the `pool`."""
        pairs = zip(self.targets, self.guesses(pool, text_guesses), strict=True)
        return [targets.with_guesses(pool, raw) for targets, raw in pairs]

    def refined(self, pool: Ints, text_guesses: list[Floats]) -> Self:
        """Move each class's mean towards the unlabeled texts that the blend gives it."""
        best, vectors, targets = self, self.vectors, self.held_out.targets
        is_needed = len(targets.rows) - targets.n_names < constants.ROWS_WITHOUT_ROUNDS
        if vectors is not None and targets.task.has_means and is_needed:
            for _ in range(constants.ROUNDS):
                taught = best.taught(pool, text_guesses)
                best = best.blended(tuple(fit_means(vectors, known) for known in taught))
        return best

    def _blend(self, text: Floats, encoder: Floats) -> Floats:
        return (1 - self.share) * text + self.share * encoder
