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
from es_features.cluster.client.failures import Transient, failure, parse
from es_features.cluster.published import corrections, generations
from es_features.cluster.published.creation import LOADING, create
from es_features.cluster.published.generations import Generation
from es_features.cluster.published.identity import Owner
from es_features.cluster.published.ownership import owned, replaceable
from es_features.errors import UserError
from es_features.kernels.arrays import runs
from es_features.progress import progress

GRACE = 24 * 3600  # seconds for which a replaced generation is kept, for runs that still read it
BULK_TOKENS = 200_000  # about a megabyte


def publish(
    connection: Connection,
    rows: pl.DataFrame,
    tokens: Tokens,
    meta: dict[str, Any],
    owner: Owner,
    note: Path | None = None,
) -> bool:
    """Index the documents and put them live. Returns False if they already were.

    The file `note` keeps the published labels, so that correcting a few sends no document.
    """
    alias, meta = connection.settings.index, meta | {"job": owner.id}
    current = replaceable(connection, owner)
    live = current.name if current else None
    fresh = bool(current and current.meta["key"] == meta["key"])
    fixed_part = corrections.fixed_part(rows, meta.get("content", meta["key"]))
    is_relabelled = current and not fresh and current.fixed_part == fixed_part
    changes = corrections.find(rows, current, note) if current and note and is_relabelled else None
    fresh |= changes is not None
    for old in owned(connection, owner):
        # The owner is recorded again, in case its folder has moved or it is taking over.
        signed = meta if fresh and old.name == live else old.meta | {"job": owner.id}
        if not fresh and old.name != live and time.time() - old.changed > GRACE:
            generations.delete(connection, old.name)
        elif (old.meta, old.owner) != (signed, owner.name):
            old.meta, old.owner = signed, owner.name
            if changes is not None and old.name == live:
                old.corrections = changes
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
        fixed_part=fixed_part,
        owner=owner.name,
        changed=time.time(),
        meta=meta,
    )
    try:
        routed = create(connection, new)
        _load(connection, new.name, rows, tokens, routed)
        _seal(connection, new.name, len(rows))
        current = replaceable(connection, owner)  # Loading may have taken long, so check again.
    except BaseException:
        with suppress(Transient, UserError):  # One try is enough: a later run cleans up.
            connection.send("DELETE", f"/{new.name}", None)
        raise
    _swap(connection, current, new)
    if note:
        corrections.remember(rows, new, note)
    return True


def _load(
    connection: Connection, name: str, rows: pl.DataFrame, tokens: Tokens, routed: bool
) -> None:
    # Where a template requires a routing, the id serves, as it does by default.
    action = b'{"index":{"_id":"%(row)d"' + b',"routing":"%(row)d"' * routed + b"}}\n%(doc)b\n"
    lemmas = pl.Series(tokens.lemmas, dtype=pl.String)
    fields = pl.col("id", "split", "label", "group", "length"), pl.col("^(weight|keywords)$")
    rows = rows.select(*fields).with_row_index("row")

    def send(bounds: tuple[int, int]) -> int:
        start, stop = bounds
        part = tokens.rows(start, stop)
        words = lemmas.gather(part.ids).to_list()
        items = [
            action
            % {b"row": row["row"], b"doc": orjson.dumps(row | {"lemmas": " ".join(words[i:j])})}
            for row, (i, j) in zip(
                rows[start:stop].to_dicts(), pairwise(part.offsets.tolist()), strict=True
            )
        ]
        # Each document has an id, so it is safe to send twice.
        for refusal in bulk(connection, f"/{name}{LOADING}/_bulk?require_alias=true", items):
            raise failure(refusal.status, refusal.error)
        return stop - start

    weights = tokens.offsets + 30 * np.arange(len(rows) + 1)  # 30 stands for a row's other fields.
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
