"""Creating a generation's empty index, on a cluster whose operator's templates shape it too."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import orjson

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Refused, ScriptsForbidden, Unavailable, parse
from es_features.cluster.published import generations
from es_features.cluster.published.generations import Generation
from es_features.errors import UserError

# Documents go in through a temporary alias, so that they cannot recreate a deleted index.
LOADING = "-loading"
# A setting here is left out if the server refuses it. Elastic Serverless refuses the first two,
# OpenSearch the next two, and Elasticsearch the last two.
OPTIONAL = (
    "max_result_window",
    "queries.cache.enabled",
    "mode",
    "mapping.source.mode",
    "append_only.enabled",
    "derived_source.enabled",
)


def create(connection: Connection, new: Generation) -> bool:
    """Create the index and wait for its shards. Returns whether its documents need a routing."""
    body, settings = _template("documents"), connection.settings
    counts = {"number_of_shards": settings.shards, "number_of_replicas": settings.replicas}
    body["settings"] |= {key: count for key, count in counts.items() if count is not None}
    body["aliases"] = {new.name + LOADING: {}}
    try:
        _put(connection, new, body)
    except Refused as error:
        raise UserError(f"{error}{_suspects(connection, new.name)}") from None
    mapping = connection.request("GET", f"/{new.name}/_mapping")[new.name]["mappings"]
    # Elasticsearch adds a template's includes and excludes to ours, so no request can undo them.
    for field in body["mappings"]["properties"]:
        if not _is_kept(field, mapping.get("_source", {})) or field in mapping.get("runtime", {}):
            problem = f"the new index would not return its field {field!r} as it is sent"
            raise UserError(problem + _suspects(connection, new.name))
    # Elasticsearch does not know the first of these settings, and answers 400. The second makes
    # OpenSearch map word positions into memory, where it would read them by system calls.
    connection.request("PUT", f"/{new.name}/_settings", _template("opensearch"), allow=(400,))
    try:  # A busy cluster answers before the shards have started, but a search waits for them all.
        connection.search(new.name, {"size": 0})
    except Unavailable as error:
        raise UserError(
            f"the new index's shards did not start, perhaps for lack of disk space: {error}"
        ) from None
    return bool(mapping.get("_routing", {}).get("required"))


def _template(name: str) -> Any:
    here = Path(__file__).parents[1]
    shipped = here / "index_templates"  # In a checkout, the folder is at the root instead.
    folder = shipped if shipped.is_dir() else here.parents[1] / "index_templates"
    return orjson.loads((folder / f"{name}.json").read_bytes())


def _put(connection: Connection, new: Generation, body: dict[str, Any]) -> None:
    """Send the request, and again without each part that the server refuses and we can spare."""

    def attempt() -> None:
        body["mappings"] |= new.mapping()
        if not generations.find(connection, new.name):  # A lost reply may have hidden a success.
            parse(connection.send("PUT", f"/{new.name}?timeout=10s", orjson.dumps(body)))

    while True:
        try:
            return connection.retry(attempt)
        except ScriptsForbidden:
            if not new.scripted:
                raise
            new.scripted = False  # The index still serves the scan matcher.
            del body["settings"]["similarity"]
            del body["mappings"]["properties"]["lemmas"]["similarity"]
        except Refused as error:
            refused = [key for key in OPTIONAL if f"index.{key}" in str(error)]
            if not body["settings"].keys() & refused:
                raise
            body["settings"] = {k: v for k, v in body["settings"].items() if k not in refused}


def _is_kept(field: str, source: dict[str, Any]) -> bool:
    included = _matches(field, source.get("includes") or ["*"])
    return included and not _matches(field, source.get("excludes", []))


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _suspects(connection: Connection, name: str) -> str:
    """The end of an error message, which names the templates that apply to an index, if any do."""
    advice = "choose another cluster.index, or ask the cluster's operator"
    listed = connection.request("GET", "/_index_template", allow=(403, 404))
    if not listed:  # The role may not list templates.
        return f". An index template that matches {name} may be the cause: {advice}"
    # Of the composable templates only the one of highest priority applies, and then no legacy one.
    ranked = [
        (each["index_template"].get("priority", 0), each["name"])
        for each in listed["index_templates"]
        if _matches(name, each["index_template"]["index_patterns"])
    ]
    legacy = {} if ranked else connection.request("GET", "/_template", allow=(403, 404, 410))
    names = [key for key, each in legacy.items() if _matches(name, each["index_patterns"])]
    found = max(ranked)[1] if ranked else " and ".join(sorted(names))
    return found and f". The index template {found} applies to it: {advice}"
