"""What the page shows of a round, as plain JSON values."""

import re
from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.default.audit import FEWEST_ROWS, rank_labels
from es_features.models.default.constants import TOO_FEW_TO_JUDGE
from es_features.models.records import parse_keywords
from es_features.models.tasks import Task
from es_features.pipeline.pool import Round

_KEYS = 9  # the digits that choose a label
_MOST_DOUBTS = 50
_SHOWN_CHARS = 50_000  # A browser takes too long to lay out more.

Document = dict[str, Any]


def key_of(row: int, content_hash: Any) -> str:
    """Names a document to the page. It fits no other document, even in another index."""
    return f"{row}-{content_hash}"


def natural(name: str) -> list[Any]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def queued(now: Round, rows: Ints) -> list[Document]:
    if not now.model or not len(rows):
        return _documents(now, rows)
    return _answered(now, rows, now.model.task, now.model.decide(rows))


def doubts(now: Round, reviewed: set[str]) -> list[Document]:
    """The labels that a model of the other labels disagrees with, the least likely first."""
    if not now.model or now.labeled.sum() < FEWEST_ROWS:
        return []
    rows, decisions, task = rank_labels(now.pool.training, now.model.targets, {})
    is_wrong = task.severity(now.model.targets.values[rows], decisions) > 0
    is_open = ~now.rows["id"][rows].is_in(reviewed).to_numpy()
    shown = np.flatnonzero(is_wrong & is_open)[:_MOST_DOUBTS]
    return _answered(now, rows[shown], task, decisions[shown]) if len(shown) else []


def progress(now: Round) -> dict[str, Any]:
    return {
        "task": now.kind.name,
        "needed": TOO_FEW_TO_JUDGE,
        "documents": now.pool.collection.rows.height,
        "labeled": int(now.labeled.sum()),
        "random": int((now.labeled & ~now.rows["picked"].to_numpy()).sum()),
        "estimate": now.model.estimate(now.labels) if now.model else None,
    }


def suggestion(document: Document | None) -> dict[str, str | None]:
    """The cells of the labels file that record what the model said."""
    if not document or document["suggested"] is None:
        return {}

    def cell(value: Any) -> str | None:
        values = value if isinstance(value, list) else [value] * (value is not None)
        return ",".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in values) or None

    return {name: cell(document[name]) for name in ("suggested", "probability")}


def _documents(now: Round, rows: Ints) -> list[Document]:
    pool, table = now.pool, now.rows[rows]
    keywords = parse_keywords(table)
    return [
        {
            "key": key_of(table["row"][place], pool.hashes[row]),
            "id": table["id"][place],
            "text": pool.texts[row][:_SHOWN_CHARS],
            "cut": len(pool.texts[row]) > _SHOWN_CHARS,
            "keywords": keywords[place] if keywords else {},
            "label": now.labels[row],
            "suggested": None,
            "likely": [],
        }
        for place, row in enumerate(rows.tolist())
    ]


def _answered(now: Round, rows: Ints, task: Task, decisions: Floats) -> list[Document]:
    documents = _documents(now, rows)
    for document, *verdict in zip(documents, *task.verdicts(decisions), strict=True):
        document["suggested"], document["probability"] = verdict
    if task.classes:
        for document, *best in zip(documents, *task.top(decisions, _KEYS, None), strict=True):
            document["likely"] = list(zip(*best, strict=True))
    return documents
