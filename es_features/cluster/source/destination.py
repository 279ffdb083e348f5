"""One concrete index that `label` writes to, and whether an update can harm it."""

from typing import Any

from es_features.cluster.client.connection import Connection
from es_features.cluster.source.mapping import mapped_fields
from es_features.cluster.source.scroll import in_url
from es_features.errors import UserError

# A mode that is not listed may be new, and may keep documents in a form that an update damages.
SAFE_MODES = ("standard", "lookup", "logsdb")
_READ_ONLY = ("blocks.write", "blocks.read_only")
_NO_UPDATES = ("append_only.enabled", "disable_sequence_numbers")


class Destination:
    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        (about,) = connection.request("GET", f"/{in_url(name)}?flat_settings=true").values()
        self.data_stream: str | None = about.get("data_stream")
        self.mapping: dict[str, Any] = about["mappings"]
        self.settings = {key.removeprefix("index."): v for key, v in about["settings"].items()}
        # Elastic Serverless does not tell the number, so there we assume the most that can be.
        self.shards = int(self.settings.get("number_of_shards", 1024))
        #: The fields as queries see them, where a runtime field hides another of the same name.
        self.mapped = mapped_fields(self.mapping) | {
            name: {"type": "runtime"} for name in self.mapping.get("runtime", {})
        }
        #: The setting that makes the index read-only, if one does.
        self.block = self._first_set(_READ_ONLY)
        #: Why a document cannot be written back whole, if it cannot.
        self.against_rewriting = self._against_rewriting()

    def refusal(self, why: str) -> UserError:
        return UserError(
            f"{self.name} cannot be labelled, as {why}. Leave it out of source.index, "
            "or use `es-features predict`"
        )

    def check_storage(self) -> None:
        """An update indexes the document anew from its `_source`, which must therefore be whole."""
        source, mode = self.mapping.get("_source", {}), self.settings.get("mode", "standard")
        usual = "synthetic" if mode == "logsdb" else "stored"
        kept = self.settings.get("mapping.source.mode", source.get("mode", usual)).lower()
        if mode.lower() not in SAFE_MODES:
            raise self.refusal(f"updates are not known to be safe with index.mode={mode}")
        if source.get("enabled") is False or kept == "disabled":
            raise self.refusal("its _source is disabled, and an update needs that")
        if source.get("includes") or source.get("excludes"):
            raise self.refusal("its _source has includes or excludes: an update would lose fields")
        if kept != "stored" or self._first_set(("derived_source.enabled",)):
            raise self.refusal("its _source is synthetic or derived: an update could change fields")
        if setting := self._first_set(_NO_UPDATES):
            raise self.refusal(f"it takes no updates ({setting})")

    def _first_set(self, switches: tuple[str, ...]) -> str | None:
        return next((f"index.{key}" for key in switches if self.settings.get(key) == "true"), None)

    def _against_rewriting(self) -> str | None:
        if self.settings.get("final_pipeline", "_none") != "_none":
            return "the index's final_pipeline would run"
        if self.settings.get("search.default_pipeline", "_none") != "_none":
            return "the index's search pipeline may change what a search returns"
        types = {definition.get("type", "") for definition in self.mapped.values()}
        if any("vector" in type_ or "semantic" in type_ for type_ in types):
            return "a search may leave the index's vectors out"
        return None
