"""What every server of ours shares: its page's files, JSON, refusals, and listening."""

import codecs
import gc
import logging
import socket
from collections.abc import Callable, Coroutine
from importlib.resources import files
from typing import Any

import orjson
import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.routing import APIRoute

from es_features.errors import UserError
from es_features.service.access import Access
from es_features.service.limits import MAX_TEXTS, LimitBody

log = logging.getLogger(__name__)


class _QuickRoute(APIRoute):
    """Parses JSON with orjson, which also refuses half of a surrogate pair."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def quickly(request: Request) -> Response:
            return await handle(_QuickRequest(request.scope, request.receive))

        return quickly


class _QuickRequest(Request):
    async def json(self) -> Any:
        return orjson.loads((await self.body()).removeprefix(codecs.BOM_UTF8))


def new_app(access: Access, page: str, package: str = __package__) -> tuple[FastAPI, APIRouter]:
    """An app that shows the file `page` of `package`, and a router that needs the token.

    Add routes to the router, and then include it in the app.
    """
    # The interactive docs are off because they load scripts from another host.
    app = FastAPI(title="es-features", docs_url=None, redoc_url=None)
    app.add_middleware(LimitBody)
    app.add_exception_handler(UserError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    add_file(app, "/", page, "text/html", package)
    add_file(app, "/style.css", "style.css", "text/css")
    add_file(app, "/client.js", "client.js", "text/javascript")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app, APIRouter(dependencies=access.guard(app), route_class=_QuickRoute)


def json_response(content: Any, headers: dict[str, str] | None = None) -> Response:
    """Skips FastAPI's check of every value against the schema. Named tuples become lists."""
    body = orjson.dumps(content, default=tuple)
    return Response(body, headers=headers, media_type="application/json")


def listen(app: FastAPI, access: Access, port: int) -> None:
    """Serve until the process is stopped."""
    if not 0 <= port < 2**16:
        raise UserError("--port must be from 0 to 65535.")
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    listener = socket.create_server((access.host, port), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gc.freeze()  # A full collection of all that is loaded would stall a request.
    log.info("Serving on http://%s:%d", access.host_in_url, listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def add_file(
    app: FastAPI, path: str, name: str, media_type: str, package: str = __package__
) -> None:
    content = (files(package) / name).read_bytes()

    @app.get(path, include_in_schema=False)
    async def file() -> Response:
        return Response(content, media_type=media_type)


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    """One line, where FastAPI's own answer would send the whole input back."""
    detail = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc'])):.100}: {first['msg']}"
        if first["type"] == "too_long":
            detail = f"A request may have {MAX_TEXTS:,} documents. Send them in several."
    return JSONResponse({"detail": detail}, 422)
