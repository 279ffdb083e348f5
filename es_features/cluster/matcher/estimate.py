"""What matching would take, from a timed sample of the real work."""

import time
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.cluster.matcher.plan import Plan
from es_features.cluster.matcher.span_near import windows_of
from es_features.cluster.matcher.spool import SparseColumns
from es_features.cluster.matcher.window import Window
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Ints
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.vocabulary import Vocabulary

ROWS = 100_000  # the most rows that are timed; the time of any others is extrapolated
GRAMS = 8_000  # about the most grams that are timed; a small vocabulary has a tenth timed
WARM_UP = 30  # seconds at most: a new server is several times slower until it has compiled its code


@dataclass(frozen=True)
class Estimate:
    searches: int
    span_near_seconds: float | None  # None where the cluster forbids it
    scan_seconds: float

    def lines(self) -> list[str]:
        def about(seconds: float) -> str:
            return f"roughly {timedelta(seconds=max(1, round(seconds)))}"

        cost = "the cluster forbids its script"
        if self.span_near_seconds is not None:
            cost = f"about {self.searches:,} searches, {about(self.span_near_seconds)}"
        scan = f'scan: {about(self.scan_seconds)}, with features.matcher = "scan"'
        return [f"span_near: {cost}", scan]


def estimate(index: ClusterIndex, vocabulary: Vocabulary, splits: list[str]) -> Estimate:
    plan, windows = Plan(vocabulary), windows_of(index, splits)
    if not (len(plan) and windows):
        return Estimate(0, 0, 0)
    rows = max(windows, key=len)[:ROWS]
    scale = sum(map(len, windows)) / len(rows)

    scanner = Scanner(vocabulary)
    scanner.rows(index.documents(np.array(rows[:1])))  # loads the compiled code
    start = time.perf_counter()
    tokens = index.read_tokens(rows)
    for _ in scanner.blocks(tokens):
        pass
    scan_seconds = (time.perf_counter() - start) * scale
    if not index.scripted:
        return Estimate(0, None, scan_seconds)

    step = max(10, len(plan) // GRAMS)
    entries = np.arange(min(step, len(plan)) // 2, len(plan), step)
    window, parents = Window(index, plan, rows, None), _parents(plan, entries, tokens, rows.start)
    levels = [entries[plan.n[entries] == n] for n in np.unique(plan.n[entries])]
    batches = [batch for level in levels for batch in window.batches(level)]
    times: list[float] = []
    while len(times) < 2 or (times[-1] < 0.9 * times[-2] and sum(times) < WARM_UP):
        start, before = time.perf_counter(), index.connection.searches
        for _ in window.match(batches, parents):
            pass
        times.append(time.perf_counter() - start)
    scale *= len(plan) / len(entries)
    searches = round((index.connection.searches - before) * scale)
    seconds = max(min(times) * scale, searches / index.connection.settings.queries_per_second)
    return Estimate(searches, seconds, scan_seconds)


def _parents(plan: Plan, entries: Ints, tokens: Tokens, first_row: int) -> SparseColumns:
    """The columns that a real run would know by the time it came to these entries."""
    columns = np.setdiff1d(np.append(plan.parents[entries], 0), -1)
    found = Scanner(plan.vocabulary.select(columns)).rows(tokens).csr().tocsc()
    sizes = np.zeros(len(plan.vocabulary), np.int32)
    sizes[columns] = np.diff(found.indptr)
    return SparseColumns(sizes, found.indices + np.int32(first_row), found.data)
