"""Writing a model's answers into someone's index. The index itself records what is left to do."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from es_features.cluster.client.bulk import Refusal, bulk
from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import failure
from es_features.cluster.settings import SourceSettings, WorkerShare
from es_features.cluster.source import updates
from es_features.cluster.source.backlog import PAGE, VERSIONS, Backlog, Page, Revision
from es_features.cluster.source.destination import Destination
from es_features.cluster.source.fields import FieldReader
from es_features.cluster.source.role import check_role
from es_features.cluster.source.scroll import Hit, all_of, in_url, listing
from es_features.cluster.source.target import Target
from es_features.cluster.source.updates import Obstacle
from es_features.errors import UserError, printable
from es_features.kernels.threads import ordered_map
from es_features.progress import progress

# Prediction costs by the distinct word, so it takes many pages of short texts at a time.
BATCH_BYTES = 2**22
HIT_BYTES = 350  # what a hit takes in memory, beyond its size in a reply
ROUNDS = 5  # tries for a document that keeps being edited
MOST_IDS = 10_000  # that a later round asks for by name
log = logging.getLogger(__name__)

#: For each document, its bulk item, or why it is left alone, or None if it needs no change.
Updates = list[tuple[Revision, bytes | Obstacle | None]]


@dataclass
class Outcome:
    written: int = 0
    #: Ids of the last round's documents that changed between read and write, up to `MOST_IDS`.
    edited: set[str] = field(default_factory=set)
    #: The number of documents that were skipped in each read-only index.
    read_only: Counter[str] = field(default_factory=Counter)
    #: The number of documents that were left alone, and one example, by the kind of obstacle.
    left: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)


@dataclass
class Labeller:
    connection: Connection
    source: SourceSettings
    target: Target
    reads: list[str]  # the names of the fields that the model reads
    model: str  # changes whenever the model's answers could change
    #: Gives the label and probability of each hit.
    answer: Callable[[FieldReader, list[Hit]], Iterable[tuple[Any, Any]]]
    part: WorkerShare | None = None

    def __post_init__(self) -> None:
        self._index = self.source.index or ""
        self._labelled = self.target.answered_by(self.model)
        self._indices: dict[str, Destination] = {}
        self.fields = FieldReader(self.connection, self._index, self.reads)
        #: Hashes of the revisions that were left alone. A document is tried again once it changes.
        self.given_up: set[int] = set()

    def preview(self, everything: bool, count: int) -> tuple[int, list[Hit], Outcome]:
        """After the checks of `run`: how many documents it would read, some, and what it skips."""
        outcome = Outcome()
        first: list[Hit] = []
        with self._backlog(self._query(everything), outcome) as backlog:
            reads_all = any(self._indices[name].against_rewriting for name in backlog.indices)
            for page in backlog.pages(self.connection, {}):
                for hit in page.hits:
                    if obstacle := updates.obstacle(hit, self.target, self._indices[hit["_index"]]):
                        self._leave(outcome, Revision.of(hit), obstacle)
                    elif len(first) < count:
                        first.append(hit)
                if len(first) == count and not reads_all:
                    break
            return backlog.size - outcome.left.total(), first, outcome

    def run(self, everything: bool) -> Outcome:
        """Label what lacks this model's answer. With `everything`, also correct old answers."""
        outcome, query = Outcome(), self._query(everything)
        wanted = query
        for _ in range(ROUNDS):
            outcome.edited = set()
            with self._backlog(wanted, outcome) as backlog:
                if backlog.size:
                    self._label(backlog, everything, outcome)
            if not outcome.edited:
                break
            ids = {"ids": {"values": list(outcome.edited)}}
            wanted = all_of(query, ids if len(outcome.edited) < MOST_IDS else None)
        return outcome

    def refresh(self) -> None:
        """Make writes visible to searches. Where the role forbids it, the index's interval will."""
        self.connection.request("POST", f"/{in_url(self._index)}/_refresh", allow=(403,))

    def _query(self, everything: bool) -> dict[str, Any]:
        lacking = {"bool": {"must_not": self._labelled}}
        return all_of(self.source.query, None if everything else lacking)

    @contextmanager
    def _backlog(self, query: dict[str, Any], outcome: Outcome) -> Iterator[Backlog]:
        """The documents to work on, once every index that holds one has passed every check."""
        self._indices = self._writable(query, outcome)
        shards = {name: index.shards for name, index in self._indices.items()}
        # An index that a rollover adds from now on is unchecked, so it waits for the next run.
        body = {"query": all_of(query, {"terms": {"_index": list(shards)}})} | VERSIONS
        with TemporaryFile() as file:

            def attempt() -> Backlog:
                listed = listing(self.connection, self._index, body, self.part) if shards else []
                return Backlog(file, listed, shards, self.given_up)

            backlog = self.connection.retry(attempt, slow=True)
            if backlog.size:
                self._check(backlog)
            yield backlog

    def _writable(self, query: dict[str, Any], outcome: Outcome) -> dict[str, Destination]:
        """The indices that have matching documents, except read-only ones, which are counted."""
        names = {"names": {"terms": {"field": "_index", "size": 10_000}}}
        path, body = f"/{in_url(self._index)}/_search", {"query": query, "size": 0, "aggs": names}
        reply = self.connection.retry(lambda: self.connection.search_once(path, body))
        found = {}
        for bucket in reply.get("aggregations", {}).get("names", {}).get("buckets", []):
            index = Destination(self.connection, bucket["key"])
            if not index.block:
                index.check_storage()
                found[index.name] = index
            elif index.name == self._index:
                raise index.refusal(f"it is read-only ({index.block})")
            else:
                outcome.read_only.setdefault(index.name, bucket["doc_count"])
        return found

    def _check(self, backlog: Backlog) -> None:
        indices = [self._indices[name] for name in sorted(backlog.indices)]
        check_role(self.connection, indices)
        for index in indices:
            self.target.check(self.connection, index)
            if (
                backlog.versions[index.name].is_external
                and not self.source.accept_external_versions
            ):
                raise UserError(
                    f"{index.name} has external versions. A label would use up each document's "
                    "next version, and its writer's edit with that version would be refused. If "
                    "they rise by more than one, set source.accept_external_versions=true"
                )
        self.fields = FieldReader(self.connection, self._index, self.reads)
        for name in self.reads:
            self.fields.require(name, "source.text, and the keywords that the model reads")
        unmapped = (index for index in indices if not self.target.is_mapped(index))
        if any(map(self.target.joins_unnamed_searches, unmapped)):
            note = f"Searches that name no field will also match {self.target.name}"
            log.info("%s: docs/label.md says how to avoid that", printable(note))

    def _label(self, backlog: Backlog, everything: bool, outcome: Outcome) -> None:
        """This thread reads, another predicts, and the connection's threads write."""
        for index in map(self._indices.__getitem__, sorted(backlog.indices)):
            if not self.target.is_mapped(index):
                self.target.create(self.connection, index)
        pages = backlog.pages(self.connection, self._labelled if everything else {})
        with progress("Labelling", backlog.size) as bar, ThreadPoolExecutor(1) as predictor:
            plans = ordered_map(predictor, self._plans, _batches(pages, outcome), 1)
            for plan, refusals in self.connection.map(self._write, chain.from_iterable(plans)):
                bar.update(len(plan))
                for revision, step in plan:
                    if isinstance(step, Obstacle):
                        self._leave(outcome, revision, step)
                    elif step in refusals:
                        self._note(outcome, revision, refusals[step])
                    elif step:
                        outcome.written += 1
        self.refresh()

    def _plans(self, hits: list[Hit]) -> list[Updates]:
        """A plan for each page of a batch."""
        plan: Updates = []
        for hit, (label, probability) in zip(hits, self.answer(self.fields, hits), strict=True):
            # Nulls are written too: an update merges objects, and would keep an older label.
            answer = {"label": label, "probability": probability, "model": self.model}
            place = self.target, self._indices[hit["_index"]]
            step = updates.obstacle(hit, *place) or updates.item(hit, answer, *place)
            plan.append((Revision.of(hit), step))
        return [plan[start : start + PAGE] for start in range(0, len(plan), PAGE)]

    def _write(self, plan: Updates) -> tuple[Updates, dict[Any, Refusal]]:
        items = [step for _, step in plan if isinstance(step, bytes)]
        return plan, {one.item: one for one in bulk(self.connection, "/_bulk", items, queries=1)}

    def _note(self, outcome: Outcome, revision: Revision, refusal: Refusal) -> None:
        """Record a failed write. A 404 is a deleted document, which needs nothing."""
        if refusal.status == 409:
            _note_edits(outcome, [revision.id])
        elif refusal.status == 403 and "cluster_block_exception" in refusal.reason:
            outcome.read_only[revision.index_name] += 1
        elif refusal.status in (401, 403):
            raise failure(refusal.status, refusal.error)
        elif refusal.status != 404:
            self._leave(outcome, revision, Obstacle("the cluster refused them", refusal.reason))

    def _leave(self, outcome: Outcome, revision: Revision, obstacle: Obstacle) -> None:
        self.given_up.add(hash(revision))
        outcome.left[obstacle.kind] += 1
        outcome.examples.setdefault(obstacle.kind, f"{revision.id!r} ({obstacle.detail})")


def _batches(pages: Iterable[Page], outcome: Outcome) -> Iterator[list[Hit]]:
    batch, size = [], 0
    for page in pages:
        _note_edits(outcome, page.missed)
        batch += page.hits
        size += page.n_bytes + HIT_BYTES * len(page.hits)
        if size > BATCH_BYTES and batch:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _note_edits(outcome: Outcome, ids: list[str]) -> None:
    outcome.edited.update(ids[: MOST_IDS - len(outcome.edited)])
