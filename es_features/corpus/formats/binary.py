"""Parquet and spreadsheets."""

from collections.abc import Iterator
from pathlib import Path

from es_features.corpus.formats.batches import BATCH_ROWS, Batch
from es_features.corpus.formats.grid import HEADER_SEARCH_ROWS, find_header, from_rows
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError


def read_parquet(path: Path, notes: list[str]) -> Iterator[Batch]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    notes.append("Parquet")
    try:
        # Buffered reads keep memory low even when the whole file is one row group.
        with (
            path.open("rb") as raw,
            pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(BATCH_ROWS):
                batch.validate(full=True)
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
    except (pa.ArrowException, OSError, UnicodeError):
        raise UserError("the Parquet file is damaged or cut short") from None


def read_workbook(path: Path, settings: DataSettings, notes: list[str]) -> Iterator[Batch]:
    """Read the sheet whose header is the most convincing."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        frames = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars().fill_null("")
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError:
        raise UserError("not a readable workbook; if it is a zip archive, unpack it") from None
    headers = {
        name: find_header(frame.head(HEADER_SEARCH_ROWS).rows(), settings)
        for name, frame in frames.items()
        if frame.height
    }
    if not headers:
        return
    name = max(headers, key=lambda name: headers[name].known)
    header = headers[name]
    rivals = [other for other in headers if headers[other].known == header.known]
    if header.known and len(rivals) > 1:
        raise UserError(f"sheets {rivals} all look like documents; save one as a file of its own")
    notes.append(f"sheet '{name}'")
    yield from from_rows(header, frames[name][header.position + 1 :].iter_rows(), notes)
