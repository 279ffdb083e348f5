"""Writing a model's answers into someone's index. The index itself records what is left to do."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from math import isclose
from typing import Any

import orjson

from es_features.cluster.client.bulk import bulk
from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Transient, reason
from es_features.cluster.settings import Part, SourceSettings
from es_features.cluster.source.fields import Fields
from es_features.cluster.source.scroll import Hit, Page, all_of, in_url, scroll
from es_features.cluster.source.target import Target
from es_features.kernels.threads import ordered_map
from es_features.progress import progress

PAGE = 1_000  # documents in a search, and in a bulk request
# Prediction costs by the distinct word, so it takes many pages of short texts at a time.
BATCH_CHARS = 2**22
HIT_CHARS = 500  # what a hit weighs besides its text
ROUNDS = 5  # tries for a document that keeps being edited
MOST_IDS = 10_000  # that a later round asks for by name


@dataclass
class Outcome:
    written: int = 0
    #: Ids of the last round's documents that changed between read and write, up to `MOST_IDS`.
    edited: set[str] = field(default_factory=set)
    #: The cluster's reason, by id, for up to as many that it would not update.
    refused: dict[str, str] = field(default_factory=dict)


@dataclass
class Labeller:
    connection: Connection
    source: SourceSettings
    target: Target
    texts: list[str]  # the fields that the model reads
    model: str  # differs whenever answers may
    #: The label and probability of each hit.
    answer: Callable[[Fields, list[Hit]], Iterable[tuple[Any, Any]]]
    part: Part | None = None

    def __post_init__(self) -> None:
        self._index = self.source.index or ""
        self.fields = Fields(self.connection, self._index, self.texts)

    def preview(self, everything: bool, count: int) -> Page:
        """The first documents that `run` would read, after the same checks."""
        query = self._query(everything)
        self._check(self._indices(query))
        with closing(self._pages(query, count)) as pages:
            return next(pages, Page([], 0))

    def run(self, everything: bool) -> Outcome:
        """Label what lacks this model's answer or, with `everything`, what has another."""
        outcome, query = Outcome(), self._query(everything)
        wanted = query
        for _ in range(ROUNDS):
            self.connection.retry(partial(self._round, wanted, outcome), slow=True)
            if not outcome.edited:
                break
            ids = {"ids": {"values": list(outcome.edited)}}
            wanted = all_of(query, ids if len(outcome.edited) < MOST_IDS else None)
        return outcome

    def refresh(self) -> None:
        """Show searches what was written. Where the role forbids it, the index's interval will."""
        self.connection.request("POST", f"/{in_url(self._index)}/_refresh", allow=(403,))

    def _query(self, everything: bool) -> dict[str, Any]:
        lacking = {"bool": {"must_not": {"term": {f"{self.target.name}.model": self.model}}}}
        return all_of(self.source.query, None if everything else lacking)

    def _indices(self, query: dict[str, Any]) -> list[str]:
        """Only those with work to do count, so old ones may have become read-only."""
        names = {"names": {"terms": {"field": "_index", "size": 10_000}}}
        path, body = f"/{in_url(self._index)}/_search", {"query": query, "size": 0, "aggs": names}
        reply = self.connection.retry(lambda: self.connection.search_once(path, body))
        buckets = reply.get("aggregations", {}).get("names", {}).get("buckets", [])
        return [bucket["key"] for bucket in buckets]

    def _check(self, indices: list[str]) -> list[str]:
        """Returns those that lack our field."""
        unmapped = [index for index in indices if not self.target.check(self.connection, index)]
        self.fields = Fields(self.connection, self._index, self.texts)
        for name in self.texts:
            self.fields.require(name, "source.text")
        return unmapped

    def _pages(self, query: dict[str, Any], size: int) -> Generator[Page, None, None]:
        paths = [*self.fields.paths, self.target.root]
        body = {"query": query, "size": size, "_source": paths, "seq_no_primary_term": True}
        return scroll(self.connection, self._index, body, self.part)

    def _round(self, query: dict[str, Any], outcome: Outcome) -> None:
        """One scroll. This thread reads, another predicts, and the connection's threads write."""
        outcome.edited = set()
        if not (indices := self._indices(query)):
            return
        for index in self._check(indices):
            self.target.create(self.connection, index)
        lost: list[Transient] = []

        def pages() -> Iterator[list[Hit]]:
            try:
                for hits, bar.total in self._pages(query, PAGE):
                    if any(hit["_index"] not in indices for hit in hits):
                        raise Transient("an index appeared that has not been checked")
                    yield hits
            except Transient as error:  # what has been read is still worth writing
                lost.append(error)

        sent = 0
        with progress("Labelling", None) as bar, ThreadPoolExecutor(1) as predictor:
            updates = ordered_map(predictor, self._updates, self._batches(pages()), 1)
            for read, count, failed in self.connection.map(
                self._write, chain.from_iterable(updates)
            ):
                bar.update(read)
                sent += count
                outcome.written += count - len(failed)
                for item, result in failed:
                    _note(outcome, item, result)
        if sent:
            self.refresh()
        if lost:
            raise lost[0]

    def _batches(self, pages: Iterable[list[Hit]]) -> Iterator[list[Hit]]:
        batch, size = [], 0
        for hits in pages:
            texts = chain.from_iterable(self.fields.lines(hits, name) for name in self.texts)
            batch += hits
            size += sum(map(len, filter(None, texts))) + HIT_CHARS * len(hits)
            if size > BATCH_CHARS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _updates(self, hits: list[Hit]) -> list[list[bytes | None]]:
        """Pages of each hit's update, or None where it already has its answer."""
        items: list[bytes | None] = []
        for hit, (label, probability) in zip(hits, self.answer(self.fields, hits), strict=True):
            # Nulls are written too: an update merges objects, and would keep an older label.
            new = {"label": label, "probability": probability, "model": self.model}
            old = self.target.stored(hit)
            is_done = old and all(_same(old.get(key), value) for key, value in new.items())
            items.append(None if is_done else _update(hit, self.target.holding(new)))
        return [items[start : start + PAGE] for start in range(0, len(items), PAGE)]

    def _write(self, page: list[bytes | None]) -> tuple[int, int, list[tuple[bytes, Any]]]:
        items = list(filter(None, page))
        failed = bulk(self.connection, "/_bulk", items, allow=(400, 404, 409), queries=1)
        return len(page), len(items), failed


def _update(hit: Hit, change: dict[str, Any]) -> bytes:
    """It applies only to the version that was read, so it is safe to repeat and creates nothing."""
    action = {
        "_index": hit["_index"],
        "_id": hit["_id"],
        "if_seq_no": hit["_seq_no"],
        "if_primary_term": hit["_primary_term"],
    }
    if "_routing" in hit:
        action["routing"] = hit["_routing"]
    return b'{"update":%b}\n{"doc":%b}\n' % (orjson.dumps(action), orjson.dumps(change))


def _note(outcome: Outcome, item: bytes, result: dict[str, Any]) -> None:
    """Record a failed update. A 404 is a deleted document, which needs nothing."""
    id_ = orjson.loads(item.partition(b"\n")[0])["update"]["_id"]
    if result["status"] == 409 and len(outcome.edited) < MOST_IDS:
        outcome.edited.add(id_)
    elif result["status"] == 400 and len(outcome.refused) < MOST_IDS:
        outcome.refused[id_] = reason(400, result.get("error"))


def _same(old: Any, new: Any) -> bool:
    """The last digit of a sum can depend on the other documents in its batch."""
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, int | float) and isinstance(new, float):
        return isclose(old, new, rel_tol=1e-5, abs_tol=1e-5)
    return bool(old == new)
