"""Fields by the names that queries use, read from each hit's `_source`."""

from collections.abc import Iterable
from typing import Any

import orjson

from es_features.cluster.client.connection import Connection
from es_features.cluster.source.mapping import Mapped, mapped_fields
from es_features.cluster.source.scroll import Hit, in_url
from es_features.errors import UserError

SAMPLE = 500  # A field that is not indexed must show in one of so many documents.


class FieldReader:
    """Some fields of `index`, which may be an alias, a pattern or a data stream."""

    def __init__(self, connection: Connection, index: str, names: Iterable[str]) -> None:
        self._connection, self._index = connection, index
        found = connection.request("GET", f"/{in_url(index)}/_mapping", allow=(404,))
        if not found:
            raise UserError(f"the cluster has no index {index}: check source.index")
        mappings = [mapped_fields(one["mappings"]) for one in found.values()]
        self._paths = {
            name: sorted({_source_path(mapped, name) for mapped in mappings}) for name in names
        }

    @property
    def paths(self) -> list[str]:
        """What a search must ask for in `_source`."""
        return [path for paths in self._paths.values() for path in paths]

    def values(self, hits: list[Hit], name: str) -> list[list[str] | None]:
        """Each hit's values as text, or None if it lacks the field."""
        first, *others = self._paths[name]
        found = [_values(hit.get("_source"), first) for hit in hits]
        for path in others:  # The indices may map one name in different ways.
            found = [v or _values(h.get("_source"), path) for v, h in zip(found, hits, strict=True)]
        return found

    def lines(self, hits: list[Hit], name: str) -> list[str | None]:
        """Each hit's values as one text."""
        return ["\n".join(values) if values else None for values in self.values(hits, name)]

    def require(self, name: str, setting: str) -> None:
        """Refuse a misspelt field, or one that is indexed but not kept, as with `copy_to`."""
        query = {"bool": {"must": {"match_all": {}}, "should": {"exists": {"field": name}}}}
        for size in (1, SAMPLE):
            body = {"query": query, "size": size, "_source": self._paths[name]}
            hits = self._connection.search(in_url(self._index), body)["hits"]
            if not hits or any(values is not None for values in self.values(hits, name)):
                return
        raise UserError(
            f"no document in {self._index} has a field {name!r} in its _source: check {setting}"
        )


def _source_path(mapped: Mapped, name: str) -> str:
    """A multi-field has the values of its parent, and an alias those of its target."""
    if mapped.get(name, {}).get("type") == "alias":
        return _source_path(mapped, mapped[name]["path"])
    parent, _, last = name.rpartition(".")
    return parent if last in mapped.get(parent, {}).get("fields", {}) else name


def _values(node: Any, path: str) -> list[str] | None:
    """The values at `path`, each of whose dots may be a level of nesting or part of a key."""
    if isinstance(node, dict):
        if type(text := node.get(path)) is str:
            return [text]
        keys = [key for key in node if f"{path}.".startswith(f"{key}.")]
        parts = [_values(node[key], path[len(key) + 1 :]) for key in keys]
    elif isinstance(node, list):
        parts = [_values(item, path) for item in node] or [None if path else []]
    elif node is None or path:
        return None
    else:
        return [node if isinstance(node, str) else orjson.dumps(node).decode()]
    found = [part for part in parts if part is not None]
    return [value for part in found for value in part] if found else None
