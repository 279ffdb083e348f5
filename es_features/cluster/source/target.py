"""The one field that `label` writes in someone's index, and how it is told from theirs."""

import re
from dataclasses import dataclass
from functools import reduce
from typing import Any

from es_features.cluster.client.connection import Connection
from es_features.cluster.source.destination import Destination
from es_features.cluster.source.mapping import is_object, mapped_fields, prefixes
from es_features.cluster.source.scroll import in_url, scroll
from es_features.errors import UserError

# The mark is on our own field, because the mapping's `_meta` can only be replaced as a whole.
MARK = {"made_by": "es-features"}
KEYS = {"label", "probability", "model"}
_VERSION = re.compile("[0-9a-f]{16}(-[0-9a-f]{8})?")  # a model's, from `store.versions`
# The second type of each pair is what dynamic mapping makes of our labels in a reindex.
_LABEL_TYPES = {"keyword": ("keyword", "text"), "double": ("double", "float")}


@dataclass(frozen=True)
class Target:
    name: str  # of an object field, perhaps dotted
    label_type: str

    def stored(self, source: dict[str, Any]) -> dict[str, Any] | None:
        """Our answer in a document: empty if it has none, and None if the field is taken."""
        node, keys = source, self.name.split(".")
        for depth, key in enumerate(keys):
            rest = ".".join(keys[depth:])
            if any(_overlap(other, rest) for other in node if other.startswith(f"{key}.")):
                return None
            if node.get(key) is None:
                return {}
            if not isinstance(node := node[key], dict):
                return None
        is_ours = node.keys() >= KEYS and _VERSION.fullmatch(str(node["model"]))
        return node if is_ours or not node else None

    def placed(self, answer: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
        """A copy of a document that has `answer` in this field."""

        def place(node: dict[str, Any], key: str, *inner: str) -> dict[str, Any]:
            child = node.get(key) or {}
            return node | {key: place(child, *inner) if inner else child | answer}

        return place(source, *self.name.split("."))

    def answered_by(self, version: str) -> dict[str, Any]:
        """The query for documents that have the answer of this version of a model.

        A reindex may have made `model` a text field, whose whole value is in `model.keyword`.
        """
        field, whole = f"{self.name}.model", f"{self.name}.model.keyword"
        plain = {
            "filter": {"match_phrase": {field: version}},
            "must_not": {"exists": {"field": whole}},
        }
        return {"bool": {"should": [{"bool": plain}, {"term": {whole: version}}]}}

    def is_mapped(self, index: Destination) -> bool:
        """Whether `label` has added this field to the index's mapping."""
        return bool(self._definition(index, "model").get("meta") == MARK)

    def check(self, connection: Connection, index: Destination) -> None:
        """Refuse an index where the field is someone else's, or where it cannot be added."""
        along = [index.mapped[name] for name in prefixes(self.name) if name in index.mapped]
        if any(not is_object(one) or one.get("enabled") is False for one in along):
            raise self._foreign(index)
        if not self.is_mapped(index):
            # With `dynamic: false`, documents may hold a field that no mapping or query shows.
            dynamic = [str(one.get("dynamic")).lower() for one in (index.mapping, *along)]
            in_use = any(f"{name}.".startswith(f"{self.name}.") for name in index.mapped)
            if in_use or any(value.startswith("false") for value in dynamic):
                found = connection.retry(lambda: self._has_answers(connection, index), slow=True)
                if in_use and not found:
                    raise self._foreign(index)
            self._check_room(index)
            # An empty change needs the same privilege as a real one.
            connection.request("PUT", f"/{in_url(index.name)}/_mapping", {"properties": {}})
        label_type = self._definition(index, "label").get("type", self.label_type)
        if label_type not in _LABEL_TYPES[self.label_type]:
            raise UserError(
                f"{self.name}.label in {index.name} was made for another kind of model, and a "
                "field cannot change between names and numbers: set another source.write_to"
            )

    def create(self, connection: Connection, index: Destination) -> None:
        """Add the field to the mapping. What a reindex has already made of it keeps its type."""
        types = {"label": self.label_type, "probability": "double", "model": "keyword"}
        fields = {key: self._definition(index, key) or {"type": types[key]} for key in types}
        fields["model"] = fields["model"] | {"meta": MARK}
        body = reduce(
            lambda inner, key: {"properties": {key: inner}},
            reversed(self.name.split(".")),
            {"properties": fields},
        )
        connection.request("PUT", f"/{in_url(index.name)}/_mapping", body)

    def joins_unnamed_searches(self, index: Destination) -> bool:
        """A search that names no field reads every field whose name starts with no underscore."""
        default = index.settings.get("query.default_field", "*")
        searches_all = "*" in (default if isinstance(default, list) else default.split(","))
        return searches_all and not self.name.startswith("_")

    def _definition(self, index: Destination, key: str) -> dict[str, Any]:
        return mapped_fields(index.mapping).get(f"{self.name}.{key}", {})

    def _has_answers(self, connection: Connection, index: Destination) -> bool:
        """Whether any document has an answer of ours. Anything else in the field is refused."""
        found = False
        for hits in scroll(connection, index.name, {"_source": prefixes(self.name)[:1]}):
            answers = [self.stored(hit.get("_source", {})) for hit in hits]
            if None in answers:
                raise self._foreign(index)
            found |= any(answers)
        return found

    def _check_room(self, index: Destination) -> None:
        concrete = mapped_fields(index.mapping)
        used = sum(1 + len(one.get("fields", {})) for one in concrete.values())
        new = {*prefixes(self.name), *(f"{self.name}.{key}" for key in KEYS)} - concrete.keys()
        needs = {
            "total_fields": (used + len(index.mapping.get("runtime", {})) + len(new), 1000),
            "depth": (self.name.count(".") + 2, 20),
        }
        for limit, (needed, default) in needs.items():
            if needed > int(index.settings.get(f"mapping.{limit}.limit", default)):
                raise index.refusal(f"{self.name} would exceed its index.mapping.{limit}.limit")

    def _foreign(self, index: Destination) -> UserError:
        return UserError(
            f"{index.name} has a field at {self.name!r} that es-features did not create: "
            "set source.write_to to a new name"
        )


def _overlap(one: str, other: str) -> bool:
    """Whether two dotted names are the same field, or one is inside the other."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")
