"""The documents that `label` has to work on.

Their keys are listed first, and each page of documents is fetched when its turn comes. So no scroll
is open while the model works, however slow that is.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import orjson

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import incomplete, parse
from es_features.cluster.source.decimals import spelled_sources
from es_features.cluster.source.scroll import Hit, in_url

PAGE = 1_000  # documents in a search, and in a bulk request
FIRST_PAGE = 50  # documents that show how large the others may be
PAGE_BYTES = 2**23
#: What a search must ask for, so that `Backlog` can list its hits.
VERSIONS = {"version": True, "seq_no_primary_term": True}


class Revision(NamedTuple):
    """One state of one document. Every write makes a new one."""

    index_name: str
    id: str
    routing: str | None
    seq_no: int

    @classmethod
    def of(cls, hit: Hit) -> "Revision":
        return cls(hit["_index"], hit["_id"], hit.get("_routing"), hit["_seq_no"])


class Page(NamedTuple):
    #: A hit also has its `_source` as `spelled`, unless no update would change its numbers.
    hits: list[Hit]
    #: The ids of the documents that were edited or deleted since they were listed.
    missed: list[str]
    n_bytes: int


@dataclass
class VersionCount:
    """Compares the versions of an index's documents with the writes that its shards have seen.

    The server's own versions count a document's writes, and sequence numbers count a shard's.
    Versions that add up to more writes than there have been must come from outside.
    """

    shards: int
    documents: int = 0
    versions: int = 0
    writes: int = 0  # the most that one shard is known to have seen
    one_too_high: bool = False
    sum_too_high: bool = False
    is_shrunk: bool = False  # Merged shards repeat their sequence numbers, which voids the sum.

    def add(self, version: int, seq_no: int) -> None:
        self.documents += 1
        self.versions += version
        self.writes = max(self.writes, seq_no + 1)
        self.one_too_high |= version > seq_no + 1
        self.sum_too_high |= self.versions > self.shards * self.writes
        self.is_shrunk |= self.documents > self.shards * self.writes

    @property
    def is_external(self) -> bool:
        return self.one_too_high or (self.sum_too_high and not self.is_shrunk)


class Backlog:
    """The revisions of listed hits, kept in `file` so that memory does not grow with the index.

    `shards` has the number of each index's shards, and `skipped` the hashes of revisions to omit.
    """

    def __init__(
        self,
        file: IO[bytes],
        listed: Iterable[list[Hit]],
        shards: Mapping[str, int],
        skipped: Container[int],
    ) -> None:
        self._file, self.size = file, 0
        self.indices: set[str] = set()
        self.versions = {name: VersionCount(count) for name, count in shards.items()}
        file.seek(0)
        file.truncate()
        for hits in listed:
            for hit in hits:
                self.versions[hit["_index"]].add(hit["_version"], hit["_seq_no"])
            wanted = [one for one in map(Revision.of, hits) if hash(one) not in skipped]
            self.size += len(wanted)
            self.indices.update(one.index_name for one in wanted)
            file.write(orjson.dumps(wanted, default=tuple) + b"\n")

    def pages(self, connection: Connection, labelled: dict[str, Any]) -> Iterator[Page]:
        """The listed documents, whole. A hit has `matched_queries` if it matches `labelled`."""
        self._file.seek(0)
        revisions = map(Revision._make, chain.from_iterable(map(orjson.loads, self._file)))
        size = min(FIRST_PAGE, PAGE)
        while chunk := list(islice(revisions, size)):
            by_index, n_bytes = defaultdict(list), 0
            for revision in chunk:
                by_index[revision.index_name].append(revision)
            for wanted in by_index.values():
                yield (page := _fetch(connection, wanted, labelled))
                n_bytes += page.n_bytes
            size = max(1, min(PAGE, PAGE_BYTES * len(chunk) // n_bytes))


def _fetch(connection: Connection, wanted: list[Revision], labelled: dict[str, Any]) -> Page:
    """Read from the concrete index, because a role may show fewer fields through an alias.

    The whole `_source` is read, since a server that filters it also respells its numbers.
    """
    ids = {"ids": {"values": [revision.id for revision in wanted]}}
    # One id may be in several shards, under other routings. The sequence numbers tell them apart.
    numbers = {"terms": {"_seq_no": [revision.seq_no for revision in wanted]}}
    named = {"bool": {"filter": labelled, "_name": "labelled"}}
    query = {"bool": {"filter": [ids, numbers], "should": [named] if labelled else []}}
    body = {"query": query, "size": 2 * len(wanted), "sort": ["_doc"], "seq_no_primary_term": True}

    def attempt() -> tuple[bytes, list[Hit]]:
        path = f"/{in_url(wanted[0].index_name)}/_search"
        data = connection.send("POST", path, orjson.dumps(body), queries=1)
        if problem := incomplete(reply := parse(data)):
            raise problem
        return data, reply["hits"]["hits"]

    data, hits = connection.retry(attempt)
    for hit, spelled in zip(hits, spelled_sources(data) or [], strict=False):
        hit["spelled"] = spelled
    found = {Revision.of(hit): hit for hit in hits}
    missed = [revision.id for revision in wanted if revision not in found]
    return Page([found[revision] for revision in wanted if revision in found], missed, len(data))
