"""The settings that validation chooses between."""

from typing import NamedTuple

from es_features.models.default.constants import FEW_OUTPUTS
from es_features.models.tasks import Task


class Recipe(NamedTuple):
    subword_share: float  # of a row's squared length
    decay: float  # each further lemma of a gram scales its column by this
    C: float
    keyword_share: float = 0.0  # the keywords' squared length, where the text's is 1


def candidates(task: Task, selective: bool = False) -> list[Recipe]:
    """Every output is fitted for every recipe, so the fewer the outputs, the more recipes.

    The first is for too few rows to choose by. Those without subwords come last and together,
    so that they can skip that block. A `selective` budget keeps a small share of the columns.
    Picked by their evidence, those would overfit at a high C.
    """
    if task.n_outputs > FEW_OUTPUTS:  # each has few rows of its own, and needs a higher C
        return [Recipe(0.45, 0.7, 4.0), Recipe(0, 0.7, 4.0)]
    usual = [
        Recipe(0.15, 0.8, 0.7),
        Recipe(0.4, 0.6, 0.7),  # topics, which lie in single words
        Recipe(0, 0.9, 0.7),  # long texts, in which phrases decide
    ]
    if task.n_outputs > 1:
        return usual
    return [
        *usual[:2],
        Recipe(0.7, 0.8, 0.7),  # inflected or misspelt words
        Recipe(0.15, 0.8, 0.25),  # noisy labels
        *([] if selective else [Recipe(0.1, 1, 3.5)]),  # clean labels
        Recipe(0, 1, 1.4),  # many long texts
        usual[2],
    ]
