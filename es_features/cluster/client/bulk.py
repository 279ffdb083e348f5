"""Bulk writes, whose items succeed or fail one by one."""

import re
from typing import Any, NamedTuple

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Transient, failure, parse, reason

_REPLY = "filter_path=items.*.status,items.*.error"
# HTTP 500 is any exception without a status of its own. Only those about a node or a shard pass.
_PASSING = re.compile("node|transport|shard|engine|closed|timeout|retry|reject")


class Refusal(NamedTuple):
    """An item that would fail in the same way if it were sent again."""

    item: bytes
    status: int
    error: Any

    @property
    def reason(self) -> str:
        return reason(self.status, self.error)


def bulk(
    connection: Connection, path: str, items: list[bytes], *, queries: int = 0
) -> list[Refusal]:
    """Send `items`, which must be safe to repeat, until each has succeeded or has been refused."""
    waiting = list(items)
    refused: list[Refusal] = []
    path += f"{'&' if '?' in path else '?'}{_REPLY}"

    def attempt() -> None:
        sent, reply = connection.send_some(path, waiting, queries=queries)
        results = [result for item in parse(reply).get("items", []) for result in item.values()]
        if len(results) != sent:
            raise Transient("a reply was cut short")
        failed = [
            Refusal(item, result["status"], result.get("error"))
            for item, result in zip(waiting, results, strict=False)
            if result["status"] >= 300
        ]
        refused.extend(each for each in failed if not _may_pass(each))
        again = list(filter(_may_pass, failed))
        waiting[:sent] = [each.item for each in again]
        if again:
            raise failure(again[0].status, again[0].error)

    while waiting:
        connection.retry(attempt)
    return refused


def _may_pass(failed: Refusal) -> bool:
    if failed.status == 500 and isinstance(failed.error, dict):
        return bool(_PASSING.search(failed.error.get("type", ""))) or "timed out" in failed.reason
    return failed.status in (408, 429) or failed.status >= 500
