"""Stage 2: mine and match into raw scores, then weigh and export them."""

import logging
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import polars as pl

from es_features.analysis.tokens import Numbering, Tokens
from es_features.job import Job
from es_features.kernels.arrays import Ints
from es_features.kernels.matrix import Rows
from es_features.kernels.resources import require_disk
from es_features.models.training import sample_unlabeled
from es_features.pipeline.cluster import check_documents, open_index, with_usable_matcher
from es_features.pipeline.export import export
from es_features.pipeline.freshness import check_unchanged
from es_features.pipeline.keys import MINING, content_key, scores_key
from es_features.pipeline.working_files import CHECKPOINT
from es_features.skipgrams.mining import documents_needed, mine
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.settings import SHRINK
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.store import folder
from es_features.store.export import fits, write_parquet
from es_features.store.index import Index
from es_features.store.scores import MATCHED, ROWS, write_matrix, write_tokens

if TYPE_CHECKING:
    from es_features.cluster.published.index import ClusterIndex

LONG_HITS = 20_000_000  # Beyond this many hits, `span_near` may take a minute or more.

log = logging.getLogger(__name__)


def features(job: Job) -> None:
    with open_index(job) as index:
        check_unchanged("analysis", job.analysis, index.meta["analysis"], "index")
        _check_documents(job, index)
        # Labels are read from the local index. Without one they are stored with the scores, whose
        # key must then cover them.
        is_local = folder.exists(job.out / "index")
        key = scores_key(job, content_key(index.meta) if is_local else index.meta["key"])
        if folder.is_fresh(job.out / "scores", key):
            log.info("scores: fresh")
        else:
            _match(job, index, key)
    export(job)


def dry_run(job: Job) -> list[str]:
    with open_index(job) as index:
        _check_documents(job, index)
        vocabulary, *_ = _mine(job, index)
        values = _expected_values(vocabulary, index)
        lines = [f"{len(vocabulary):,} columns, about {values:,} values ({values * 8e-9:.2f} GB)"]
        if job.publishes:
            from es_features.cluster.matcher.estimate import estimate

            lines += estimate(cast("ClusterIndex", index), vocabulary, MATCHED).lines()
    return lines


def match(
    job: Job,
    index: Index,
    vocabulary: Vocabulary,
    splits: list[str],
    checkpoint: Path,
    *,
    own: bool,
    also_mined: Tokens | None = None,
) -> dict[str, Iterator[Rows]]:
    """Blocks of raw scores for each split.

    `own` says that the vocabulary was mined from this index's training rows and `also_mined`. Its
    document frequencies are then passed on to `span_near`.
    """
    scanner = Scanner(vocabulary)
    if with_usable_matcher(job, index).matcher == "span_near":
        from es_features.cluster.matcher import span_near
        from es_features.cluster.matcher.estimate import estimate

        remote = cast("ClusterIndex", index)
        if remote.scripted and _is_long(vocabulary, sum(map(index.size, splits))):
            for line in estimate(remote, vocabulary, splits).lines():
                log.info("%s", line)
        train_df = vocabulary.df.copy() if own else None
        for block in scanner.blocks(also_mined) if also_mined else ():
            np.subtract.at(cast(Ints, train_df), block.indices, np.int32(1))
        return span_near.match(remote, vocabulary, splits, checkpoint, train_df=train_df)

    def scan(split: str) -> Iterator[Rows]:
        for tokens in index.batches(split):
            yield from scanner.blocks(tokens)

    return {split: scan(split) for split in splits}


def _check_documents(job: Job, index: Index) -> None:
    if job.publishes:
        check_documents(job, cast("ClusterIndex", index))


def _is_long(vocabulary: Vocabulary, rows: int) -> bool:
    """Whether `span_near` may take a minute or more. A column costs about as much as 30 hits."""
    hits = int(vocabulary.df.sum()) * rows / max(vocabulary.n_documents, 1)
    return hits + 30 * len(vocabulary) > LONG_HITS


class _Mined(NamedTuple):
    vocabulary: Vocabulary
    tokens: Tokens  # the training documents, and then a sample of the unlabeled split
    sample: Ints  # the places of that sample in its split


def _mine(job: Job, index: Index) -> _Mined:
    tokens, wanted, sample = index.tokens("train"), job.features, np.zeros(0, bool)
    if index.size("unlabeled"):
        sample = sample_unlabeled(unlabeled := index.tokens("unlabeled"))
        tokens = Numbering().join([tokens, unlabeled.select(sample)])
    vocabulary = mine(tokens, wanted.max_n, wanted.max_slop, wanted.min_df, wanted.drop_redundant)
    return _Mined(vocabulary.most_frequent(wanted.max_features), tokens, np.flatnonzero(sample))


def _expected_values(vocabulary: Vocabulary, index: Index) -> int:
    mined = vocabulary.n_documents
    return int(vocabulary.df.sum()) * (mined + index.size("test")) // mined


def _match(job: Job, index: Index, key: str) -> None:
    job = with_usable_matcher(job, index)
    with folder.writing(job.out / "scores", "scores", key) as draft:
        vocabulary, tokens, places = _mine(job, index)
        sample = tokens.rows(index.size("train"), len(tokens))
        min_df = documents_needed(job.features.min_df, tokens)
        log.info("scores: matching %s columns (min_df=%d)", f"{len(vocabulary):,}", min_df)
        values = _expected_values(vocabulary, index)
        # A value takes 8 bytes. An export, or the hits that `span_near` saves, take 8 more. Failing
        # those, a linear model takes 4 more for the weighted value.
        copied = fits(values) or job.matcher == "span_near"
        size = values * (16 if copied else 12 if job.model.kind == "linear" else 8)
        require_disk(size, job.out, f"A matrix of {values:,} values", SHRINK)
        draft.meta |= {
            "index": index.meta,
            "features": job.features.model_dump(include=MINING) | {"matcher": job.matcher},
            "min_df": min_df,
            "unlabeled": len(sample),
        }
        vocabulary.write(draft)
        draft.append("sample", places, np.int64)
        rows = index.rows().filter(pl.col("split").is_in(MATCHED))
        write_parquet(rows.cast({"length": pl.Int64}), draft.path / ROWS)
        blocks = match(
            job, index, vocabulary, MATCHED, job.out / CHECKPOINT, own=True, also_mined=sample
        )
        # The sample's lemmas are here already, so the cluster need not be asked about them.
        mined = chain(blocks["train"], Scanner(vocabulary).blocks(sample))
        write_matrix(draft, "train", mined, vocabulary.n_documents)
        write_matrix(draft, "test", blocks["test"], index.size("test"))
        write_tokens(draft, "train", tokens)
        write_tokens(draft, "test", index.tokens("test"))
    shutil.rmtree(job.out / CHECKPOINT, ignore_errors=True)
