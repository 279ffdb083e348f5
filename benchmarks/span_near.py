"""Bulk span_near against one search per column, on IMDB at n=5 and slop 2.

    python -m benchmarks.span_near DATA URL [--reviews N] [--connections 2 --rate 1000]

DATA holds imdb/train.parquet and imdb/test.parquet. The index is kept for the next run.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import xxhash

from benchmarks.common import server_seconds
from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.cluster.client.connection import Connection
from es_features.cluster.matcher.estimate import estimate
from es_features.cluster.matcher.span_near import match
from es_features.cluster.published import queries
from es_features.cluster.published.identity import Owner
from es_features.cluster.published.index import ClusterIndex
from es_features.cluster.published.publish import publish
from es_features.cluster.settings import ClusterSettings
from es_features.skipgrams.mining import mine
from es_features.skipgrams.scan import Scanner

SPLITS = ["train", "test"]


@dataclass
class Cost:
    seconds: float = 0
    client: float = 0
    server: float = 0
    searches: int = 0

    def __str__(self):
        return (
            f"{self.seconds:.1f} s; CPU: client {self.client:.1f} s, server {self.server:.1f} s; "
            f"{self.searches:,} searches"
        )


@contextmanager
def measured(connection):
    cost, server, searches = Cost(), server_seconds(connection), connection.searches
    start, client = time.perf_counter(), time.process_time()
    yield cost
    cost.seconds, cost.client = time.perf_counter() - start, time.process_time() - client
    cost.server, cost.searches = server_seconds(connection) - server, connection.searches - searches


def index_imdb(connection, data, limit):
    frames = [
        pl.read_parquet(data / "imdb" / f"{split}.parquet", columns=["text"], n_rows=limit)
        for split in SPLITS
    ]
    reviews = pl.concat(
        frame.with_columns(split=pl.lit(split)) for frame, split in zip(frames, SPLITS, strict=True)
    )
    tokens = Analyzer(AnalysisSettings()).analyze(reviews["text"].to_list())
    rows = reviews.with_row_index("id").select(
        pl.col("id").cast(pl.String), "split", label=None, group=None, length=tokens.lengths
    )
    key = xxhash.xxh3_64_hexdigest(tokens.ids.tobytes() + orjson.dumps(tokens.lemmas))
    publish(connection, rows, tokens, {"key": key, "analysis": {}}, Owner("benchmark", "benchmark"))


def largest_difference(blocks, scanner, tokens):
    """From the scan, which must have the same non-zeros."""
    start, largest = 0, 0.0
    for block in chain.from_iterable(blocks.values()):
        expected = scanner.rows(tokens.rows(start, start + len(block)))
        assert np.array_equal(block.indptr, expected.indptr)
        assert np.array_equal(block.indices, expected.indices)
        largest = max(largest, np.abs(block.data - expected.data).max())
        start += len(block)
    assert start == len(tokens)
    return largest


def one_search_per_column(index, vocabulary):
    """As the paper's code asks, but with our lean replies. Returns the number of hits."""

    def search(column):
        clauses = b",".join(map(queries.clause, vocabulary.words(column)))
        query = queries.span_near(clauses, vocabulary.slop[column])
        path = f"/{index.name}/_search?filter_path=timed_out,_shards,hits.hits.sort"
        found = []
        while True:
            body = queries.search(query, queries.PAGE, found[-1][0] if found else -1)
            reply = index.connection.search_once(path, orjson.Fragment(body))
            page = [hit["sort"] for hit in reply.get("hits", {}).get("hits", [])]
            found += page
            if len(page) < queries.PAGE:
                return len(found)

    return sum(index.connection.map(search, range(len(vocabulary))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("url")
    parser.add_argument("--reviews", type=int, help="use only so many of each split")
    parser.add_argument(
        "--reuse", action="store_true", help="use the index as the last run left it"
    )
    parser.add_argument("--columns", type=int, default=10_000, help="to ask about one by one")
    parser.add_argument("--connections", type=int, default=4)
    parser.add_argument("--rate", type=float, default=float("inf"), help="searches a second")
    options = parser.parse_args()
    settings = ClusterSettings(
        url=options.url,
        index="es-features-benchmark",
        concurrency=options.connections,
        queries_per_second=options.rate,
    )
    with Connection(settings) as connection, tempfile.TemporaryDirectory() as folder:
        if not options.reuse:
            index_imdb(connection, options.data, options.reviews)
        index = ClusterIndex(connection)
        tokens = index.read_tokens(index.all_rows)
        vocabulary = mine(tokens.rows(0, index.size("train")), 5, 2, 5, True)
        scanner = Scanner(vocabulary)
        for _ in range(2):  # the first pass warms the server
            with measured(connection) as cost:
                batches = (tokens for split in SPLITS for tokens in index.batches(split))
                values = sum(len(part.data) for each in batches for part in scanner.blocks(each))
        print(f"{len(tokens):,} documents, {len(vocabulary):,} columns, {values:,} non-zeros")
        print(f"scan: {cost}")
        with measured(connection) as cost:  # which also warms the server
            lines = estimate(index, vocabulary, SPLITS).lines()
        print(f"estimated in {cost.seconds:.1f} s: {'; '.join(lines)}", flush=True)

        with measured(connection) as ours:
            blocks = match(index, vocabulary, SPLITS, Path(folder), train_df=vocabulary.df)
            blocks = {split: [*blocks[split]] for split in SPLITS}
        print(f"bulk span_near: {ours}")
        print(f"largest difference from scan: {largest_difference(blocks, scanner, tokens):.1e}")

        size = min(options.columns, len(vocabulary))  # all of them would take hours
        for seed, count in enumerate([size // 5, size]):  # the first pass warms the server
            columns = np.random.default_rng(seed).choice(len(vocabulary), count, replace=False)
            asked = vocabulary.select(np.sort(columns))
            with measured(connection) as theirs:
                hits = one_search_per_column(index, asked)
        assert hits == len(Scanner(asked).rows(tokens).data)
        scale = len(vocabulary) / size
        seconds, server = theirs.seconds * scale, theirs.server * scale
        print(f"one search per column, for {size:,} of them: {theirs}")
        print(f"scaled up: {seconds:.0f} s; server CPU {server:.0f} s")
        print(f"ratio: {seconds / ours.seconds:.1f}x; server CPU {server / ours.server:.1f}x")


if __name__ == "__main__":
    main()
