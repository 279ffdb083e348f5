"""Parquet and spreadsheets."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import IO, Any

import polars as pl

from es_features.corpus.formats.batches import BATCH_ROWS, Batch
from es_features.corpus.formats.grid import SAMPLE_ROWS, find_header, from_rows
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError


def read_parquet(raw: IO[bytes], notes: list[str]) -> Iterator[Batch]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    notes.append("Parquet")
    try:
        # Buffered reads keep memory low even when the whole file is one row group.
        with pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS):
                batch.validate(full=True)
                columns: dict[str, Any] = {}
                for name, array in zip(batch.schema.names, batch.columns, strict=True):
                    # Given a PyArrow array as such, Polars first imports its slow `compute`.
                    bare: Any = SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__)
                    nested = array.type.num_fields
                    columns |= _fields(name, pl.Series(array)) if nested else {name: bare}
                yield columns
    except (pa.ArrowException, OSError, UnicodeError):
        raise UserError("the Parquet file is damaged or cut short") from None


def _fields(path: str, series: pl.Series) -> dict[str, pl.Series]:
    """A column by the dotted path of each field, through structs and lists of structs."""
    kind = series.dtype
    if isinstance(kind, pl.Struct):
        inner = {f.name: series.struct.field(f.name) for f in kind.fields}
    elif isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
        field = pl.element().struct.field
        inner = {f.name: series.list.eval(field(f.name)) for f in kind.inner.fields}
    else:
        return {path: series}
    return {k: v for name in inner for k, v in _fields(f"{path}.{name}", inner[name]).items()}


def read_workbook(raw: IO[bytes], settings: DataSettings, notes: list[str]) -> Iterator[Batch]:
    """Read the sheet whose header is the most convincing."""
    import fastexcel

    try:
        book = fastexcel.read_excel(raw.read())
        frames = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars().fill_null("")
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError:
        raise UserError("not a readable workbook") from None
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
