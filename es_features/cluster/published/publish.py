"""Writing a new generation, putting it live, and removing expired ones."""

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
from es_features.cluster.client.bulk import bulk
from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import ScriptsForbidden, Transient, parse
from es_features.cluster.published import generations
from es_features.cluster.published.generations import Generation
from es_features.cluster.published.identity import Owner
from es_features.cluster.published.ownership import owned, replaceable
from es_features.errors import UserError
from es_features.kernels.arrays import runs
from es_features.progress import progress

GRACE = 24 * 3600  # seconds for which a retired generation outlives later publishing
BULK_TOKENS = 200_000  # about a megabyte
# Documents go in through a passing alias. Sent to a deleted index by name, they would recreate it.
LOADING = "-loading"
OPTIONAL = {"max_result_window", "queries.cache.enabled"}  # Elastic Serverless refuses these


def publish(
    connection: Connection, rows: pl.DataFrame, tokens: Tokens, meta: dict[str, Any], owner: Owner
) -> bool:
    """Index the documents and put them live. Returns False if they already were."""
    alias, meta = connection.settings.index, meta | {"job": owner.id}
    current = replaceable(connection, owner)
    live = current.name if current else None
    fresh = bool(current and current.meta["key"] == meta["key"])
    for old in owned(connection, owner):
        # Signing again covers a folder that has moved, and an index that is taken over.
        signed = meta if fresh and old.name == live else old.meta | {"job": owner.id}
        if not fresh and old.name != live and time.time() - old.changed > GRACE:
            generations.delete(connection, old.name)
        elif (old.meta, old.owner) != (signed, owner.name):
            old.meta, old.owner = signed, owner.name
            generations.update(connection, old)
    if fresh:
        return False

    splits = rows["split"].rle().struct.unnest()
    new = Generation(
        name=f"{alias}-{time.strftime(generations.STAMP, time.gmtime())}-{secrets.token_hex(4)}",
        alias=alias,
        splits=dict(zip(splits["value"], pairwise([0, *splits["len"].cum_sum()]), strict=True)),
        scripted=True,
        weighted="weight" in rows,
        owner=owner.name,
        changed=time.time(),
        meta=meta,
    )
    try:
        _create(connection, new)
        _load(connection, new.name, rows, tokens)
        _seal(connection, new.name, len(rows))
        current = replaceable(connection, owner)  # loading may have taken long
    except BaseException:
        with suppress(Transient, UserError):  # once only: what is left expires by itself
            connection.send("DELETE", f"/{new.name}", None)
        raise
    _swap(connection, current, new)
    return True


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
        if not generations.find(connection, new.name):  # or else a lost reply hid a success
            parse(connection.send("PUT", f"/{new.name}?timeout=10s", orjson.dumps(body)))

    while True:
        try:
            connection.retry(attempt)
            break
        except UserError as error:
            if isinstance(error, ScriptsForbidden) and new.scripted:
                new.scripted = False  # the index still serves the scan matcher
                del body["settings"]["similarity"]
                del body["mappings"]["properties"]["lemmas"]["similarity"]
            elif refused := [
                key for key in OPTIONAL & body["settings"].keys() if key in str(error)
            ]:
                for key in refused:
                    del body["settings"][key]
            else:
                raise
    # Elasticsearch does not know the first of these settings, and answers 400. The second makes
    # OpenSearch map word positions into memory, where it would read them by system calls.
    connection.request("PUT", f"/{new.name}/_settings", _template("opensearch"), allow=(400,))
    try:  # a busy cluster answers before the shards have started; a search waits for them all
        connection.search(new.name, {"size": 0})
    except UserError as error:
        raise UserError(
            f"the new index's shards did not start, perhaps for lack of disk space: {error}"
        ) from None


def _load(connection: Connection, name: str, rows: pl.DataFrame, tokens: Tokens) -> None:
    lemmas = pl.Series(tokens.lemmas, dtype=pl.String)
    fields = pl.col("id", "split", "label", "group", "length"), pl.col("^weight$")
    rows = rows.select(*fields).with_row_index("row")

    def send(bounds: tuple[int, int]) -> int:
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
        bulk(connection, f"/{name}{LOADING}/_bulk?require_alias=true", items)  # ids allow repeats
        return stop - start

    weights = tokens.offsets + 30 * np.arange(len(rows) + 1)  # a row's other fields weigh too
    with progress("Indexing", len(rows)) as bar:
        for count in connection.map(send, runs(weights, BULK_TOKENS)):
            bar.update(count)


def _seal(connection: Connection, name: str, size: int) -> None:
    """Leave one read-only segment per shard, and verify the count.

    One segment searches faster, and cannot be split among threads: the scripted similarity
    keeps a document's frequency in an object that such threads would share.
    """

    def on_every_shard(action: str) -> None:
        reply = parse(connection.send("POST", f"/{name}/{action}", None, allow=(410,), slow=True))
        if reply and reply["_shards"]["failed"]:  # Serverless has no force merge, and answers 410
            raise Transient(f"{action} failed on some shards")

    # A merge goes on when its request is dropped, and the next request waits for it.
    for action in ("_refresh", "_forcemerge?max_num_segments=1", "_refresh"):
        connection.retry(partial(on_every_shard, action), slow=True)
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
        generations.update(connection, old)
        actions.append({"remove": {"index": old.name, "alias": new.alias}})
    connection.request("POST", "/_aliases", {"actions": actions}, allow=(400, 404, 500))
    if new.name not in generations.find(connection, new.alias):
        raise UserError(f"could not point {new.alias} to the new index: is another run using it?")
