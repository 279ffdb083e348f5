"""What a reply that is not a full success means: try again, or tell the user."""

import json
from contextlib import suppress
from typing import Any

import orjson

from es_features.errors import UserError

FULL_DISK = "the cluster's disk is full: ask its operator to free space, or run `es-features clean`"


class Transient(Exception):
    """A failure that may pass. The message says what happened."""


class Unavailable(UserError):
    """A failure that might have passed, and did not in time."""


class ScriptsForbidden(UserError):
    def __init__(self) -> None:
        super().__init__(
            'the cluster forbids the script that span_near needs: set features.matcher = "scan"'
        )


class TooLarge(UserError):
    def __init__(self) -> None:
        super().__init__(
            "the cluster, or a proxy before it, refuses even one document or search as too large "
            "(HTTP 413): ask its operator to raise the limit"
        )


class WrongReply(UserError):
    def __init__(self, index: str, what: str) -> None:
        super().__init__(
            f'index {index} returned {what}: run again, or set features.matcher = "scan"'
        )


def parse(body: bytes) -> dict[str, Any]:
    """A reply as a dictionary."""
    try:
        reply = orjson.loads(body)
    except orjson.JSONDecodeError:
        reply = None
        with suppress(ValueError):  # a document may hold half of an emoji, which orjson refuses
            whole = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
            reply = orjson.loads(whole)
    if not isinstance(reply, dict):
        raise Transient("a reply was cut short or was not JSON")
    return reply


def incomplete(search: dict[str, Any]) -> Exception | None:
    """Why one search's reply may lack hits. Servers send such replies under HTTP 200."""
    if "error" in search:
        return failure(search.get("status", 500), search["error"])
    if search.get("timed_out") is not False:
        return Transient("a search timed out")
    shards = search.get("_shards", {})
    if shards.get("successful", -1) != shards.get("total") or shards.get("failed"):
        return Transient("some shards did not answer")
    return None


def failure(status: int, error: Any) -> Exception:
    """The exception for a failed request, or for a failed item of one."""
    text, why = str(error), reason(status, error)
    # A full disk answers 429 too, but waiting does not cure it.
    if "flood-stage" in text or "index_create_block_exception" in text:
        return UserError(FULL_DISK)
    if status == 401:
        return UserError(
            "the cluster refused the credentials: check ES_API_KEY, or ES_USERNAME and ES_PASSWORD"
        )
    if status == 403:
        return UserError(f"the cluster forbids this ({why}): docs/cluster.md lists the roles")
    if status == 413:
        return TooLarge()
    if "cannot execute" in text and "scripts" in text:
        return ScriptsForbidden()
    if "index_not_found_exception" in text:
        return UserError(f"an index was deleted while in use ({why}): run again")
    if status in (408, 429) or status >= 500:
        return Transient(why)
    return UserError(f"the cluster refused a request ({why})")


def reason(status: int, error: Any) -> str:
    """The server's own words. Anything else, such as a proxy's page, might echo our headers."""
    if not isinstance(error, dict):
        return f"HTTP {status}"
    cause = (error.get("root_cause") or [error])[0]
    return " ".join(f"HTTP {status}, {cause.get('type')}: {cause.get('reason')}".split())[:300]
