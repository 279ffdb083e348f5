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
    for why in map(model.explain, texts):
        most = MAX_LISTED // len(texts) // (1 + len(why.others))
        first, *others = (_fields(part, most) for part in (why, *why.others))
        answers.append(first | {"others": others, "html": why._repr_html_()})
    return answers


def _fields(why: Explanation, most: int) -> dict[str, Any]:
    """The weakest contributions become one, so that they still add up."""
    fields = {name: value for name, value in vars(why).items() if name not in ("text", "others")}
    if weakest := why.contributions[most:]:
        folded = f"({len(weakest):,} more skip-grams)", sum(value for _, value in weakest)
        fields["contributions"] = [*why.contributions[:most], folded]
    if len(why.highlights) > most:
        fields["highlights"] = sorted(sorted(why.highlights, key=lambda h: -abs(h.value))[:most])
    return fields
