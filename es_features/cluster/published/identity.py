"""What tells a job from others on a shared cluster: a random id, kept in its output folder."""

import getpass
import json
import secrets
import socket
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from es_features.errors import UserError
from es_features.store import folder

if TYPE_CHECKING:
    from es_features.cluster.published.generations import Generation

FILE = ".es-features-job.json"


class Owner(NamedTuple):
    """A job, as a cluster knows it."""

    id: str
    name: str  # the user, host and folder, for messages
    former_id: str | None = None  # the id that release 0.1.0 would give this job

    def made(self, generation: "Generation") -> bool:
        return generation.meta["job"] in (self.id, self.former_id)


class Identity:
    """A job's id, which moves with its folder. It is saved only once the job publishes."""

    def __init__(self, out: Path) -> None:
        self._path = out / FILE
        try:
            saved = json.loads(self._path.read_bytes())
            id_, self.aliases = str(saved["id"]), list(map(str, saved["aliases"]))
        except FileNotFoundError:
            id_, self.aliases = secrets.token_hex(16), []
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{self._path} is damaged. Delete it, and set cluster.take_over=true once."
            ) from None
        user, place = _user(), str(out.resolve())
        name = f"{user}@{socket.gethostname()}:{place}".encode(errors="replace").decode()
        # Release 0.1.0 knew a job by user and path, which colleagues may share. Whoever really
        # published from here also has the local index.
        former_id = folder.digest(user, place) if folder.exists(out / "index") else None
        self.owner = Owner(id_, name, former_id)

    def remember(self, alias: str) -> None:
        """Called before publishing, so that even a killed run's index has an owner."""
        self._save({*self.aliases, alias})

    def forget(self, alias: str) -> None:
        if alias in self.aliases:
            self._save(set(self.aliases) - {alias})

    def _save(self, aliases: set[str]) -> None:
        self.aliases = sorted(aliases)
        with folder.writing_file(self._path) as file:
            file.write(json.dumps({"id": self.owner.id, "aliases": self.aliases}).encode())


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return "unknown"
