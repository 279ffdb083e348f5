"""Which rows are tested on. The choice follows content, so added documents move few others."""

import numpy as np
import polars as pl
import xxhash

from es_features.corpus.labels import members
from es_features.kernels.arrays import Flags, Ints
from es_features.models.splits import hold_out_first, shuffled, units

_NUMBER_STRATA = 10


def held_out(rows: pl.DataFrame, task: str, share: float, seed: int) -> Flags:
    """Flag whole units of `rows`, which have `id, label, group, hash`."""
    rows = rows.select("label", unit=shuffled(_unit_keys(rows), seed))
    labeled = rows.drop_nulls("label")
    if task == "regression":
        count = min(_NUMBER_STRATA, 1 + labeled.height // 20)
        rank = pl.col("label").cast(pl.Float64).rank("min").cast(pl.Int64) - 1
        held = _take(labeled.with_columns(stratum=rank * count // pl.len()), share)
    else:
        held = _take_classes(labeled, task, share)
    return np.isin(rows["unit"].to_numpy(), held)


def _take_classes(rows: pl.DataFrame, task: str, share: float) -> Ints:
    """A row's stratum is its rarest class or tag. Each of these keeps rows in train."""
    pairs = rows.select("unit", name=members(task)).with_row_index().explode("name").drop_nulls()
    pairs = pairs.with_columns(count=pl.len().over("name"), stratum=pl.col("name").rank("dense"))
    rarest = pairs.sort("count", "name").unique("index", keep="first").select("index", "stratum")
    rows = rows.with_row_index().join(rarest, on="index", how="left")
    rows = rows.with_columns(pl.col("stratum").fill_null(0))
    # A class that cannot spare one row stays in train, unless that leaves nothing to test on.
    few = pairs.filter(pl.col("count") * share < 1)
    held = _take(rows.join(few, on="unit", how="anti"), share)
    held = held if len(held) else _take(rows, share)
    pairs = pairs.with_columns(held=np.isin(pairs["unit"].to_numpy(), held))
    return np.setdiff1d(held, pairs.filter(pl.col("held").all().over("name"))["unit"].to_numpy())


def _take(rows: pl.DataFrame, share: float) -> Ints:
    unit: Ints = rows["unit"].to_numpy()
    taken: Ints = unit[hold_out_first(rows["stratum"].cast(pl.Int64).to_numpy(), unit, share)]
    return taken


def _unit_keys(rows: pl.DataFrame) -> Ints:
    """A hash for each row's unit: of one of its groups, or its tokens, or if it is empty its id."""
    groups = rows["group"].rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()
    unit = units(rows["hash"].to_numpy(), groups)
    names = rows.select(pl.coalesce("group", pl.when(pl.col("hash") == 0).then("id"))).to_series()
    distinct = names.drop_nulls().unique()
    digests = pl.Series([xxhash.xxh3_64_intdigest(n.encode()) for n in distinct], dtype=pl.UInt64)
    named = names.replace_strict(distinct, digests, default=None, return_dtype=pl.UInt64)
    keys = pl.DataFrame(
        {"unit": unit, "named": named.cast(pl.UInt64, strict=False), "hash": rows["hash"]}
    )
    return (
        keys.select(pl.coalesce(pl.col("named").min().over("unit"), "hash")).to_series().to_numpy()
    )
