"""Parquet and spreadsheets."""

import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from es_features.corpus.formats.batches import BATCH_ROWS, Batch
from es_features.corpus.formats.grid import SAMPLE_ROWS, find_header, from_rows
from es_features.corpus.formats.tools import hugging_face_classes
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError


def read_parquet(raw: IO[bytes], settings: DataSettings, notes: list[str]) -> Iterator[Batch]:
    notes.append("Parquet")
    # Polars would refuse the whole file for a column of times in a zone such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    with TemporaryDirectory() as scratch:
        if isinstance(raw, io.BufferedReader):
            path = Path(raw.name).absolute()
        else:  # Polars streams only from a file, so compressed input is unpacked first.
            with (path := Path(scratch, "table")).open("wb") as copy:
                shutil.copyfileobj(raw, copy)
        try:
            table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            metadata = pl.read_parquet_metadata(path)
            if classes := hugging_face_classes(metadata, table.collect_schema(), settings):
                notes.append("Hugging Face's classes, where -1 is no label")
            left = table.select(pl.len()).collect().item()
            for frame in table.with_columns(classes).collect_batches(chunk_size=BATCH_ROWS):
                left -= frame.height
                yield {k: v for cells in frame for k, v in _fields(cells.name, cells).items()}
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            left = None
    if left != 0:  # Some damage only ends the batches early.
        raise UserError(
            "the Parquet file is damaged or cut short, or repeats a column's name; export it again"
        )


def _fields(path: str, series: pl.Series) -> dict[str, pl.Series]:
    """Flatten structs and lists of structs into columns, each named by its dotted path."""
    kind = series.dtype
    if isinstance(kind, pl.Struct):
        inner = {f.name: series.struct.field(f.name) for f in kind.fields}
    elif isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
        inner = {}
        for f in kind.inner.fields:
            items = pl.element().struct.field(f.name)
            inner[f.name] = series.list.eval(items.explode() if f.dtype == pl.List else items)
    else:
        return {path: series}
    return {k: v for name in inner for k, v in _fields(f"{path}.{name}", inner[name]).items()}


def read_workbook(raw: IO[bytes], settings: DataSettings, notes: list[str]) -> Iterator[Batch]:
    """Read the sheet whose header has the most known column names."""
    import fastexcel

    try:
        book = fastexcel.read_excel(raw.read())
        frames = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars().fill_null("")
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError:
        raise UserError("it is not a readable workbook; save it again as .xlsx or CSV") from None
    headers = {
        name: find_header(frame.head(SAMPLE_ROWS).rows(), settings)
        for name, frame in frames.items()
        if frame.height and frame.width == len(settings.columns or frame.columns)
    }
    if not headers:
        raise UserError(
            "no sheet has "
            + ("as many columns as data.columns" if settings.columns else "documents")
        )
    name = max(headers, key=lambda name: headers[name].known)
    header = headers[name]
    rivals = [other for other in headers if headers[other].known == header.known]
    if header.known and len(rivals) > 1:
        raise UserError(f"sheets {rivals} all look like documents; save one as a file of its own")
    notes.append(f"sheet '{name}'")
    yield from from_rows(header, frames[name][header.position + 1 :].iter_rows(), notes)
