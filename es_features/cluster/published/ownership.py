"""Which job owns a generation. A job replaces and deletes only its own."""

from es_features.cluster.client.connection import Connection
from es_features.cluster.published import generations
from es_features.cluster.published.generations import Generation
from es_features.cluster.published.identity import Owner
from es_features.errors import UserError


def under(connection: Connection, alias: str) -> list[Generation]:
    """Every job's generations of an alias, oldest first."""
    found = generations.find(connection, f"{alias}-*")
    return [each for name in sorted(found) if (each := found[name]) and each.alias == alias]


def owned(connection: Connection, owner: Owner) -> list[Generation]:
    """The generations of `cluster.index` that the job may change."""
    settings = connection.settings
    return [g for g in under(connection, settings.index) if settings.take_over or owner.made(g)]


def replaceable(connection: Connection, owner: Owner) -> Generation | None:
    """The live generation, having checked that the job may replace it."""
    current, settings = generations.live(connection), connection.settings
    if current and current.alias != settings.index:
        raise UserError(
            f"{settings.index} is part of {current.alias}: choose another cluster.index"
        )
    if current and not (settings.take_over or owner.made(current)):
        raise UserError(
            f"{settings.index} belongs to another job ({current.owner}): choose another "
            "cluster.index or, to replace it, set cluster.take_over=true"
        )
    return current


def clean(connection: Connection, owner: Owner) -> list[str]:
    """Delete the job's generations, the live one included. Returns their names."""
    names = [generation.name for generation in owned(connection, owner)]
    for name in names:
        generations.delete(connection, name)
    return names
