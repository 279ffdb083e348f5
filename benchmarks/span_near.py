"""Bulk span_near against one search per column, on IMDB at n=5 and slop 2.

    python -m benchmarks.span_near DATA URL [--full]

DATA holds imdb/train.parquet and imdb/test.parquet. The index is kept for the next run.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import xxhash
from scipy.sparse import vstack

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.cluster.client.connection import Connection
from es_features.cluster.matcher.span_near import match
from es_features.cluster.published import queries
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

    def __str__(self):
        return (
            f"{self.seconds:.1f} s; CPU: client {self.client:.1f} s, server {self.server:.1f} s "
            f"(client/server {self.client / self.server:.2f})"
        )


@contextmanager
def measured(connection):
    def clocks():
        nodes = connection.request("GET", "/_nodes/stats/process")["nodes"].values()
        server = sum(node["process"]["cpu"]["total_in_millis"] for node in nodes) / 1000
        return np.array([time.perf_counter(), time.process_time(), server])

    cost, start = Cost(), clocks()
    yield cost
    cost.seconds, cost.client, cost.server = clocks() - start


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
    publish(connection, rows, tokens, {"key": key, "analysis": {}, "job": "benchmark"})
    return ClusterIndex(connection), tokens


def sample(vocabulary, share, seed):
    """Columns drawn with equal chance: some single lemmas, some pairs, and all that extends those.

    Most suffixes are then missing, so the bulk matcher has fewer filters than in a full run.
    """
    chosen = np.random.default_rng(seed).random(len(vocabulary.n)) < share
    for n in range(3, vocabulary.max_n + 1):
        level = vocabulary.n == n
        chosen[level] = chosen[vocabulary.parent[level]]
    return vocabulary.select(np.flatnonzero(chosen[vocabulary.gram]))


def bulk(index, vocabulary):
    with tempfile.TemporaryDirectory() as folder:
        blocks = match(index, vocabulary, SPLITS, Path(folder), train_df=vocabulary.df)
        return vstack([block.csr() for split in SPLITS for block in blocks[split]], "csr")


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
    parser.add_argument("--full", action="store_true", help="match every column in bulk")
    parser.add_argument("--columns", type=int, default=30_000, help="roughly how many to sample")
    parser.add_argument("--connections", type=int, default=4)
    parser.add_argument("--reviews", type=int, help="use only so many of each split")
    options = parser.parse_args()
    settings = ClusterSettings(
        url=options.url,
        index="es-features-benchmark",
        concurrency=options.connections,
        queries_per_second=float("inf"),
    )
    with Connection(settings) as connection:
        index, tokens = index_imdb(connection, options.data, options.reviews)
        vocabulary = mine(tokens.rows(0, index.size("train")), 5, 2, 5, True)
        scanner = Scanner(vocabulary)
        for _ in range(2):  # the first pass warms the server
            with measured(connection) as cost:
                batches = (tokens for split in SPLITS for tokens in index.batches(split))
                values = sum(len(part.data) for each in batches for part in scanner.blocks(each))
        print(f"scan, {values:,} non-zeros: {cost}")
        share = options.columns / len(vocabulary)
        bulk(index, sample(vocabulary, 2 * share, seed=1))  # warms the server, on other columns
        one_search_per_column(index, sample(vocabulary, share / 5, seed=2))
        if not options.full:
            vocabulary = sample(vocabulary, share, seed=0)

        with measured(connection) as ours:
            matrix = bulk(index, vocabulary)
        print(f"{len(tokens):,} documents, {len(vocabulary):,} columns, {matrix.nnz:,} non-zeros")
        print(f"bulk span_near: {ours}")
        expected = Scanner(vocabulary).rows(tokens)
        assert np.array_equal(matrix.indptr, expected.indptr)
        assert np.array_equal(matrix.indices, expected.indices)
        print(f"largest difference from scan: {np.abs(matrix.data - expected.data).max():.1e}")

        asked, part = vocabulary, 1.0
        if options.full:  # all of them would take hours
            columns = np.random.default_rng(0).choice(len(asked), options.columns, replace=False)
            asked, part = asked.select(np.sort(columns)), options.columns / len(asked)
        with measured(connection) as theirs:
            hits = one_search_per_column(index, asked)
        assert hits == len(Scanner(asked).rows(tokens).data)
        print(f"one search per column, for {len(asked):,} of them: {theirs}")
        print(f"ratio: {theirs.seconds / part / ours.seconds:.1f}x")


if __name__ == "__main__":
    main()
