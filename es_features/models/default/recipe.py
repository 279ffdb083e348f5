"""The settings that validation chooses between."""

from typing import NamedTuple

from es_features.kernels.lanes import LANES
from es_features.models.default.constants import FEW_OUTPUTS
from es_features.models.tasks import Task


class Recipe(NamedTuple):
    subword_share: float  # of a row's squared length
    decay: float  # each further lemma of a gram scales its column by this
    C: float
    keyword_share: float = 0.0  # the keywords' squared length, where the text's is 1


def candidates(task: Task, selective: bool = False) -> list[Recipe]:
    """Eight models cost little more than one, so the fewer the outputs, the more recipes.

    A `selective` budget keeps a small share of the columns. Picked by their evidence, those would
    overfit at a high C.
    """
    C = 4.0 if task.n_outputs > FEW_OUTPUTS else 0.7
    if task.n_outputs > LANES:
        return [Recipe(0.45, 0.7, C), Recipe(0, 0.7, C)]
    recipes = [
        Recipe(0.15, 0.8, C),
        Recipe(0.5, 0.7, C),  # inflected or misspelt words
        Recipe(0, 0.9, C),  # long texts, in which phrases decide
        Recipe(0.3, 0.55, C),  # topics, which lie in single words
        Recipe(0.15, 0.8, C / 3),  # noisy labels
        Recipe(0.7, 0.8, C),
        Recipe(0, 1, C * 2),
        Recipe(0, 0.9, C / 3) if selective else Recipe(0.1, 1, C * 5),  # the second: clean labels
    ]
    count = max(3, min(LANES, 2 * LANES // task.n_outputs))
    # Those without subwords come together, as eight such lanes skip that block.
    return sorted(recipes[:count], key=lambda recipe: not recipe.subword_share)
