"""What a job holds on a cluster, and what others hold under its name."""

import time
from typing import NamedTuple

from es_features.cluster.client.connection import Connection
from es_features.cluster.published import generations
from es_features.cluster.published.generations import Generation
from es_features.cluster.published.identity import Identity
from es_features.cluster.published.ownership import under


class Item(NamedTuple):
    generation: Generation
    live: bool
    ours: bool
    n_bytes: int | None

    @property
    def size(self) -> str:
        return "size unknown" if self.n_bytes is None else f"{self.n_bytes / 1e6:,.1f} MB"

    @property
    def age(self) -> str:
        hours = max(0, time.time() - self.generation.created.timestamp()) / 3600
        if hours < 2:
            return f"{60 * hours:.0f} min"
        return f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"

    @property
    def whose(self) -> str:
        return "this job's" if self.ours else f"another job's ({self.generation.owner})"


def inventory(connection: Connection, identity: Identity) -> list[Item]:
    """All generations of `cluster.index`, and the job's own under names that it used before."""
    items, current = [], connection.settings.index
    for alias in dict.fromkeys([current, *identity.aliases]):
        live = generations.find(connection, alias)
        for each in under(connection, alias):
            if (ours := identity.owner.made(each)) or alias == current:
                size = generations.size(connection, each.name)
                items.append(Item(each, each.name in live, ours, size))
    return items
