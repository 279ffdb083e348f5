"""Documents from someone's own index, which is only ever read."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import orjson
import polars as pl

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Transient
from es_features.cluster.settings import Query, SourceSettings
from es_features.errors import UserError

PAGE = 1_000
COLUMNS = pl.Schema(dict.fromkeys(("id", "split", "label", "group", "text"), pl.String))


def read_source(connection: Connection, source: SourceSettings) -> Iterator[pl.DataFrame]:
    """The training rows, then the test rows, each ordered by `_id`."""
    index = quote(source.index or "", safe=",*")
    if not index or not connection.request("GET", f"/{index}/_mapping", allow=(404,)):
        raise UserError(f"the cluster has no index {source.index}: check source.index")
    queries = _queries(source)
    ids = {
        split: connection.retry(partial(_ids, connection, index, query))
        for split, query in queries.items()
    }
    _check(ids)
    fields = {"text": source.text} | ({"label": source.label} if source.label else {})

    def read(page: tuple[str, int]) -> pl.DataFrame:
        split, start = page
        wanted = ids[split][start : start + PAGE].to_list()
        query = {"bool": {"filter": [queries[split], {"ids": {"values": wanted}}]}}
        body = {"query": query, "size": PAGE, "_source": list(fields.values())}
        found = {hit["_id"]: hit.get("_source") for hit in connection.search(index, body)["hits"]}
        if len(found) != len(wanted):
            raise UserError(f"{source.index} changed while it was being read: run again")
        rows = [
            {"id": id_, "split": split}
            | {column: _value(found[id_], field) for column, field in fields.items()}
            for id_ in wanted
        ]
        return pl.DataFrame(rows, COLUMNS)

    absent = dict(fields)
    pages = [(split, start) for split in ids for start in range(0, len(ids[split]), PAGE)]
    for frame in connection.map(read, pages):
        absent = {key: field for key, field in absent.items() if frame[key].is_null().all()}
        yield frame.with_columns(pl.col("text").fill_null(""))
    for key, field in absent.items():
        raise UserError(f"no document in {source.index} has a field {field!r}: check source.{key}")


def _queries(source: SourceSettings) -> dict[str, Any]:
    def dsl(query: Query) -> dict[str, Any]:
        return {"query_string": {"query": query}} if isinstance(query, str) else query

    test = {"test": dsl(source.test)} if source.test else {}
    train = dsl(source.train or {"bool": {"must_not": list(test.values())}})
    return {"train": train} | test


def _check(ids: dict[str, pl.Series]) -> None:
    for split, found in ids.items():
        if found.is_empty():
            raise UserError(f"source.{split} matches no document")
    every = pl.concat(list(ids.values()))
    if len(repeated := every.filter(every.is_duplicated())):
        raise UserError(
            f"document {repeated[0]!r} was found twice: source.train and source.test may not "
            "overlap, and ids must differ across the indices of source.index"
        )


def _ids(connection: Connection, index: str, query: dict[str, Any]) -> pl.Series:
    """Every matching id, sorted here because servers do not sort by `_id`.

    Scrolling is the one snapshot that all servers share. A lost page cannot be asked for
    again, so a failure starts it anew.
    """
    body = {"query": query, "size": 5 * PAGE, "sort": ["_doc"], "_source": False}
    reply = connection.search_once(f"/{index}/_search?scroll=2m", body)
    pages = [pl.Series(dtype=pl.String)]
    try:
        while hits := reply["hits"]["hits"]:
            pages.append(pl.Series([hit["_id"] for hit in hits]))
            body = {"scroll": "2m", "scroll_id": reply["_scroll_id"]}
            reply = connection.search_once("/_search/scroll", body)
    finally:
        with suppress(Transient, UserError):  # it expires anyway
            scroll = orjson.dumps({"scroll_id": reply.get("_scroll_id")})
            connection.send("DELETE", "/_search/scroll", scroll)
    return pl.concat(pages).sort()


def _value(node: Any, path: str) -> str | None:
    """A field as text. Its dots may be nesting or part of a key, and lists give several lines."""
    if isinstance(node, list):
        parts = [_value(item, path) for item in node]
    elif isinstance(node, dict):
        keys = [key for key in node if f"{path}.".startswith(f"{key}.")]
        parts = [_value(node[key], path[len(key) + 1 :]) for key in keys]
    elif node is None or path:
        return None
    else:
        return node if isinstance(node, str) else orjson.dumps(node).decode()
    found = [part for part in parts if part is not None]
    return "\n".join(found) if found else None
