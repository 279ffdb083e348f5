"""Writing a new generation, putting it live, and removing old ones."""

import secrets
import time
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from es_features.analysis.tokens import Tokens
from es_features.arrays import runs
from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import ScriptsForbidden, Transient, failure, parse
from es_features.cluster.published import generations
from es_features.cluster.published.generations import Generation
from es_features.errors import UserError
from es_features.progress import progress

GRACE = 24 * 3600  # seconds for which a retired generation outlives later publishing
BULK_TOKENS = 200_000  # about a megabyte
# Documents go in through a passing alias. Sent to a deleted index by name, they would recreate it.
LOADING = "-loading"


def publish(
    connection: Connection, rows: pl.DataFrame, tokens: Tokens, meta: dict[str, Any]
) -> bool:
    """Index the documents and put them live. Returns False if they already were."""
    alias = connection.settings.index
    current = _replaceable(connection, meta["job"])
    if current and current.meta["key"] == meta["key"]:
        return False
    for old in _owned(connection, meta["job"]):
        if old != current and time.time() - old.changed > GRACE:
            _delete(connection, old.name)

    splits = rows["split"].rle().struct.unnest()
    new = Generation(
        name=f"{alias}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}",
        alias=alias,
        splits=dict(zip(splits["value"], pairwise([0, *splits["len"].cum_sum()]), strict=True)),
        scripted=True,
        changed=time.time(),
        meta=meta,
    )
    try:
        _create(connection, new)
        _load(connection, new.name, rows, tokens)
        _seal(connection, new.name, len(rows))
        current = _replaceable(connection, meta["job"])  # loading may have taken long
    except BaseException:
        with suppress(Transient, UserError):  # once only: what is left expires by itself
            connection.send("DELETE", f"/{new.name}", None)
        raise
    _swap(connection, current, new)
    return True


def clean(connection: Connection, job: str) -> list[str]:
    """Delete every generation of this job, the live one included. Returns their names."""
    names = sorted(generation.name for generation in _owned(connection, job))
    for name in names:
        _delete(connection, name)
    return names


def _replaceable(connection: Connection, job: str) -> Generation | None:
    current, alias = generations.live(connection), connection.settings.index
    if current and (current.alias, current.meta["job"]) != (alias, job):
        raise UserError(f"{alias} belongs to another job: choose another cluster.index")
    return current


def _owned(connection: Connection, job: str) -> list[Generation]:
    alias = connection.settings.index
    found = generations.find(connection, f"{alias}-*").values()
    return [each for each in found if each and (each.alias, each.meta["job"]) == (alias, job)]


def _delete(connection: Connection, name: str) -> None:
    connection.request("DELETE", f"/{name}", allow=(404,))


def _template(name: str) -> Any:
    here = Path(__file__).parents[1]
    shipped = here / "index_templates"  # in a checkout it is at the root
    folder = shipped if shipped.is_dir() else here.parents[1] / "index_templates"
    return orjson.loads((folder / f"{name}.json").read_bytes())


def _create(connection: Connection, new: Generation) -> None:
    body, settings = _template("documents"), connection.settings
    counts = {"number_of_shards": settings.shards, "number_of_replicas": settings.replicas}
    body["settings"] |= {key: count for key, count in counts.items() if count is not None}
    body["aliases"] = {new.name + LOADING: {}}

    def attempt() -> None:
        body["mappings"] |= new.mapping()
        if generations.find(connection, new.name):  # a lost reply hid a success
            return
        reply = parse(connection.send("PUT", f"/{new.name}?timeout=10s", orjson.dumps(body)))
        if not reply.get("shards_acknowledged"):
            raise UserError("no node took the new index: the cluster may be out of disk space")

    try:
        connection.retry(attempt)
    except ScriptsForbidden:  # the index still serves the scan matcher
        new.scripted = False
        del body["settings"]["similarity"], body["mappings"]["properties"]["lemmas"]["similarity"]
        connection.retry(attempt)
    # Elasticsearch does not know these settings, and answers 400.
    connection.request("PUT", f"/{new.name}/_settings", _template("opensearch"), allow=(400,))


def _load(connection: Connection, name: str, rows: pl.DataFrame, tokens: Tokens) -> None:
    lemmas = pl.Series(tokens.lemmas, dtype=pl.String)
    rows = rows.select("id", "split", "label", "group", "length").with_row_index("row")

    def bulk(bounds: tuple[int, int]) -> int:
        start, stop = bounds
        part = tokens.rows(start, stop)
        words = lemmas.gather(part.ids).to_list()
        items = [
            b'{"index":{"_id":"%d"}}\n%b\n'
            % (row["row"], orjson.dumps(row | {"lemmas": " ".join(words[first:last])}))
            for row, (first, last) in zip(
                rows[start:stop].to_dicts(), pairwise(part.offsets.tolist()), strict=True
            )
        ]
        connection.retry(partial(_send_bulk, connection, name, items))
        return stop - start

    weights = tokens.offsets + 30 * np.arange(len(rows) + 1)  # a row's other fields weigh too
    with progress("Indexing", len(rows)) as bar:
        for count in connection.map(bulk, runs(weights, BULK_TOKENS)):
            bar.update(count)


def _send_bulk(connection: Connection, name: str, items: list[bytes]) -> None:
    """Send `items`, and leave in the list those to send again. Fixed ids make that safe."""
    path = f"/{name}{LOADING}/_bulk?require_alias=true&filter_path=items.*.status,items.*.error"
    results = [
        item["index"]
        for item in parse(connection.send("POST", path, b"".join(items))).get("items", [])
    ]
    if len(results) != len(items):
        raise Transient("a reply was cut short")
    failed = [i for i, result in enumerate(results) if result["status"] >= 300]
    items[:] = [items[i] for i in failed]
    if failed:
        raise failure(results[failed[0]]["status"], results[failed[0]].get("error"))


def _seal(connection: Connection, name: str, size: int) -> None:
    """Leave one read-only segment per shard, and verify the count.

    One segment searches faster, and cannot be split among threads: the scripted similarity
    keeps a document's frequency in an object that such threads would share.
    """

    def on_every_shard(action: str) -> None:
        reply = parse(connection.send("POST", f"/{name}/{action}", None, slow=True))
        if reply["_shards"]["failed"]:
            raise Transient(f"{action} failed on some shards")

    for action in ("_refresh", "_forcemerge?max_num_segments=1", "_refresh"):
        connection.retry(partial(on_every_shard, action))
    connection.request("PUT", f"/{name}/_settings", {"index.blocks.write": True})
    count = connection.search(name, {"size": 0, "track_total_hits": True})["total"]["value"]
    if count != size:
        raise UserError(f"the cluster holds {count:,} of the {size:,} documents sent: run again")


def _swap(connection: Connection, old: Generation | None, new: Generation) -> None:
    # An alias has one write index at most, so of two racing swaps the cluster refuses the second.
    actions = [
        {"add": {"index": new.name, "alias": new.alias, "is_write_index": True}},
        {"remove": {"index": new.name, "alias": new.name + LOADING}},
    ]
    if old:
        old.changed = time.time()
        connection.request("PUT", f"/{old.name}/_mapping", old.mapping())
        actions.append({"remove": {"index": old.name, "alias": new.alias}})
    connection.request("POST", "/_aliases", {"actions": actions}, allow=(400, 404, 500))
    if new.name not in generations.find(connection, new.alias):
        raise UserError(f"could not point {new.alias} to the new index: is another run using it?")
