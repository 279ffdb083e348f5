"""Whether the user's role can label an index, found out without changing anything."""

import secrets
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

import orjson

from es_features.cluster.client.bulk import bulk
from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import failure
from es_features.cluster.source.destination import Destination
from es_features.errors import UserError

# OpenSearch, and Elasticsearch without security, answer a request about security with one of these.
_UNANSWERED = (400, 403, 404, 405, 410, 500)


def check_role(connection: Connection, indices: list[Destination]) -> None:
    grants = _grants(connection)
    for index in indices:
        if not _may_update(connection, index.name) or _hides_fields(grants, index):
            raise UserError(
                f"{index.name} cannot be labelled with a role that has document- or field-level "
                "security on it: see the least roles in docs/label.md"
            )


def _may_update(connection: Connection, index: str) -> bool:
    """Update a document that does not exist. The server checks the role before it notices that."""
    absent = f"es-features-probe-{secrets.token_hex(16)}"
    action = orjson.dumps({"update": {"_index": index, "_id": absent, "routing": absent}})
    for refusal in bulk(connection, "/_bulk", [action + b'\n{"doc":{}}\n'], queries=1):
        if refusal.status == 400 and "security_exception" in refusal.reason:
            return False
        if refusal.status != 404:
            raise failure(refusal.status, refusal.error)
    return True


def _hides_fields(grants: list[dict[str, Any]], index: Destination) -> bool:
    """One grant may allow updates while another hides fields, and numbers' spelling, from reads."""
    names = index.name, index.data_stream or index.name
    reading = [
        grant
        for grant in grants
        if {"read", "all"} & set(grant["privileges"])
        and any(fnmatchcase(name, pattern) for name in names for pattern in grant["names"])
    ]
    return bool(reading) and all("field_security" in grant for grant in reading)


def _grants(connection: Connection) -> list[dict[str, Any]]:
    """The entries for indices in the user's roles, or in those of the API key if it has its own."""

    def ask(path: str) -> dict[str, Any]:
        return connection.request("GET", f"/_security/{path}", allow=_UNANSWERED)

    roles = [ask("user/_privileges")]
    if not roles[0] and (key := ask("_authenticate").get("api_key")):
        keys = ask(f"api_key?id={quote(key['id'])}").get("api_keys", [])
        roles = [role for each in keys for role in each["role_descriptors"].values()]
    return [grant for role in roles for grant in role.get("indices", [])]
