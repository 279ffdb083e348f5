"""Reading someone's own index, each document once and in a repeatable order."""

import logging
from collections.abc import Iterator
from typing import Any

import polars as pl

from es_features.cluster.client.connection import Connection
from es_features.cluster.settings import WorkerShare
from es_features.cluster.source.scroll import KEY, Hit, all_of, in_url, listing
from es_features.errors import UserError

PAGE = 1_000
log = logging.getLogger(__name__)


def keys_of(
    connection: Connection, index: str, query: dict[str, Any], part: WorkerShare | None = None
) -> pl.DataFrame:
    """The key of every matching document, sorted here because servers do not sort by `_id`."""
    body, schema = {"query": query}, dict.fromkeys(KEY, str)

    def attempt() -> pl.DataFrame:
        pages = [pl.DataFrame(hits, schema) for hits in listing(connection, index, body, part)]
        return pl.concat([pl.DataFrame(schema=schema), *pages]).sort(KEY)

    return connection.retry(attempt, slow=True)


def fetch(
    connection: Connection, index: str, query: dict[str, Any], keys: pl.DataFrame, paths: list[str]
) -> Iterator[list[Hit]]:
    """Pages of the documents with these keys, except those that no longer match `query`."""

    def read(page: pl.DataFrame) -> list[Hit]:
        wanted = all_of(query, {"ids": {"values": page["_id"].to_list()}})
        body = {"query": wanted, "size": 5 * PAGE, "_source": paths}
        hits = connection.search(in_url(index), body)["hits"]
        if len(hits) == body["size"]:
            raise UserError(
                f"too many documents in {index} share an _id, under other routings or in other "
                "indices: narrow source.index"
            )
        found = {tuple(map(hit.get, KEY)): hit for hit in hits}
        return [found[key] for key in page.iter_rows() if key in found]

    gone = keys.height
    for hits in filter(None, connection.map(read, keys.iter_slices(PAGE))):
        gone -= len(hits)
        yield hits
    if gone:
        log.info("Left out %s documents that were deleted or changed during the read", f"{gone:,}")
