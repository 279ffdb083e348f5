"""The answers that could be far larger than their question, kept within bounds."""

from typing import Any

from starlette.exceptions import HTTPException

from es_features.models.explanations.explanation import Explanation
from es_features.models.model import SkipGramModel
from es_features.models.records import Records

MAX_VALUES = 1_000_000  # in an answer of /features
MAX_LISTED = 50_000  # contributions in an answer of /explain, and as many highlights
_BATCH = 50


def features(model: SkipGramModel, records: Records) -> list[dict[str, float]]:
    """An answer that is too large is refused, since a row that was cut short would be wrong."""
    rows: list[dict[str, float]] = []
    for start in range(0, len(records), _BATCH):
        rows += model.features(Records(records.texts[start : start + _BATCH]))
        if sum(map(len, rows)) > MAX_VALUES:
            raise HTTPException(413, f"An answer may have {MAX_VALUES:,} values. Send fewer texts.")
    return rows


def explanations(model: SkipGramModel, records: Records) -> list[dict[str, Any]]:
    answers = []
    for row in range(len(records)):
        (why,) = model.explain(records.one(row), limit=MAX_LISTED // len(records))
        others = list(map(_fields, why.others))
        answers.append(_fields(why) | {"others": others, "html": why._repr_html_()})
    return answers


def _fields(why: Explanation) -> dict[str, Any]:
    return {name: value for name, value in vars(why).items() if name not in ("text", "others")}
