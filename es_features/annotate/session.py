"""The loop behind the page: hand out documents, keep their labels, and refit in the background."""

import json
import logging
import time
from threading import Event, Lock
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.annotate import views
from es_features.annotate.labels_file import LabelsFile
from es_features.corpus.locate import as_cell
from es_features.corpus.overlay import as_read
from es_features.corpus.sample import in_random_sample
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.models.label_keys import label_key
from es_features.models.tasks import TASKS, Classes
from es_features.pipeline.pool import Collection, Pool, Round

_QUEUE = 40  # documents, which are handed out until the next refit ends
_WATCH_SECONDS = 0.5  # between looks at whether another program has saved the labels
_PAUSE_SECONDS = 0.1  # before a refit, so that the page first gets its next document
log = logging.getLogger(__name__)


class _State(NamedTuple):
    """What the last refit found. It is replaced whole, so a request reads it without a lock."""

    round: Round
    queue: dict[int, views.Document]  # by row of the index
    progress: dict[str, Any]
    changes: int  # how many of this session's it has seen


class Session:
    def __init__(self, job: Job) -> None:
        self._job, self._collection = job, Collection(job)
        self._file = LabelsFile(job.data)
        self._shown = np.zeros(self._collection.rows.height, bool)
        self._changes, self._problem, self._is_closed = 0, "", False
        self._readings: dict[str, str] = {}  # the label that each cell was found to give
        self._new_names: dict[str, int] = {}  # each with the number of the change that gave it
        self._wanted, self._lock, self._refitting = Event(), Lock(), Lock()
        for note in self._collection.labels().notes:
            log.info("%s", printable(note))
        self._state = self._refitted(None)

    def next(self, *, again: bool = False) -> views.Document | None:
        """A document that no tab has had. With `again`, those that were skipped come back."""
        if again:
            with self._refitting:
                self._shown[:] = False
                self._state = self._refitted(self._state.round.pool)
        if (document := self._take()) is None:
            self._refit()
            return self._take()
        return document

    def label(self, key: str, label: str | list[str], *, is_review: bool) -> dict[str, Any]:
        """Returns the label as it was saved, and the `entry` number that undoes it."""
        row, state = self._row_of(key), self._state
        text = state.round.pool.text_of(row)
        cell, saved = self._spelt(label)
        drawn = "random" if in_random_sample(pl.Series([text])).item() else "picked"
        cells = {
            "id": self._collection.rows["id"][row],
            "label": cell,
            "text": pl.select(as_cell(pl.lit(text))).item(),
            "chosen": None if is_review else drawn,
        }
        entry = self._file.add(cells | views.suggestion(state.queue.get(row)))
        with self._lock:
            self._shown[row] = True
            self._changes += 1
            self._new_names |= dict.fromkeys(state.round.kind.names_in(saved), self._changes)
        self._wanted.set()
        return {"entry": entry, "label": saved}

    def undo(self, entry: int) -> None:
        self._file.remove(entry)
        with self._lock:
            self._changes += 1
        self._wanted.set()

    def progress(self) -> dict[str, Any]:
        state = self._state
        counts = sorted(self._counts(state).items(), key=lambda pair: views.natural(pair[0]))
        about = {"file": self._job.data.labels, "problem": self._problem}
        return state.progress | about | {"classes": counts, "fresh": state.changes == self._changes}

    def doubts(self) -> list[views.Document]:
        return views.doubts(self._state.round, self._file.reviewed())

    def keep_fresh(self) -> None:
        """Refit whenever a label changes, here or in another program. It ends on `close`."""
        while not self._is_closed:
            is_wanted = self._wanted.wait(_WATCH_SECONDS)
            time.sleep(_PAUSE_SECONDS)
            self._wanted.clear()
            try:
                if self._file.refresh() or is_wanted or self._problem:
                    self._refit()
                self._problem = ""
            except Exception as error:  # The labels are safe, so labelling may go on.
                problem = f"The model is not learning from new labels. {error}"
                if problem != self._problem:
                    is_expected = isinstance(error, UserError | OSError)
                    log.warning("warning: %s", printable(problem), exc_info=not is_expected)
                self._problem = problem

    def close(self) -> None:
        self._is_closed = True

    def _take(self) -> views.Document | None:
        with self._lock:
            left = [pair for pair in self._state.queue.items() if not self._shown[pair[0]]]
            if not left:
                return None
            self._shown[left[0][0]] = True
        if len(left) == _QUEUE // 2:  # Skipping uses the queue up too.
            self._wanted.set()
        return left[0][1]

    def _refit(self) -> None:
        with self._refitting:
            self._state = self._refitted(self._state.round.pool)

    def _refitted(self, pool: Pool | None) -> _State:
        changes, collection = self._changes, self._collection
        labels = collection.labels()
        labeled = collection.labeled(labels)
        passed = self._shown & ~labeled
        if not (pool and pool.serves(labeled, passed)):
            pool = Pool(collection, labeled, passed, 0)
        now = Round(pool, labels)
        rows = now.choose(_QUEUE, passed)
        queue = dict(zip(pool.rows["row"][rows], views.queued(now, rows), strict=True))
        progress = views.progress(now) | {"skipped": int(passed.sum())}
        return _State(now, queue, progress, changes)

    def _counts(self, state: _State) -> dict[str, int]:
        """The labels of each class or tag. One that is newer than the last refit has 0."""
        with self._lock:
            new = [name for name, change in self._new_names.items() if change > state.changes]
        return dict.fromkeys(new, 0) | dict(state.round.counts)

    def _row_of(self, key: str) -> int:
        row, hashes = int(key.partition("-")[0]), self._collection.hashes
        if row >= len(hashes) or key != views.key_of(row, hashes[row]):
            raise UserError("The documents have changed since this one was shown. Reload the page.")
        return row

    def _spelt(self, label: str | list[str]) -> tuple[str, Any]:
        """The cell to write for what a person typed, and the label that training reads in it.

        A cell is refused if training would refuse it, or take it for no label.
        """
        state, collection = self._state, self._collection
        known = {label_key(name): name for name in self._counts(state)}
        typed = [label] if isinstance(label, str) else label
        names = [known.get(label_key(name), " ".join(name.split())) for name in typed]
        cell = names[0] if isinstance(label, str) else json.dumps(names, ensure_ascii=False)
        if state.round.kind is Classes and cell in state.round.counts:
            return cell, cell  # Training already reads it, and the check would delay the page.
        if cell not in self._readings:
            facts = collection.rows["label"], collection.index.meta, self._job.data
            read, task = as_read([*self._file.cells(), cell], *facts) if all(names) else (None, "")
            if read is None or TASKS[task] is not state.round.kind:
                raise UserError(f"{cell!r} would not be read as a label. Type another.")
            self._readings[cell] = read
        return cell, state.round.kind.parse(self._readings[cell])
