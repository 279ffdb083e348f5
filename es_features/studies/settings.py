"""The `[study]` section of a job. The defaults are the protocol of Li et al. (2016)."""

from typing import Literal, get_args

from pydantic import Field

from es_features.models.settings import Baseline
from es_features.settings import Section

PaperModelName = Literal["l2-svm", "l2-lr", "l1-svm", "l1-lr", "l1l2-lr"]


class StudySettings(Section):
    models: list[PaperModelName | Literal["l1l2-svm", "paragraph-vectors"] | Baseline] = Field(
        list(get_args(PaperModelName)), min_length=1
    )
    tune: bool = False  # cross-validate C on unigrams, in place of the paper's values
    repeats: int = Field(5, ge=1, le=100)  # of the random split, when there is no test file
