"""Generations: the indices that we create, each written once and put live by an alias."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from es_features.cluster.client.connection import Connection
from es_features.errors import UserError

FORMAT = 2  # Format 1 had no keywords and no corrections.
STAMP = "%Y%m%d-%H%M%S"  # a generation is named <alias>-<UTC time>-<random>
MARK = "es_features"  # our key in a mapping's `_meta`


class Generation(BaseModel):
    """What a generation's mapping records about it."""

    format: int = FORMAT
    name: str
    alias: str
    splits: dict[str, tuple[int, int]]  # each split's first row, and the row after its last
    scripted: bool  # whether it has the similarity that span_near needs
    weighted: bool = False  # whether its documents have weights
    fixed_part: str = ""  # a digest of all that it holds, apart from the labels
    corrections: list[tuple[int, str | None]] = []  # rows, and the labels that replace their own
    changed: float  # when it was created or, later, retired
    owner: str = "its owner is not recorded"  # for messages; meta["job"] is the owner's id
    meta: dict[str, Any]  # the local index's meta, and the job's id

    @property
    def created(self) -> datetime:
        stamp = self.name.removeprefix(f"{self.alias}-").rpartition("-")[0]
        return datetime.strptime(stamp, STAMP).replace(tzinfo=UTC)

    def mapping(self) -> dict[str, Any]:
        return {"_meta": {MARK: self.model_dump()}}


def find(connection: Connection, pattern: str) -> dict[str, Generation | None]:
    """The indices behind a name or pattern, with None for those that we did not create."""
    found: dict[str, Generation | None] = {}
    for name, index in connection.request("GET", f"/{pattern}/_mapping", allow=(404,)).items():
        if not isinstance(index, dict) or "mappings" not in index:
            raise UserError("cluster.url does not point to Elasticsearch or OpenSearch")
        record = index["mappings"].get("_meta", {}).get(MARK)
        # Someone's clone of our index carries our record, but under another name.
        if not isinstance(record, dict) or record.get("name") != name:
            found[name] = None
        elif record["format"] > FORMAT:
            raise UserError(f"index {name} was written by a newer es-features: upgrade this one")
        else:
            found[name] = Generation.model_validate(record)
    return found


def live(connection: Connection) -> Generation | None:
    """The generation behind `cluster.index`, or None when that name is free."""
    alias = connection.settings.index
    found = list(find(connection, alias).values())
    if not found:
        return None
    if len(found) > 1 or found[0] is None:
        raise UserError(f"{alias} was not created by es-features: choose another cluster.index")
    return found[0]


def update(connection: Connection, generation: Generation) -> None:
    connection.request("PUT", f"/{generation.name}/_mapping", generation.mapping())


def delete(connection: Connection, name: str) -> None:
    connection.request("DELETE", f"/{name}", allow=(404,))


def size(connection: Connection, name: str) -> int | None:
    """Bytes on disk, replicas included, unless the cluster does not tell."""
    stats = connection.request("GET", f"/{name}/_stats/store", allow=(400, 403, 404, 410))
    found: int | None = stats.get("_all", {}).get("total", {}).get("store", {}).get("size_in_bytes")
    return found
