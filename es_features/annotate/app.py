"""The HTTP side of `annotate`."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from threading import Thread
from typing import Annotated, Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from es_features.annotate.session import Session
from es_features.errors import UserError
from es_features.job import Job
from es_features.service import web
from es_features.service.access import Access

_Name = Annotated[str, Field(max_length=500)]


class Next(BaseModel):
    again: bool = False


class Label(BaseModel):
    key: str = Field(pattern=r"^[0-9]{1,12}-[0-9]{1,20}$")
    label: _Name | list[_Name]
    review: bool = False  # whether it confirms or corrects a label that the document had


class Undo(BaseModel):
    entry: int = Field(ge=1, le=10**12)


def annotate(job: Job, access: Access, port: int) -> None:
    session = Session(job)
    Thread(target=session.keep_fresh, daemon=True).start()
    with closing(session):
        web.listen(create_app(session, access), access, port)


def create_app(session: Session, access: Access) -> FastAPI:
    app, api = web.new_app(access, "page.html", __package__)
    web.add_file(app, "/page.js", "page.js", "text/javascript", __package__)
    web.add_file(app, "/page.css", "page.css", "text/css", __package__)
    app.middleware("http")(_only_from_our_page)

    @api.post("/next")
    def next_document(body: Next) -> Response:
        return web.json_response(session.next(again=body.again))

    @api.post("/label")
    def label(body: Label) -> Response:
        return _saving(lambda: session.label(body.key, body.label, is_review=body.review))

    @api.post("/undo")
    def undo(body: Undo) -> Response:
        return _saving(lambda: session.undo(body.entry))

    @api.get("/progress")
    def progress() -> Response:
        return web.json_response(session.progress())

    @api.get("/doubts")
    def doubts() -> Response:
        return web.json_response(session.doubts())

    app.include_router(api)
    return app


def _saving(change: Callable[[], Any]) -> Response:
    try:
        return web.json_response(change())
    except PermissionError as error:
        raise UserError(f"{error.strerror}. Close the labels file in other programs.") from None
    except OSError as error:
        raise UserError(f"{error.strerror or error}. The earlier labels are safe.") from None


async def _only_from_our_page(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    """A browser lets another site post JSON only if the server agrees, and this one never does.

    Nor may another site show the page in a frame, where it could steer a person's clicks.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method == "POST" and media_type != "application/json":
        return JSONResponse({"detail": "Send Content-Type: application/json."}, 415)
    response = await answer(request)
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-store"})
    return response
