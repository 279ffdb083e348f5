"""Reading one generation back."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import polars as pl

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.analysis.tokens import Numbering, Tokens
from es_features.cluster.client.connection import Connection
from es_features.cluster.published import generations, queries
from es_features.errors import UserError
from es_features.kernels.arrays import Ints, spilled
from es_features.progress import progress

TEXTS_PER_PAGE = 2_000
ROWS = pl.Schema(
    {**dict.fromkeys(("id", "split", "label", "group"), pl.String), "length": pl.Int64}
)

Page = list[dict[str, Any]]


class ClusterIndex:
    """The generation that is live now. It stays the same when a newer one goes live."""

    def __init__(self, connection: Connection) -> None:
        generation = generations.live(connection)
        if generation is None:
            raise UserError(
                f"the cluster has no index {connection.settings.index}: "
                "run `es-features index` first, or check cluster.index"
            )
        self.connection = connection
        self.generation = generation
        self.name = generation.name
        self.meta = generation.meta
        self.scripted = generation.scripted
        self._corrections = dict(generation.corrections)
        self._spans = generation.splits
        self._splitter = Analyzer(AnalysisSettings(analyzer="whitespace"))
        self.all_rows = range(sum(map(self.size, self._spans)))

    def span(self, split: str) -> range:
        """The row numbers of a split."""
        return range(*self._spans.get(split, (0, 0)))

    def size(self, split: str) -> int:
        return len(self.span(split))

    def rows(self) -> pl.DataFrame:
        schema = pl.Schema(ROWS | ({"weight": pl.Float64()} if self.generation.weighted else {}))
        if self.meta.get("keywords"):
            schema["keywords"] = pl.String()
        pages = self._read(self.all_rows, {"_source": schema.names()}, queries.PAGE)
        frames = (pl.DataFrame([hit["_source"] for hit in hits], schema) for hits in pages)
        rows = pl.concat([schema.to_frame(), *frames])
        if not self._corrections:
            return rows
        labels = pl.Series([*self._corrections.values()], dtype=pl.String)
        return rows.with_columns(rows["label"].scatter([*self._corrections], labels))

    def ids(self) -> Iterator[str]:
        pages = self._read(self.all_rows, {"_source": ["id"]}, queries.PAGE)
        return (hit["_source"]["id"] for hits in pages for hit in hits)

    def lengths(self, rows: range) -> Ints:
        # As a sort value, the length comes without the server opening the document.
        body = {"stored_fields": "_none_", "sort": ["row", "length"]}
        pages = self._read(rows, body, queries.PAGE)
        return np.fromiter((hit["sort"][1] for hits in pages for hit in hits), np.int32)

    def tokens(self, split: str) -> Tokens:
        return self.read_tokens(self.span(split))

    def read_tokens(self, rows: range) -> Tokens:
        """The lemmas of a run of rows, memory-mapped."""
        numbering = Numbering()
        lengths: list[Ints] = []

        def ids(batch: Tokens) -> Ints:
            lengths.append(batch.lengths)
            return numbering.renumber(batch)

        flat = spilled(map(ids, map(self._tokens, self._texts(rows))), np.int32)
        return Tokens(flat, np.cumsum(np.concatenate([[0], *lengths])), numbering.lemmas)

    def batches(self, split: str) -> Iterator[Tokens]:
        return map(self._tokens, self._texts(self.span(split)))

    def documents(self, rows: Ints) -> Tokens:
        """The lemmas of a few rows, given in ascending order."""
        body = {"query": orjson.Fragment(queries.among(rows)), "_source": ["lemmas"]}
        return self._tokens(self._exactly(body, len(rows)))

    def containing(self, lemmas: list[str], slop: int) -> Iterator[tuple[Tokens, list[str | None]]]:
        """The documents that one gram matches, with their labels."""
        near = queries.span_near(b",".join(map(queries.clause, lemmas)), slop)
        body = {
            "query": {"bool": {"filter": orjson.Fragment(near)}},
            "_source": ["lemmas", "label"],
        }
        hits = self._search(body, TEXTS_PER_PAGE)
        while hits:
            labels = [self._corrections.get(h["sort"][0], h["_source"]["label"]) for h in hits]
            yield self._tokens(hits), labels
            hits = self._search(body | {"search_after": hits[-1]["sort"]}, TEXTS_PER_PAGE)

    def _tokens(self, hits: Page) -> Tokens:
        return self._splitter.analyze([hit["_source"]["lemmas"] for hit in hits])

    def _texts(self, rows: range) -> Iterator[Page]:
        with progress("Reading lemmas", len(rows)) as bar:
            for hits in self._read(rows, {"_source": ["lemmas"]}, TEXTS_PER_PAGE):
                bar.update(len(hits))
                yield hits

    def _read(self, rows: range, body: dict[str, Any], page: int) -> Iterator[Page]:
        def read(start: int) -> Page:
            part = range(start, min(start + page, rows.stop))
            query = orjson.Fragment(queries.within(part))
            return self._exactly(body | {"query": query}, len(part))

        return self.connection.map(read, rows[::page])

    def _exactly(self, body: dict[str, Any], size: int) -> Page:
        hits = self._search(body, size)
        if len(hits) != size:
            raise UserError(
                f"index {self.name} has lost documents: run `es-features clean`, then index again"
            )
        return hits

    def _search(self, body: dict[str, Any], size: int) -> Page:
        body = {"sort": ["row"], "size": size, "track_total_hits": False} | body
        hits: Page = self.connection.search(self.name, body)["hits"]
        return hits
