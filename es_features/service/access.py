"""Who may use a server: anyone on this machine, or else whoever has the token."""

import ipaddress
import os
import re
import secrets
from typing import Annotated, Any, NamedTuple, Self

from fastapi import Depends, FastAPI, HTTPException
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from es_features.errors import UserError


class Access(NamedTuple):
    host: str  # to listen on
    token: str | None

    @classmethod
    def of(cls, host: str) -> Self:
        """With the token in ES_FEATURES_TOKEN, which any host but a loopback one needs."""
        token = os.environ.get("ES_FEATURES_TOKEN") or None
        if not token and not _is_loopback(host):
            raise UserError(f"Serving on {host!r} needs a token. Set ES_FEATURES_TOKEN.")
        if token and not re.fullmatch("[!-~]([ -~]*[!-~])?", token):
            raise UserError(
                "ES_FEATURES_TOKEN must be printable ASCII, with no space at either end: "
                "clients can send no other in a header."
            )
        return cls(host, token)

    @property
    def host_in_url(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def guard(self, app: FastAPI) -> list[Any]:
        """Protect `app`, and return the dependencies of the routes that need the token."""
        if not (token := self.token):
            # Otherwise a web page could reach the server, by pointing its own name at loopback.
            names = ["localhost", "127.0.0.1", self.host_in_url]
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=names)
            return []

        async def authorize(
            given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
        ) -> None:
            if not secrets.compare_digest(given.credentials.encode(), token.encode()):
                raise HTTPException(401, "Wrong token.", {"WWW-Authenticate": "Bearer"})

        return [Depends(authorize)]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
