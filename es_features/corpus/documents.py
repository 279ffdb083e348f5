"""Read any supported input as batches of documents."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from es_features.corpus.cells import to_frame
from es_features.corpus.columns import Columns, choose, listed
from es_features.corpus.formats.batches import BARE_TEXT, Batch, batched
from es_features.corpus.formats.files import read_file, read_whole
from es_features.corpus.settings import DataSettings, as_list
from es_features.corpus.sources import File, Source, naming, sources_in, sources_of
from es_features.errors import UserError

# Analysis works once on each distinct word of a batch, so large batches are cheaper.
_BATCH_BYTES = 2**23


def read_documents(
    path: str, settings: DataSettings, notes: list[str] | None = None, like: Columns | None = None
) -> Iterator[pl.DataFrame]:
    """Batches of `id, text` and any `keywords`: one row per document. `-` is standard input.

    A role that the settings leave unset takes the column named in `like`, if the file has it.
    Lines about what was read are added to `notes` before the first batch is yielded.
    """
    reader = Reader(settings.model_copy(update={"group": None}), like or Columns())
    with opened(path, "unlabeled", settings) as sources:
        frames = (frame for source in sources for frame in reader.read(source, notes))
        yield from rebatched(frame.select("id", "text", "^keywords$") for frame in frames)


@contextmanager
def opened(path: str, split: str, settings: DataSettings) -> Iterator[list[Source]]:
    """The sources in one path or pipe, all assigned to `split`."""
    name, file = "standard input" if path == "-" else path, Path(path).expanduser()
    with ExitStack() as stack:
        if path == "-" or file.is_fifo():  # Readers look ahead and go back, which a pipe cannot.
            with naming(name):
                pipe = sys.stdin.buffer if path == "-" else stack.enter_context(file.open("rb"))
                file = Path(stack.enter_context(TemporaryDirectory()), "input")
                with file.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                sources = sources_in(file, name, split, settings.format)
        else:
            sources = sources_of(path, split, settings.format)
        yield [source._replace(split=split) for source in sources]


def rebatched(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting, size = [], 0.0
    for frame in frames:
        waiting.append(frame)
        if (size := size + frame.estimated_size()) > _BATCH_BYTES:
            yield pl.concat(waiting)
            waiting, size = [], 0
    if waiting:
        yield pl.concat(waiting)


class Reader:
    """Reads sources in turn. A later file uses the first file's `columns` if it has them."""

    def __init__(self, settings: DataSettings, columns: Columns | None = None) -> None:
        self.settings = settings
        self.columns = columns
        self.names: list[str] = []  # all the columns of the first file
        self.numbered = False  # whether any document has its row number for an id

    def read(self, source: Source, notes: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """Batches of `text, id, label, rating, group, weight, file` and any `keywords`, as text."""
        notes = [] if notes is None else notes
        if source.ignored:
            notes.append(f"{len(source.ignored):,} other files ignored ({listed(source.ignored)})")
        with naming(source.name):
            if source.whole:
                yield from self._frames(
                    self._whole(source.files), File(Path()), source, notes, ["one document a file"]
                )
                return
            for file in source.files:
                found: list[str] = []
                with naming(file.name) if source.files[1:] else nullcontext():
                    batches = read_file(file.path, self.settings, found)
                    yield from self._frames(batches, file, source, notes, found)

    def _whole(self, files: list[File]) -> Iterator[Batch]:
        def documents(file: File) -> list[tuple[str, str, str | None]]:
            with naming(file.name), file.path.open("rb") as raw:
                texts = list(read_whole(raw, file.name, self.settings))
            ids = [f"{file.name}:{i}" for i in range(len(texts))] if texts[1:] else [file.name]
            self.numbered |= len(texts) > 1
            return [(text, id_, file.label) for text, id_ in zip(texts, ids, strict=True)]

        for batch in batched(document for file in files for document in documents(file)):
            yield dict(zip([BARE_TEXT, "id", "label"], zip(*batch, strict=True), strict=True))

    def _frames(
        self,
        batches: Iterable[Batch],
        file: File,
        source: Source,
        notes: list[str],
        found: list[str],
    ) -> Iterator[pl.DataFrame]:
        """The documents of one file. `found` holds the notes of its format's reader."""
        like, columns, start = self.columns, None, 0
        for batch in batches:
            before, columns = columns, self._choose(list(batch), source.split, like or Columns())
            # A JSON field that first appears in a later batch may fill an empty role. It may not
            # replace the field that a role already has.
            for role, old, new in zip(Columns._fields, before or columns, columns, strict=True):
                if old and old != new:
                    raise UserError(f"the fields change after record {start:,}; set data.{role}")
            if BARE_TEXT not in batch:
                found.append(str(columns))
            if like is None:
                is_named = BARE_TEXT not in batch and not self.settings.columns
                self.columns = columns if is_named else Columns()
            self.names = self.names or [name for name in batch if BARE_TEXT not in batch]
            notes += [note for note in dict.fromkeys(found) if note not in notes]

            frame = to_frame(batch, columns, self.settings.task, as_list(self.settings.keywords))
            _check_lengths(frame["text"], start, self.settings.max_document_chars)
            number = pl.int_range(start, start + frame.height).cast(pl.String)
            if file.name:
                number = f"{file.name.encode(errors='replace').decode()}:" + number
            if file.label and not (columns.label or columns.rating or source.split == "unlabeled"):
                frame = frame.with_columns(label=pl.lit(file.label))
            start += frame.height
            self.numbered |= frame["id"].has_nulls()
            name = f"{source.name}/{file.name}" if source.files[1:] and file.name else source.name
            origin = pl.lit(name.encode(errors="replace").decode()).cast(pl.Categorical)
            yield frame.with_columns(pl.col("id").fill_null(number), file=origin)

    def _choose(self, names: list[str], split: str, like: Columns) -> Columns:
        settings = self.settings
        if BARE_TEXT not in names:
            return choose(names, settings, split, like)
        # This input has no named columns. Outside `train`, a setting that names a column may be
        # meant for another input. Only the keywords are needed in every split.
        roles = ["group", "weight", *([] if "label" in names else ["text", "label", "rating"])]
        for role in ["keywords", *(roles if split == "train" else [])]:
            if getattr(settings, role):
                raise UserError(f"it has no columns; unset data.{role}, or set data.format")
        label = ["label"] if "label" in names and split != "unlabeled" else []
        return Columns([BARE_TEXT], ["id"] if "id" in names else [], label)


def _check_lengths(texts: pl.Series, start: int, limit: int) -> None:
    lengths = texts.str.len_chars()
    for row in (lengths > limit).arg_true().head(1):
        raise UserError(
            f"document {start + row + 1:,} has {lengths[row]:,} characters; "
            f"shorten it, or raise data.max_document_chars from {limit:,}"
        )
