"""The file in data.labels, as the page writes it. Other programs may save it at any time."""

import codecs
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from threading import RLock

import polars as pl
from filelock import FileLock, Timeout

from es_features.corpus.cells import as_strings, filled
from es_features.corpus.columns import plain
from es_features.corpus.export import unguarded, write_csv
from es_features.corpus.formats.batches import Repeated
from es_features.corpus.journal import ENTRY, journal_of, last_entry, lost_rows
from es_features.corpus.overlay import read_batches
from es_features.corpus.settings import DataSettings
from es_features.corpus.sources import naming
from es_features.errors import UserError
from es_features.store import folder

# A new file starts with the columns of `suggest`, so that its rows can be pasted in.
_COLUMNS = ("id", "label", "suggested", "probability", "text", "chosen", "entry")
# A file that lacks these does not get them: `suggested` would make its own rows count as picked.
_OPTIONAL = ("suggested", "probability")
_SETTLING_SECONDS = 0.2
log = logging.getLogger(__name__)


class _ChangedError(Exception):
    """Another program saved the file while its replacement was being written."""


class LabelsFile:
    """Every change replaces the whole file at once, so a crash or a full disk leaves it whole."""

    def __init__(self, settings: DataSettings) -> None:
        self._settings, self.path = settings, Path(str(settings.labels)).expanduser().resolve()
        if self.path.suffix.lower() != ".csv" or self.path.is_dir():
            raise UserError(f"`annotate` writes a .csv file. Save {settings.labels} as one.")
        if not self.path.parent.is_dir():
            raise UserError(f"The folder of data.labels, {self.path.parent}, does not exist.")
        self._only_writer = FileLock(self.path.with_name(f".{self.path.name}.lock"), blocking=False)
        try:
            self._only_writer.acquire()
        except Timeout:
            raise UserError(f"Another `annotate` writes to {self.path}. Use its page.") from None
        self._lock, self._stamp = RLock(), _stamp(self.path)
        self._table, self._journal = self._read(self.path), self._read(journal_of(self.path))
        self.refresh()

    def cells(self) -> list[str]:
        """The labels, as they are written."""
        return unguarded(self._table["label"].drop_nulls()).to_list()

    def reviewed(self) -> set[str]:
        """The ids of the documents whose labels were confirmed or corrected on the page."""
        rows = self._journal.filter(pl.col("chosen").is_null()).drop_nulls("label")
        return set(unguarded(rows["id"]))

    def add(self, row: dict[str, str | None]) -> int:
        """Returns the row's entry number, once it is on disk."""
        with self._lock:
            self.refresh()
            entry = max(last_entry(self._table), last_entry(self._journal)) + 1
            new = _table_of([row | {"entry": str(entry)}])
            self._change(lambda table: _appended(table, new))
            self._write_journal(_appended(self._journal, new))
            return entry

    def remove(self, entry: int) -> None:
        with self._lock:
            is_it = ENTRY.eq_missing(entry)
            # The journal keeps the number, so that no later label can be mistaken for this one.
            self._write_journal(self._journal.with_columns(label=pl.when(~is_it).then("label")))
            self._change(lambda table: table.filter(~is_it))

    def refresh(self) -> bool:
        """Take up what another program has saved, and put back any labels that it dropped.

        Returns whether anything changed.
        """
        with self._lock:
            changed = self._reread()
            if lost := lost_rows(self._table, self._journal).height:
                self._change(lambda table: table)
                log.info("%s: put back %s labels from its journal", self.path, f"{lost:,}")
            return changed or lost > 0

    def _reread(self) -> bool:
        if (stamp := _stamp(self.path)) == self._stamp:
            return False
        time.sleep(_SETTLING_SECONDS)  # The other program may be in the middle of saving.
        if _stamp(self.path) == stamp:
            self._table, self._stamp = self._read(self.path), stamp
        self._reread()
        return True

    def _change(self, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._reread()
        table = edit(_appended(self._table, lost_rows(self._table, self._journal)))
        try:
            self._stamp = _write(self.path, table, lambda: _stamp(self.path) == self._stamp)
            self._table = table
        except _ChangedError:
            self._change(edit)

    def _write_journal(self, journal: pl.DataFrame) -> None:
        _write(journal_of(self.path), journal, lambda: True)
        self._journal = journal

    def _read(self, path: Path) -> pl.DataFrame:
        """All cells as text, with the columns that the page fills."""
        frames = []
        with naming(str(path)):
            for batch in read_batches(path, self._settings) if _has_content(path) else ():
                names = [plain(name) if plain(name) in _COLUMNS else name for name in batch]
                if len(set(names)) < len(names) or Repeated in map(type, batch.values()):
                    raise UserError("two of its columns have the same name; rename one")
                cells = [filled(as_strings(n, batch[n], "\n"), strip=False) for n in batch]
                frames.append(pl.select(map(pl.Expr.alias, cells, names)))
        needed = _table_of([]).drop(_OPTIONAL if frames else ())
        return pl.concat([*frames, needed], how="diagonal_relaxed")


def _table_of(rows: list[dict[str, str | None]]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String))


def _appended(table: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.select(name for name in rows.columns if name in table.columns)
    return pl.concat([table, rows], how="diagonal", rechunk=True)


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _stamp(file: Path | int) -> tuple[int, ...] | None:
    """Changes whenever the file does."""
    try:
        found = os.stat(file)  # noqa: PTH116
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def _write(
    path: Path, table: pl.DataFrame, may_replace: Callable[[], bool]
) -> tuple[int, ...] | None:
    """Returns the stamp of what was written."""
    with folder.writing_file(path) as file:
        file.write(codecs.BOM_UTF8)  # Without it, Excel reads the texts in another encoding.
        write_csv(table, file)
        file.flush()
        os.fsync(file.fileno())
        stamp = _stamp(file.fileno())
        if not may_replace():
            raise _ChangedError
    if os.name == "posix":  # The new name must outlast a power cut too.
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
    return stamp
