"""The settings that validation chooses between."""

from typing import NamedTuple

from es_features.lanes import LANES
from es_features.models.tasks import Task


class Recipe(NamedTuple):
    subword_share: float  # of a row's squared length
    decay: float  # each further lemma of a gram scales its column by this
    C: float
    pseudo_weight: float = 0.0  # of an unlabeled row that a first model has labeled


def candidates(task: Task) -> list[Recipe]:
    """Eight models cost little more than one, so the fewer the outputs, the more recipes."""
    n_outputs = task.n_outputs
    C = 4.0 if n_outputs > 5 else 0.7
    if n_outputs > LANES:
        return [Recipe(0.45, 0.7, C), Recipe(0, 0.7, C)]
    recipes = [
        Recipe(0.15, 0.8, C),
        Recipe(0.5, 0.7, C),
        Recipe(0, 0.9, C),
        Recipe(0.3, 0.55, C),
        Recipe(0.15, 0.8, C / 3),
        Recipe(0.7, 0.8, C),
        Recipe(0, 1, C * 3),
        Recipe(0, 0.9, C / 3),
    ]
    count = max(3, min(LANES, 2 * LANES // n_outputs))
    # Those without subwords come together, as eight such lanes skip that block.
    return sorted(recipes[:count], key=lambda recipe: not recipe.subword_share)
