"""Gather a job's inputs into one Parquet file of labelled, split documents.

A label or a split can depend on the very last row. So a first pass parks the texts on disk and
keeps a few bytes per row, from which everything is decided; a second pass writes the texts out.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from es_features.corpus.documents import read_source
from es_features.corpus.export import parquet_writer
from es_features.corpus.formats.batches import BARE_TEXT
from es_features.corpus.labels import RATING_RULES, class_names, rating_classes
from es_features.corpus.settings import DataSettings
from es_features.corpus.sources import Source, find_sources, naming
from es_features.corpus.summary import SourceSummary, Summary
from es_features.errors import UserError
from es_features.progress import progress
from es_features.splits import SPLITS, hold_out, units

COLUMNS = ("id", "split", "label", "group", "text")


def collect(settings: DataSettings, target: Path, *, needs_labels: bool = False) -> Summary:
    """Write `id, split, label, group, text` to `target`, by split and then in input order."""
    sources = find_sources(settings)
    accounts = [SourceSummary(source.name) for source in sources]
    notes: list[str] = []
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".collect-") as folder:
        scratch = Path(folder)
        rows = _park(sources, accounts, settings, scratch)
        task: str = settings.task
        if task == "auto":
            task = "multilabel" if rows["label"].str.starts_with("[").mean() == 1 else "multiclass"
        if task == "regression":
            rows = rows.with_columns(
                label=pl.coalesce("label", "rating"), rating=pl.lit(None, pl.String)
            )
        weight = pl.col("weight").cast(pl.Float64, strict=False)
        if settings.weight:
            sound = (weight.is_finite() & (weight >= 0)).fill_null(False)
            if rows.filter(~sound, split="train").height:
                raise UserError(f"column '{settings.weight}' must hold numbers from 0 up")
        with naming(", ".join(sources[i].name for i in _rated_sources(rows))):
            rows = _from_ratings(rows, settings.rating_scale, notes)
        names = class_names(rows["label"].drop_nulls().unique())
        rows = rows.with_columns(pl.col("label").replace(names))
        rows = _account(rows, accounts)
        notes.append(_list_labels(rows["label"]))
        if needs_labels and not rows["label"].count():
            raise UserError(f"{sources[0].name} has no labels. Set data.label or data.rating.")
        overlap = 0
        if any(source.split == "test" for source in sources):
            notes += _compare_splits(rows)
            train = rows.filter(split="train", empty=False)
            overlap = rows.filter(split="test").join(train, on="hash", how="semi").height
        elif settings.test_share and rows["label"].count():
            rows = _split(rows, settings, notes)
        rows = rows.with_columns(weight.fill_null(1).cast(pl.String))
        written = (*COLUMNS, "weight") if settings.weight else COLUMNS
        with parquet_writer(scratch / "documents.parquet", written) as write:
            for frame in _unpark(rows, scratch):
                write(frame.select(written))
        (scratch / "documents.parquet").replace(target)
    sizes = {split: size for split in SPLITS if (size := int((rows["split"] == split).sum()))}
    meta = {"task": task, "overlap": overlap, "rated": bool(rows["rating"].count())}
    return Summary(accounts, sizes, notes, meta | {"id": accounts[0].id, "text": accounts[0].text})


def text_hashes(text: pl.Expr) -> pl.Expr:
    """Equal for texts that differ only in case and spacing. Not stable across Polars versions."""
    # Leaving single spaces unmatched makes this several times quicker than replacing `\s+`.
    return text.str.strip_chars().str.replace_all(r"\s{2,}|[^\S ]", " ").str.to_lowercase().hash()


def _park(
    sources: list[Source], accounts: list[SourceSummary], settings: DataSettings, scratch: Path
) -> pl.DataFrame:
    """Save each batch's ids and texts, and return all else that is known of each row."""
    parts: list[pl.DataFrame] = []
    with progress("Reading", None) as bar:
        for number, (source, account) in enumerate(zip(sources, accounts, strict=True)):
            for frame, columns in read_source(source, settings, account.notes):
                if BARE_TEXT not in columns.text:
                    account.id, account.text = columns.id, list(columns.text)
                frame.select("id", "text").write_ipc(scratch / str(len(parts)), compression="lz4")
                parts.append(
                    frame.select(
                        "label",
                        "rating",
                        "group",
                        "weight",
                        split=pl.lit(source.split),
                        source=number,
                        batch=len(parts),
                        row=pl.int_range(pl.len(), dtype=pl.UInt32),
                        hash=text_hashes(pl.col("text")),
                        empty=~pl.col("text").str.contains(r"\S"),
                    )
                )
                account.read += frame.height
                bar.update(frame.height)
            if not account.read:
                raise UserError(f"{source.name}: there are no documents in it")
    return pl.concat(parts)


def _rated_sources(rows: pl.DataFrame) -> pl.Series:
    return rows.filter(pl.col("rating").is_not_null())["source"].unique().sort()


def _from_ratings(rows: pl.DataFrame, scale: int | None, notes: list[str]) -> pl.DataFrame:
    """One scale serves train and test, so that a rating means the same in both."""
    classes, scale = rating_classes(rows["rating"].drop_nulls().unique(), scale)
    if not classes:
        return rows.with_columns(neutral=False)
    negative, positive = RATING_RULES[scale]
    notes.append(f"Ratings are out of {scale}: neg up to {negative}, pos from {positive}")
    rated = pl.col("rating").replace_strict(classes, default=None, return_dtype=pl.String)
    return rows.with_columns(
        neutral=rated.eq_missing("neutral"),
        label=pl.coalesce("label", rated.replace("neutral", None)),
    )


def _account(rows: pl.DataFrame, accounts: list[SourceSummary]) -> pl.DataFrame:
    """Count each source's rows, and drop the neutral ones."""
    rows = rows.filter(~pl.col("neutral"))
    for number, account in enumerate(accounts):
        used = rows.filter(source=number)
        if used.is_empty():
            raise UserError(f"{account.name}: there are no documents, as every rating is neutral")
        account.neutral = account.read - used.height
        account.unlabeled = used["label"].null_count()
        account.empty = int(used["empty"].sum())
    return rows


def _list_labels(labels: pl.Series) -> str:
    """The rarest are shown when there are many, since a misspelt label is a rare one."""
    counts = labels.drop_nulls().value_counts().sort("count", "label").rows()
    shown = [f"{label[:40]} ({count:,})" for label, count in sorted(counts[:10])]
    more = f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    return f"Labels: {', '.join(shown) or 'none'}{more}"


def _compare_splits(rows: pl.DataFrame) -> Iterator[str]:
    train, test = rows.filter(split="train"), rows.filter(split="test")
    if shared := test.filter(~pl.col("empty")).join(train, on="hash", how="semi").height:
        yield f"Warning: {shared:,} test texts are also in train, which flatters the test scores"
    if unseen := sorted(set(test["label"].drop_nulls()) - set(train["label"])):
        yield f"Warning: test labels that are not in train: {', '.join(unseen[:10])}"


def _split(rows: pl.DataFrame, settings: DataSettings, notes: list[str]) -> pl.DataFrame:
    # Empty documents are not copies of each other, and must not chain their groups together.
    own_number = pl.int_range(pl.len(), dtype=pl.UInt64)
    codes = rows.filter(split="train").select(
        pl.when("empty").then(own_number).otherwise("hash").alias("hash"),
        pl.col("label", "group").rank("dense").cast(pl.Int64).fill_null(-1),
    )
    unit = units(codes["hash"].to_numpy(), codes["group"].to_numpy())
    labels = codes["label"].to_numpy()
    labelled = labels >= 0
    held = hold_out(labels[labelled], unit[labelled], settings.test_share, settings.seed)
    # An unlabeled row stays in train unless it would leak a held-out text or group.
    in_test = np.flatnonzero(np.isin(unit, unit[labelled][held]))
    together = "copies of a text" + (f" and each '{settings.group}'" if settings.group else "")
    notes.append(
        f"No test file: held out {held.mean():.0%} with seed {settings.seed}, "
        f"keeping {together} on one side"
    )
    return rows.with_columns(rows["split"].clone().scatter(in_test, "test"))


def _unpark(rows: pl.DataFrame, scratch: Path) -> Iterator[pl.DataFrame]:
    for split in SPLITS:
        for part in rows.filter(split=split).partition_by("batch", maintain_order=True):
            parked = pl.read_ipc((scratch / str(part["batch"][0])).read_bytes())
            yield part.hstack(parked[part["row"]])


def write_documents(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with parquet_writer(path, COLUMNS) as write:
        for frame in frames:
            write(frame)
