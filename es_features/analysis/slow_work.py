"""Spread a slow function of strings over processes, and never compute an answer twice."""

import sqlite3
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import xxhash
from joblib import Parallel, delayed, parallel_config

from es_features.errors import UserError
from es_features.kernels.threads import thread_count
from es_features.progress import progress

_WORTH_WORKERS = 4  # Fewer batches run in this process, as a worker takes seconds to load models.


def compute(
    function: Callable[[list[str]], list[str]],
    items: list[str],
    *,
    batch_chars: int,
    name: str,
    journal: Path | None,
) -> list[str]:
    """`function(items)`. Answers are kept in `journal` under `name`, so a stopped run resumes."""
    keys = {item: xxhash.xxh3_128_digest(f"{name}\n{item}".encode()) for item in items}
    with _opened(journal) as known:
        known.execute("create table if not exists answers (key blob primary key, answer text)")
        query = "select answer from answers where key = ?"
        missing = [item for item, key in keys.items() if not known.execute(query, [key]).fetchone()]
        batches = list(_batches(missing, batch_chars))
        workers = thread_count() if len(batches) >= _WORTH_WORKERS else 1
        with (
            warnings.catch_warnings(),
            parallel_config("loky", inner_max_num_threads=1),
            progress("Stanza", sum(map(len, missing)), "chars") as bar,
        ):
            # joblib replaces a worker whose memory has grown, which loses nothing.
            warnings.filterwarnings("ignore", "A worker stopped while")
            results = Parallel(workers, return_as="generator")(map(delayed(function), batches))
            for batch, answers in zip(batches, results, strict=True):
                with known:
                    pairs = zip(map(keys.get, batch), answers, strict=True)
                    known.executemany("insert into answers values (?, ?)", pairs)
                bar.update(sum(map(len, batch)))
        return [known.execute(query, [keys[item]]).fetchone()[0] for item in items]


@contextmanager
def _opened(journal: Path | None) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(journal or ":memory:")) as connection:
            yield connection
    except sqlite3.Error as error:
        raise UserError(f"{journal}: {error}. Free some space, or delete that file.") from None


def _batches(items: list[str], chars: int) -> Iterator[list[str]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item) + 1
        if size >= chars:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
