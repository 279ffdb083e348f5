"""Every hit of many queries, by `_msearch`, with no Python work per hit."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from es_features.cluster.client.failures import Transient, incomplete, parse
from es_features.cluster.published import queries
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Flags, Floats, Ints

MAX_SEARCHES = 250  # per request

_HEADER = b'{"allow_partial_search_results":false}\n'
_FIELDS = ("status", "error", "timed_out", "_shards.total", "_shards.successful", "hits.hits.sort")
_PATH = (
    "_msearch?max_concurrent_searches=1"  # so that our connections are the only concurrency
    "&pre_filter_shard_size=1024"  # a sorted search would first ask every shard if it can match
    f"&filter_path={','.join(f'responses.{field}' for field in _FIELDS)}"
)
_RESPONSE = {
    "status": pl.Int32(),
    "timed_out": pl.Boolean(),
    "_shards": pl.Struct({"total": pl.Int32, "successful": pl.Int32}),
    "hits": pl.Struct({"hits": pl.List(pl.Struct({"sort": pl.List(pl.Float64)}))}),
}
_REPLY = pl.Struct({"responses": pl.List(pl.Struct(_RESPONSE))})


class Hits(NamedTuple):
    """One entry per hit, ordered by query and then by row."""

    query: Ints
    row: Ints
    score: Floats


def _request_size(index: ClusterIndex) -> int:
    """Searches per request: no more than a second's worth, so that load comes evenly."""
    return int(max(1, min(MAX_SEARCHES, index.connection.settings.queries_per_second)))


def fetch(index: ClusterIndex, asked: list[bytes], sizes: list[int]) -> Hits:
    """All hits of each query. `sizes` are first pages: a full one is followed by more."""
    todo = {i: (min(size, queries.PAGE), -1) for i, size in enumerate(sizes)}
    pages = [Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    while todo:
        index.connection.retry(partial(_advance, index, asked, todo, pages))
    query, row, score = map(np.concatenate, zip(*pages, strict=True))
    order = np.argsort(query, kind="stable")
    return Hits(query[order], row[order], score[order])


def _advance(
    index: ClusterIndex, asked: list[bytes], todo: dict[int, tuple[int, int]], pages: list[Hits]
) -> None:
    """Move pages from `todo` (query: size, last row) to `pages`. Failed ones stay to be retried."""
    batch = list(todo)[: _request_size(index)]
    items = [b"%b%b\n" % (_HEADER, queries.search(asked[i], *todo[i])) for i in batch]
    sent, reply = index.connection.send_some(f"/{index.name}/{_PATH}", items)
    batch = batch[:sent]
    good, counts, pairs = _decode(reply, len(batch))
    ends = np.cumsum(counts)
    for i, ok, count, end in zip(batch, good.tolist(), counts.tolist(), ends.tolist(), strict=True):
        if ok and count < todo[i][0]:
            del todo[i]
        elif ok:
            todo[i] = min(8 * count, queries.PAGE), int(pairs[end - 1, 0])
    keep = np.repeat(good, counts)
    query = np.repeat(batch, counts)[keep]
    pages.append(Hits(query, pairs[keep, 0].astype(np.int64), pairs[keep, 1].astype(np.float32)))
    if not good.all():
        problem = incomplete(parse(reply)["responses"][good.argmin()])
        raise problem or Transient("a search failed")


def _decode(reply: bytes, searches: int) -> tuple[Flags, Ints, Floats]:
    """Per search, whether it is complete and its number of hits; per hit, `[row, score]`."""
    try:
        decoded = pl.Series([reply.decode(errors="replace")]).str.json_decode(_REPLY)
    except pl.exceptions.PolarsError:
        raise Transient("a reply was cut short or was not JSON") from None
    responses = _flatten(decoded.struct["responses"])
    if len(responses) != searches:
        raise Transient("a reply was cut short")
    status, timed_out, shards, hits = responses.struct.unnest()
    good = (status == 200) & ~timed_out & (shards.struct["total"] == shards.struct["successful"])
    counts = hits.struct["hits"].list.len().fill_null(0).to_numpy().astype(np.int64)
    pairs = _flatten(_flatten(hits.struct["hits"]).struct["sort"]).to_numpy()
    if len(pairs) != 2 * counts.sum() or not np.isfinite(pairs).all():
        raise Transient("a hit came without its row or score")
    return good.fill_null(False).to_numpy(), counts, pairs.reshape(-1, 2)


def _flatten(lists: pl.Series) -> pl.Series:
    return lists.explode().drop_nulls()
