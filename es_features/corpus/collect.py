"""Gather a job's inputs into one table of labeled, split documents.

What a label means can depend on the very last row, and the splits depend on every text's tokens.
So the texts wait on disk, and only a few bytes of each row stay in memory until all is decided.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from es_features.corpus.columns import Columns
from es_features.corpus.documents import Reader
from es_features.corpus.export import write_parquet
from es_features.corpus.labeled import no_labels
from es_features.corpus.labels import label_rows, names_in, require_known
from es_features.corpus.numbers import read_numbers
from es_features.corpus.settings import DataSettings, as_list
from es_features.corpus.sources import find_sources, naming
from es_features.corpus.summary import InputSummary, describe_labels
from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Ints
from es_features.models.splits import SPLITS
from es_features.progress import progress

COLUMNS = ("id", "split", "label", "group", "text")


class Corpus:
    """A job's documents, with their texts in `scratch`. `notes` gathers lines for the user."""

    def __init__(self, settings: DataSettings, scratch: Path) -> None:
        self._settings, self._scratch = settings, scratch
        self._sources, self._reader = find_sources(settings), Reader(settings)
        self._overlap = 0
        summaries = [InputSummary(source.name) for source in self._sources]
        rows, notes = self._read(summaries), list[str]()
        filled = rows.filter(pl.coalesce("label", "rating").is_not_null())["source"].unique().sort()
        with naming(", ".join(summaries[number].name for number in filled)):
            rows, self.task, self._scale = label_rows(rows, settings, notes)
        rows = rows.filter(~pl.col("neutral"))
        for number, summary in enumerate(summaries):
            with naming(summary.name):
                summary.count(used := rows.filter(source=number))
                if used.is_empty():
                    raise no_labels([], all_neutral=True)
        with naming(summaries[0].name):
            self.rows = _weighted(rows, settings) if settings.weight else rows
        self.notes = [line for summary in summaries for line in summary.lines()]
        self.notes += [*notes, describe_labels(rows, self.task)]

    def _read(self, summaries: list[InputSummary]) -> pl.DataFrame:
        parts: list[pl.DataFrame] = []
        with progress("Reading", None) as bar:
            for number, (source, summary) in enumerate(zip(self._sources, summaries, strict=True)):
                for frame in self._reader.read(source, summary.notes):
                    frame.select("text", "^keywords$").write_ipc(
                        self._scratch / str(len(parts)), compression="lz4"
                    )
                    parts.append(
                        frame.select(
                            pl.exclude("text", "keywords"),
                            split=pl.lit(source.split),
                            source=number,
                            batch=len(parts),
                            row=pl.int_range(pl.len(), dtype=pl.UInt32),
                            empty=~pl.col("text").str.contains(r"\S"),
                        )
                    )
                    summary.read += frame.height
                    bar.update(frame.height)
                if not summary.read:
                    raise UserError(f"{source.name}: there are no documents in it")
        return pl.concat(parts)

    def require_labels(self) -> None:
        """Refuse fewer than two training labels, and test labels that training does not know."""
        labels = self.rows.filter(split="train")["label"].drop_nulls()
        with naming(self._sources[0].name):
            if labels.is_empty():
                raise no_labels(self._reader.names)
            if labels.n_unique() == 1:
                raise UserError(f"it has only the label {labels[0]!r}; training needs at least two")
        with naming(", ".join(source.name for source in self._sources if source.split == "test")):
            require_known(self._names("test"), self._names("train"))

    def _names(self, split: str) -> list[str]:
        return names_in(self.rows.filter(split=split), self.task)

    def texts(self) -> Iterator[str]:
        """The texts, in the order of `rows`."""
        for frame in self._with_texts(self.rows):
            yield from frame["text"].to_list()

    def digest(self) -> str:
        """A hash of the texts in order."""
        content, lengths = xxhash.xxh3_128(), xxhash.xxh3_128()
        for frame in self._with_texts(self.rows):
            content.update(frame["text"].str.join("").cast(pl.Binary).item())
            lengths.update(frame["text"].str.len_bytes().to_numpy().tobytes())
        return content.hexdigest() + lengths.hexdigest()

    def split(self, hashes: Ints) -> dict[str, Flags]:
        """Flag the `rows` of each split, given the hash of each one's tokens."""
        rows = self.rows.with_columns(hash=hashes)
        tested, unlabeled = pl.col("split") == "test", pl.col("label").is_null()

        def shared_with(others: pl.Expr) -> pl.Expr:
            return (pl.col("hash") != 0) & pl.col("hash").is_in(
                pl.col("hash").filter(others).implode()
            )

        # Learning from an unlabeled copy of a test text would flatter the test scores.
        leaks = unlabeled & ~tested & shared_with(tested)
        rows = rows.with_columns(split=pl.when(~leaks).then("split"))
        if left_out := rows["split"].null_count():
            self.notes.append(f"Left out {left_out:,} unlabeled copies of test texts")
        self._overlap = rows.filter(tested & shared_with(pl.col("split") == "train")).height
        self.rows = rows
        self.notes += self._warnings()
        flags = {split: rows["split"].eq_missing(split).to_numpy() for split in SPLITS}
        sizes = [f"{flags[split].sum():,} {split}" for split in SPLITS if flags[split].any()]
        self.notes.append(f"Documents: {', '.join(sizes)}")
        return flags

    def _warnings(self) -> Iterator[str]:
        if self._overlap:
            yield (
                f"Warning: {self._overlap:,} test texts are also in train, "
                "which flatters the test scores"
            )
        if unseen := sorted(set(self._names("test")) - set(self._names("train"))):
            yield f"Warning: test labels that are not in train: {', '.join(unseen[:10])}"

    def write(self, path: Path) -> None:
        """Write the documents by split, and then in input order."""
        columns = [*COLUMNS, *(n for n in ("weight", "keywords") if getattr(self._settings, n))]
        frames = (f for split in SPLITS for f in self._with_texts(self.rows.filter(split=split)))
        write_parquet((frame.select(columns).cast(pl.String) for frame in frames), path)

    def meta(self) -> dict[str, Any]:
        """The facts that later stages need, and the settings for reading similar files."""
        columns = self._reader.columns or Columns()
        text, id_ = list(columns.text) or None, next(iter(columns.id), None)
        keywords = list(dict.fromkeys(as_list(self._settings.keywords))) or None
        reading = {
            "text": text,
            "keywords": keywords,
            "id": id_,
            "label": list(columns.label) if columns.label[1:] else next(iter(columns.label), None),
            "rating": next(iter(columns.rating), None),
            "rating_scale": self._scale,
            "task": self.task,
            "missing": self._settings.missing,
            "decimal": self._settings.decimal,
        }
        facts: dict[str, Any] = {
            "task": self.task,
            "overlap": self._overlap,
            "rated": self._scale is not None,
        }
        facts["holdout"] = self._settings.test_share, self._settings.seed
        facts["numbered"] = self._reader.numbered
        return facts | {"id": id_, "text": text, "keywords": keywords, "reading": reading}

    def _with_texts(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for part in rows.partition_by("batch", maintain_order=True):
            texts = pl.read_ipc((self._scratch / str(part["batch"][0])).read_bytes())
            yield part.hstack(texts[part["row"]])


def _weighted(rows: pl.DataFrame, settings: DataSettings) -> pl.DataFrame:
    """Each labeled training row must have a weight. Other rows get 1."""
    column = settings.weight
    needed = (pl.col("split") == "train") & pl.col("label").is_not_null()
    weighed = rows.filter(needed)
    for id_ in weighed.filter(pl.col("weight").is_null())["id"].head(1):
        raise UserError(f"document {id_!r} has no weight in {column!r}; fill it in (data.weight)")
    hint = f" in {column!r} (data.weight)"
    values, _ = read_numbers(weighed["weight"].unique(), hint, settings.decimal)
    if values and min(values.values()) < 0:
        raise UserError(f"the weight {min(values.values()):g} is negative; correct it{hint}")
    if values and not any(values.values()):
        raise UserError(f"every weight is 0; correct them{hint}")
    weights = pl.col("weight").replace({cell: repr(value) for cell, value in values.items()})
    return rows.with_columns(weight=pl.when(needed).then(weights).otherwise(pl.lit("1.0")))
