"""Bulk writes, whose items succeed or fail one by one."""

from collections.abc import Container
from typing import Any

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Transient, failure, parse

_REPLY = "filter_path=items.*.status,items.*.error"


def bulk(
    connection: Connection,
    path: str,
    items: list[bytes],
    *,
    allow: Container[int] = (),
    queries: int = 0,
) -> list[tuple[bytes, dict[str, Any]]]:
    """Send `items`, which must be safe to repeat. Returns those that got an `allow`ed status."""
    waiting = list(items)
    refused: list[tuple[bytes, dict[str, Any]]] = []
    path += f"{'&' if '?' in path else '?'}{_REPLY}"

    def attempt() -> None:
        sent, reply = connection.send_some(path, waiting, queries=queries)
        results = [result for item in parse(reply).get("items", []) for result in item.values()]
        if len(results) != sent:
            raise Transient("a reply was cut short")
        failed = [pair for pair in zip(waiting, results, strict=False) if pair[1]["status"] >= 300]
        refused.extend(pair for pair in failed if pair[1]["status"] in allow)
        again = [pair for pair in failed if pair[1]["status"] not in allow]
        waiting[:sent] = [item for item, _ in again]
        for _, result in again:
            raise failure(result["status"], result.get("error"))

    while waiting:
        connection.retry(attempt)
    return refused
