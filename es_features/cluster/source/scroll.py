"""Every hit of a query, by scrolling: the one snapshot, and way to slice it, that servers share."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Transient, incomplete
from es_features.cluster.settings import Part, Query
from es_features.errors import UserError

Hit = dict[str, Any]

KEEP_ALIVE = "5m"


class Page(NamedTuple):
    hits: list[Hit]
    total: int  # of all pages


def in_url(index: str) -> str:
    return quote(index, safe=",*")


def all_of(*queries: Query | None) -> dict[str, Any]:
    """The query DSL for documents that match each query that is given."""
    given = [{"query_string": {"query": q}} if isinstance(q, str) else q for q in queries if q]
    return {"bool": {"filter": given}}


def scroll(
    connection: Connection, index: str, body: dict[str, Any], part: Part | None = None
) -> Generator[Page, None, None]:
    """Raises `Transient` unless every hit came.

    A page whose reply was lost cannot be asked for again. The later pages still come first, so
    that a caller who keeps its work has less to do next time.
    """
    body = body | {"sort": ["_doc"], "track_total_hits": True}
    if part and part.of > 1:
        body["slice"] = {"id": part.number - 1, "max": part.of}
    path = f"/{in_url(index)}/_search?scroll={KEEP_ALIVE}"
    reply = connection.retry(lambda: connection.search_once(path, body))
    total, seen, context = reply["hits"]["total"]["value"], 0, {}
    try:
        while True:
            context = {"scroll_id": reply.get("_scroll_id")}
            if hits := reply["hits"]["hits"]:
                yield Page(hits, total)
            if (seen := seen + len(hits)) >= total:
                return
            if not hits:
                raise Transient("a page of hits was lost")
            more = context | {"scroll": KEEP_ALIVE}
            reply = connection.request("POST", "/_search/scroll", more, allow=(404,), queries=1)
            if not reply or incomplete(reply):
                raise Transient("a scroll expired, or lost a shard")
    finally:
        with suppress(Transient, UserError, RuntimeError):  # it expires anyway
            connection.send("DELETE", "/_search/scroll", orjson.dumps(context))
