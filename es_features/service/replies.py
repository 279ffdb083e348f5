"""The answers that could be far larger than their question, kept within bounds."""

from typing import Any

from starlette.exceptions import HTTPException

from es_features.models.explanations.explanation import Explanation
from es_features.models.model import SkipGramModel

MAX_VALUES = 1_000_000  # in an answer of /features
MAX_LISTED = 50_000  # contributions in an answer of /explain, and as many highlights
_BATCH = 50


def features(model: SkipGramModel, texts: list[str]) -> list[dict[str, float]]:
    """A part of a row would be a wrong row, so too much is refused."""
    rows: list[dict[str, float]] = []
    for start in range(0, len(texts), _BATCH):
        rows += model.features(texts[start : start + _BATCH])
        if sum(map(len, rows)) > MAX_VALUES:
            raise HTTPException(413, f"An answer may have {MAX_VALUES:,} values. Send fewer texts.")
    return rows


def explanations(model: SkipGramModel, texts: list[str]) -> list[dict[str, Any]]:
    answers = []
    for text in texts:
        why = model.explain(text, limit=MAX_LISTED // len(texts))
        others = list(map(_fields, why.others))
        answers.append(_fields(why) | {"others": others, "html": why._repr_html_()})
    return answers


def _fields(why: Explanation) -> dict[str, Any]:
    return {name: value for name, value in vars(why).items() if name not in ("text", "others")}
