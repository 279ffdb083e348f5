"""Which documents belong to the random sample that is labelled beside the picked ones."""

import polars as pl
import xxhash

from es_features.corpus.locate import comparable
from es_features.models.splits import RANDOM_EVERY


def in_random_sample(texts: pl.Series) -> pl.Series:
    """Flag the texts that are in the random sample.

    That depends only on a hash of the text, so a table needs no column to record it.
    """
    keys = pl.select(comparable(pl.lit(texts))).to_series().to_list()
    flags = [key and xxhash.xxh3_64_intdigest(key.encode()) % RANDOM_EVERY == 0 for key in keys]
    return pl.Series("random", flags, pl.Boolean).fill_null(False)
