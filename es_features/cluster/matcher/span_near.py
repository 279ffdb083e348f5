"""The `span_near` matcher: the cluster finds every match, and only hits travel."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import orjson
import xxhash

from es_features.cluster.client.failures import ScriptsForbidden
from es_features.cluster.matcher.plan import Plan
from es_features.cluster.matcher.spool import Spool
from es_features.cluster.matcher.window import Window
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Ints
from es_features.kernels.matrix import Rows
from es_features.progress import progress
from es_features.skipgrams.vocabulary import ARRAYS, Vocabulary

WINDOW = 1_000_000  # rows matched together, which bounds the hits of one query


def match(
    index: ClusterIndex,
    vocabulary: Vocabulary,
    splits: list[str],
    checkpoint: Path,
    *,
    train_df: Ints | None,
) -> dict[str, Iterator[Rows]]:
    """Per split, its blocks of rows of raw scores, which are read from `checkpoint`.

    `train_df`, if known, is how many of this index's training rows each column must hit.
    """
    if not index.scripted:
        raise ScriptsForbidden
    windows = windows_of(index, splits)
    _claim(checkpoint, _fingerprint(index, vocabulary, windows))
    plan, train = Plan(vocabulary), index.span("train")
    spools = {rows: Spool(checkpoint / str(rows.start), plan.columns) for rows in windows}
    left = sum(len(vocabulary) - spool.columns for spool in spools.values())
    df = train_df
    with progress("Matching", left, "columns") as bar:
        for rows, spool in spools.items():
            ends_training = "train" in splits and train.stop - 1 in rows
            if spool.columns < len(vocabulary):
                window = Window(index, plan, rows, df if ends_training else None)
                for columns in window.fill(spool):
                    bar.update(columns)
            if df is not None:
                df = df - spool.read().sizes  # the hits that later windows must still find

    def blocks(split: range) -> Iterator[Rows]:
        for rows, spool in spools.items():
            if shared := range(max(rows.start, split.start), min(rows.stop, split.stop)):
                yield from spool.blocks(shared)

    return {split: blocks(index.span(split)) for split in splits}


def windows_of(index: ClusterIndex, splits: list[str]) -> list[range]:
    """Runs of rows that cover the splits. Neighbouring splits share their queries."""
    runs: list[range] = []
    for span in sorted(filter(None, map(index.span, set(splits))), key=lambda span: span.start):
        start = runs.pop().start if runs and runs[-1].stop == span.start else span.start
        runs.append(range(start, span.stop))
    return [run[i : i + WINDOW] for run in runs for i in range(0, len(run), WINDOW)]


def _fingerprint(index: ClusterIndex, vocabulary: Vocabulary, windows: list[range]) -> bytes:
    digest = xxhash.xxh3_128(orjson.dumps([index.name, repr(windows), vocabulary.lemmas]))
    for name, dtype in ARRAYS.items():
        digest.update(getattr(vocabulary, name).astype(dtype).tobytes())
    return digest.hexdigest().encode()


def _claim(checkpoint: Path, fingerprint: bytes) -> None:
    """Empty a checkpoint that was made for other work."""
    stamp = checkpoint / "fingerprint"
    if stamp.exists() and stamp.read_bytes() == fingerprint:
        return
    if checkpoint.exists():
        shutil.rmtree(checkpoint)
    checkpoint.mkdir(parents=True)
    stamp.write_bytes(fingerprint)
