"""Every hit of a query, by scrolling, which is the one kind of snapshot that all servers share."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote
from zlib import crc32

import orjson

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Transient, incomplete
from es_features.cluster.settings import Query, WorkerShare
from es_features.errors import UserError

Hit = dict[str, Any]

PAGE = 5_000
KEEP_ALIVE = "5m"  # between two pages, so a caller must not do slow work while it scrolls
# An id is unique only within one index and routing.
KEY = ("_id", "_index", "_routing")


def in_url(index: str) -> str:
    return quote(index, safe=",*")


def all_of(*queries: Query | None) -> dict[str, Any]:
    """The query DSL for documents that match each query that is given."""
    given = [{"query_string": {"query": q}} if isinstance(q, str) else q for q in queries if q]
    return {"bool": {"filter": given}}


def scroll(
    connection: Connection, index: str, body: dict[str, Any]
) -> Generator[list[Hit], None, None]:
    """Pages of hits. A lost page cannot be asked for again, so the caller retries the whole."""
    body = body | {"size": PAGE, "sort": ["_doc"], "track_total_hits": True}
    path = f"/{in_url(index)}/_search?scroll={KEEP_ALIVE}"
    reply = connection.retry(lambda: connection.search_once(path, body))
    total, seen, context = reply["hits"]["total"]["value"], 0, {}
    try:
        while True:
            context = {"scroll_id": reply.get("_scroll_id")}
            if hits := reply["hits"]["hits"]:
                yield hits
            if (seen := seen + len(hits)) >= total:
                return
            if not hits:
                raise Transient("a page of hits was lost")
            more = context | {"scroll": KEEP_ALIVE}
            reply = connection.request("POST", "/_search/scroll", more, allow=(404,), queries=1)
            if not reply or incomplete(reply):
                raise Transient("a scroll expired, or lost a shard")
    finally:
        with suppress(Transient, UserError, RuntimeError):  # The server lets it expire anyway.
            connection.send("DELETE", "/_search/scroll", orjson.dumps(context))


def listing(
    connection: Connection, index: str, body: dict[str, Any], part: WorkerShare | None
) -> Iterator[list[Hit]]:
    """Pages of one worker's hits, without their `_source`.

    A server numbers slices across all the shards of a request, so a rollover between two workers'
    starts would change them. Only a concrete index is sliced there. Behind any other name, a hash
    of the id decides, because a request to the indices themselves would skip an alias's filter.
    """
    body = body | {"_source": False}
    number, of = part or (1, 1)
    if of > 1 and list(connection.request("GET", f"/{in_url(index)}/_mapping")) == [index]:
        body["slice"] = {"id": number - 1, "max": of}
    for hits in scroll(connection, index, body):
        if of > 1 and "slice" not in body:
            hits = [hit for hit in hits if crc32(hit["_id"].encode()) % of == number - 1]
        yield hits
