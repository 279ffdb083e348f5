"""Any supported input as batches of documents."""

import gzip
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from es_features.corpus import public
from es_features.corpus.columns import Columns, choose
from es_features.corpus.formats.batches import BARE_TEXT, Batch
from es_features.corpus.formats.binary import read_parquet, read_workbook
from es_features.corpus.formats.folders import document_files, read_folder
from es_features.corpus.formats.text import read_text
from es_features.corpus.settings import DataSettings
from es_features.corpus.sources import Source, naming
from es_features.errors import UserError

_BATCH_BYTES = 2**23  # analysis costs by the distinct word, so short texts go many at a time


def read_documents(
    path: str, settings: DataSettings, notes: list[str] | None = None
) -> Iterator[pl.DataFrame]:
    """Batches of `id, text`: one row per input document, in order. `-` is standard input."""
    name = "standard input" if path == "-" else path
    file = public.fetch(path)["train"] if path.startswith(public.PREFIX) else Path(path)
    with ExitStack() as stack:
        with naming(name):
            file = file.expanduser()
            # Readers look ahead and go back, which a pipe cannot.
            if path == "-" or file.is_fifo():
                pipe = sys.stdin.buffer if path == "-" else stack.enter_context(file.open("rb"))
                file = Path(stack.enter_context(TemporaryDirectory()), "input")
                with file.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
            source = Source(
                name, "unlabeled", file, document_files(file) if file.is_dir() else None
            )
        waiting = []
        settings = settings.model_copy(update={"group": None})
        for frame, _ in read_source(source, settings, [] if notes is None else notes):
            waiting.append(frame.select("id", "text"))
            if sum(part.estimated_size() for part in waiting) > _BATCH_BYTES:
                yield pl.concat(waiting)
                waiting = []
        if waiting:
            yield pl.concat(waiting)


def read_source(
    source: Source, settings: DataSettings, notes: list[str]
) -> Iterator[tuple[pl.DataFrame, Columns]]:
    """Batches of `id, text, label, rating, group, weight`. `notes` gets what was chosen."""
    columns, start = None, 0
    with naming(source.name):
        for batch in _batches(source, settings, notes):
            before, columns = columns, _choose(list(batch), settings, source.split)
            _check_unchanged(before or columns, columns, start)
            frame = _frame(batch, columns, start)
            _check_lengths(frame["text"], start, settings.max_document_chars)
            start += frame.height
            if not before and BARE_TEXT not in columns.text:
                notes.append(str(columns))
            yield frame, columns


def _batches(source: Source, settings: DataSettings, notes: list[str]) -> Iterator[Batch]:
    path = source.path
    if source.files is not None:
        yield from read_folder(path, source.files, settings, notes)
        return
    with path.open("rb") as raw:
        magic = raw.peek(4)[:4]
        if magic == b"PAR1":
            yield from read_parquet(path, notes)
        elif magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
            yield from read_workbook(path, settings, notes)
        else:
            stream: Any = gzip.GzipFile(fileobj=raw) if magic.startswith(b"\x1f\x8b") else raw
            suffix = Path(path.name.lower().removesuffix(".gz")).suffix
            yield from read_text(stream, suffix, settings, notes)


def _choose(names: list[str], settings: DataSettings, split: str) -> Columns:
    if BARE_TEXT not in names:
        return choose(names, settings, split)
    # Lines and folders have no columns to pick from, though a group must not be silently lost.
    return choose(
        names, DataSettings(text=BARE_TEXT, group=settings.group, weight=settings.weight), split
    )


def _frame(batch: Batch, columns: Columns, start: int) -> pl.DataFrame:
    names = filter(None, [*columns.text, columns.id, columns.label, columns.rating, columns.group])
    values = {name: _strings(name, batch[name]) for name in filter(None, [*names, columns.weight])}
    height = len(values[columns.text[0]])
    absent = pl.repeat(None, height, dtype=pl.String, eager=True)

    def column(name: str | None) -> pl.Expr:
        return pl.lit(values[name] if name else absent)

    def cell(name: str | None) -> pl.Expr:
        return column(name).str.strip_chars().replace("", None)

    parts = [column(name).replace("", None) for name in columns.text]
    return pl.select(
        id=cell(columns.id).fill_null(pl.int_range(start, start + height).cast(pl.String)),
        text=pl.concat_str(parts, separator="\n", ignore_nulls=True),
        label=cell(columns.label),
        rating=cell(columns.rating),
        group=cell(columns.group),
        weight=cell(columns.weight),
    )


def _strings(name: str, values: Any) -> pl.Series:
    try:
        if hasattr(values, "__arrow_c_array__"):
            series = pl.Series(values)
            if series.dtype == pl.List(pl.String):
                tags = [t and sorted(set(t)) for t in series.to_list()]
                return pl.Series(
                    [None if t is None else json.dumps(t, separators=(",", ":")) for t in tags],
                    dtype=pl.String,
                )
            return (series.fill_nan(None) if series.dtype.is_float() else series).cast(pl.String)
        cells = list(values)
        try:
            return pl.Series(cells, dtype=pl.String)
        except (TypeError, UnicodeError):
            return pl.Series([_string(cell) for cell in cells], dtype=pl.String)
    except (TypeError, pl.exceptions.PolarsError):
        raise UserError(f"column {name!r} holds nested or binary values, not text") from None


def _string(cell: object) -> str | None:
    if isinstance(cell, list | dict):
        raise TypeError
    if isinstance(cell, bool):
        return str(cell).lower()
    # JSON can hold half of an emoji, where an exporter shortened the text.
    return None if cell is None else str(cell).encode(errors="replace").decode()


def _check_unchanged(before: Columns, after: Columns, start: int) -> None:
    """A JSON field that first appears late may fill an empty role, but not take one over."""
    for role, name in vars(before).items():
        if name and name != getattr(after, role):
            raise UserError(f"the fields change after record {start:,}; set data.{role}")


def _check_lengths(texts: pl.Series, start: int, limit: int) -> None:
    lengths = texts.str.len_chars()
    for row in (lengths > limit).arg_true().head(1):
        raise UserError(
            f"document {start + row + 1:,} has {lengths[row]:,} characters; "
            f"shorten it, or raise data.max_document_chars from {limit:,}"
        )
