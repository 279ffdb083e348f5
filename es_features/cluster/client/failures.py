"""Reading replies, and deciding whether a failure is retried or shown to the user."""

import json
import re
from contextlib import suppress
from math import isfinite
from typing import Any

import orjson

from es_features.errors import UserError

FULL_DISK = "the cluster's disk is full: ask its operator to free space, or run `es-features clean`"
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\]+|\\.)*+")|/\*.*?\*/|//[^\r\n]*', re.DOTALL)


class Transient(Exception):
    """A failure that may pass. The message says what happened."""


class Unavailable(UserError):
    """A transient failure that lasted longer than we retry for."""


class Forbidden(UserError):
    """The user's role lacks a privilege. `page` lists the role that the command needs."""

    def __init__(self, why: str, page: str = "docs/cluster.md") -> None:
        super().__init__(f"the cluster forbids this ({why}): see the least roles in {page}")
        self.why = why


class Refused(UserError):
    """The cluster found the request itself wrong."""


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
        # A document may hold half of an emoji or a number like 1e400, both of which orjson refuses.
        with suppress(ValueError):
            lenient = parse_leniently(body, parse_float=_finite, parse_int=_finite)
            reply = orjson.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    if not isinstance(reply, dict):
        raise Transient("a reply was cut short or was not JSON")
    return reply


def parse_leniently(body: bytes, **hooks: Any) -> Any:
    """`json.loads`, which also allows the comments that servers keep in a document's `_source`."""
    try:
        return json.loads(body, **hooks)
    except json.JSONDecodeError:
        return json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or b" ", body), **hooks)


def _finite(number: str) -> Any:
    return json.loads(number) if isfinite(float(number)) else number


def incomplete(search: dict[str, Any]) -> Exception | None:
    """The reason why a search's reply may lack hits, if any. Such replies come with HTTP 200."""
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
    if status == 403 and "cluster_block_exception" not in text:
        return Forbidden(why)
    if status == 413:
        return TooLarge()
    if "cannot execute" in text and "scripts" in text:
        return ScriptsForbidden()
    if "index_not_found_exception" in text:
        return UserError(f"an index was deleted while in use ({why}): run again")
    if status in (408, 429) or status >= 500:
        return Transient(why)
    return Refused(f"the cluster refused a request ({why})")


def reason(status: int, error: Any) -> str:
    """The server's own words for an error. A proxy's page is left out: it may echo credentials."""
    if not isinstance(error, dict):
        return f"HTTP {status}"
    cause = (error.get("root_cause") or [error])[0]
    return " ".join(f"HTTP {status}, {cause.get('type')}: {cause.get('reason')}".split())[:300]
