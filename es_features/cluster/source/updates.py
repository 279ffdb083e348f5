"""The bulk item that gives one document its answer and changes nothing else in it."""

from math import isclose
from typing import Any, NamedTuple

import orjson

from es_features.cluster.source import decimals
from es_features.cluster.source.destination import Destination
from es_features.cluster.source.scroll import Hit
from es_features.cluster.source.target import Target


class Obstacle(NamedTuple):
    """Why a document is left alone."""

    kind: str  # It is shared by many documents, and completes "They are left alone, as".
    detail: str


def obstacle(hit: Hit, target: Target, index: Destination) -> Obstacle | None:
    """What keeps a document from being labelled without harm, if anything does."""
    if target.stored(hit["_source"]) is None:
        return Obstacle("they have a field there that es-features did not write", target.name)
    if index.against_rewriting and (field := _changed_field(hit, index)) is not None:
        return Obstacle(
            "an update would change how a number is written, and they cannot be written back "
            f"whole because {index.against_rewriting}",
            f"field {field}",
        )
    return None


def item(hit: Hit, answer: dict[str, Any], target: Target, index: Destination) -> bytes | None:
    """The write for a document that has no `obstacle`, or None if it has this answer already.

    It applies only to the revision that was read, so it is safe to repeat and creates nothing.
    """
    # An answer that searches cannot find, as after a reindex with `dynamic: false`, is written too.
    if "matched_queries" in hit and _same(target.stored(hit["_source"]), answer):
        return None
    action = {
        "_index": hit["_index"],
        "_id": hit["_id"],
        "if_seq_no": hit["_seq_no"],
        "if_primary_term": hit["_primary_term"],
    }
    if "_routing" in hit:
        action["routing"] = hit["_routing"]
    if _changed_field(hit, index) is None:
        change = {"doc": target.placed(answer, {}), "detect_noop": False}
        return b'{"update":%b}\n%b\n' % (orjson.dumps(action), orjson.dumps(change))
    # A server respells the numbers of a `_source` from which it hides fields. As this one has a
    # spelling of its own, nothing is hidden, and the document can be written back whole.
    whole = decimals.dumps(target.placed(answer, hit["spelled"])).encode()
    return b'{"index":%b}\n%b\n' % (orjson.dumps(action | {"pipeline": "_none"}), whole)


def _changed_field(hit: Hit, index: Destination) -> str | None:
    return decimals.changed_by_update(hit["spelled"], index.mapped) if "spelled" in hit else None


def _same(old: Any, new: Any) -> bool:
    """Numbers need only be close, as a sum's last digit can depend on the rest of its batch."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_same(old.get(key), value) for key, value in new.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, int | float) and isinstance(new, float):
        return isclose(old, new, rel_tol=1e-5, abs_tol=1e-5)
    return bool(old == new)
