"""The HTTP API of one model."""

import asyncio
import codecs
import secrets
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from importlib.resources import files
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from es_features.errors import UserError
from es_features.kernels.arrays import Floats
from es_features.models.model import SkipGramModel
from es_features.service import replies
from es_features.service.limits import MAX_BYTES, MAX_TEXTS, LimitBody
from es_features.service.schemas import About, Answer, Explained, Question, Texts

_QUICK_CHARS = 20_000  # less work than handing it to a thread would cost
_LARGE_CHARS = 200_000  # explaining takes up to 500 bytes of memory for each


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


def create_app(model: SkipGramModel, token: str | None = None, name: str = "model") -> FastAPI:
    # The interactive docs are off because they load scripts from another host.
    app = FastAPI(title="es-features", docs_url=None, redoc_url=None)
    app.add_middleware(LimitBody)
    page = (files(__package__) / "page.html").read_text("utf-8")
    one_at_a_time = asyncio.Lock()

    async def authorize(
        given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
    ) -> None:
        if not secrets.compare_digest(given.credentials.encode(), (token or "").encode()):
            raise HTTPException(401, "Wrong token.", {"WWW-Authenticate": "Bearer"})

    api = APIRouter(dependencies=[Depends(authorize)] if token else [], route_class=_QuickRoute)

    @api.post("/predict", response_model=list[Answer])
    async def predict(body: Question) -> Response:
        """The label of each text, and that label's probability."""
        decisions = await _decide(model, body.texts)
        answers = _predictions(*model.task.verdicts(decisions, body.min_probability))
        if body.top:
            best = model.task.top(decisions, body.top, body.min_probability)
            for answer, labels, probabilities in zip(answers, *best, strict=True):
                answer["top"] = _predictions(labels, probabilities)
        return _json(answers)

    @api.post("/features", response_model=list[dict[str, float]])
    async def features(body: Texts) -> Response:
        """For each text, the value of each of the model's skip-grams that it matches."""
        return _json(await run_in_threadpool(replies.features, model, body.texts))

    @api.post("/explain", response_model=list[Explained])
    async def explain(body: Texts) -> Response:
        """The passages and skip-grams behind each prediction."""
        async with one_at_a_time if sum(map(len, body.texts)) > _LARGE_CHARS else nullcontext():
            return _json(await run_in_threadpool(replies.explanations, model, body.texts))

    @api.get("/model")
    async def about() -> About:
        """Which model this is."""
        return About(
            name=name,
            task=model.task.name,
            classes=model.classes,
            features=model.n_features,
            max_bytes=MAX_BYTES,
        )

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page)

    @app.exception_handler(UserError)
    @app.exception_handler(RequestValidationError)
    async def refuse(_: Request, error: Exception) -> JSONResponse:
        """One line, which does not send the whole input back."""
        if isinstance(error, RequestValidationError):
            first = error.errors()[0]
            detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            if first["type"] == "too_long":
                detail = f"A request may have {MAX_TEXTS:,} texts. Send them in several."
            return JSONResponse({"detail": detail}, 422)
        return JSONResponse({"detail": str(error)}, 422)

    app.include_router(api)
    return app


def _json(content: Any) -> Response:
    """Past FastAPI's check of every value against the schema. orjson knows no named tuples."""
    return Response(orjson.dumps(content, default=tuple), media_type="application/json")


def _predictions(labels: list[Any], probabilities: list[Any]) -> list[dict[str, Any]]:
    return [{"label": y, "probability": p} for y, p in zip(labels, probabilities, strict=True)]


async def _decide(model: SkipGramModel, texts: list[str]) -> Floats:
    quick = sum(map(len, texts)) < _QUICK_CHARS
    return model.decide(texts) if quick else await run_in_threadpool(model.decide, texts)
