"""The one field that we write in someone's index, and when it is safe to."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from es_features.cluster.client.connection import Connection
from es_features.cluster.source.fields import mappings_along
from es_features.cluster.source.scroll import Hit, in_url, scroll
from es_features.errors import UserError

# On our own field: the mapping's `_meta` is its owner's, and can only be replaced whole.
MARK = {"made_by": "es-features"}
KEYS = {"label", "probability", "model"}
_NO_UPDATES = "blocks.write blocks.read_only append_only.enabled"


@dataclass(frozen=True)
class Target:
    name: str  # of an object field, perhaps dotted
    label_type: str

    @property
    def root(self) -> str:
        """What a search must ask for in `_source`, for `stored`."""
        return self.name.partition(".")[0]

    def holding(self, value: Any) -> Any:
        """A document that has `value` in this field."""
        return reduce(lambda inner, key: {key: inner}, reversed(self.name.split(".")), value)

    def stored(self, hit: Hit) -> dict[str, Any]:
        """What a hit has in this field. An update merges objects, but would replace all else."""
        node = hit.get("_source", {})
        for key in self.name.split("."):
            if (node := node.get(key)) is None:
                return {}
            if not isinstance(node, dict):
                raise self._foreign(hit["_index"])
        return node  # type: ignore[no-any-return]

    def check(self, connection: Connection, index: str) -> bool:
        """Refuse a concrete index that an update could harm. Returns whether it has our field."""
        (about,) = connection.request("GET", f"/{in_url(index)}?flat_settings=true").values()
        mapping = about["mappings"]
        if reason := _obstacle(mapping.get("_source", {}), about["settings"]):
            raise UserError(
                f"{index} cannot be labelled, as {reason}. Leave it out of source.index, "
                "or use `es-features predict`"
            )
        along = mappings_along(mapping, self.name)
        if any(
            one.get("type", "object") != "object" or one.get("enabled") is False for one in along
        ):
            raise self._foreign(index)
        if len(along) <= self.name.count("."):
            dynamic = [one["dynamic"] for one in (mapping, *along) if "dynamic" in one]
            if dynamic and str(dynamic[-1]).lower().startswith("false"):
                connection.retry(lambda: self._check_unmapped(connection, index), slow=True)
            return False
        fields = along[-1].get("properties", {})
        if fields.get("model", {}).get("meta") != MARK:
            raise self._foreign(index)
        if fields.get("label", {}).get("type") != self.label_type:
            raise UserError(
                f"{self.name}.label in {index} was made for another kind of model, and a field "
                "cannot change between names and numbers: set another source.write_to"
            )
        return True

    def create(self, connection: Connection, index: str) -> None:
        body: dict[str, Any] = {
            "properties": {
                "label": {"type": self.label_type},
                "probability": {"type": "double"},
                "model": {"type": "keyword", "meta": MARK},
            }
        }
        for key in reversed(self.name.split(".")):
            body = {"properties": {key: body}}
        connection.request("PUT", f"/{in_url(index)}/_mapping", body)

    def _check_unmapped(self, connection: Connection, index: str) -> None:
        """With `dynamic: false`, documents may hold a field that no mapping or query shows."""
        for page in scroll(connection, index, {"size": 5_000, "_source": [self.name]}):
            if any(found and found.keys() != KEYS for found in map(self.stored, page.hits)):
                raise self._foreign(index)

    def _foreign(self, index: str) -> UserError:
        return UserError(
            f"{index} has a field at {self.name!r} that es-features did not create: "
            "set source.write_to to a new name"
        )


def _obstacle(source: dict[str, Any], settings: dict[str, Any]) -> str | None:
    """An update indexes the document anew from its `_source`, which must therefore be whole."""
    kind = settings.get("index.mode")
    usual = "synthetic" if kind == "logsdb" else "stored"
    mode = settings.get("index.mapping.source.mode", source.get("mode", usual)).lower()
    if source.get("enabled") is False or mode == "disabled":
        return "its _source is disabled, and an update needs that"
    if source.get("includes") or source.get("excludes"):
        return "its _source has includes or excludes, so an update would lose the other fields"
    if kind == "time_series":
        return "a time-series index takes no updates"
    if mode != "stored" or settings.get("index.derived_source.enabled") == "true":
        return "its _source is synthetic or derived, so an update could change other fields"
    blocks = [key for key in _NO_UPDATES.split() if settings.get(f"index.{key}") == "true"]
    return f"it takes no updates (index.{blocks[0]})" if blocks else None
