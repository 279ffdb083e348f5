"""The HTTP API of one model."""

import secrets
from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from es_features.errors import UserError
from es_features.models.model import SkipGramModel
from es_features.service.limits import LimitBody

T = TypeVar("T")
MAX_TEXTS = 1000
_QUICK_CHARS = 20_000  # less work than handing it to a thread would cost


class Texts(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt option must not be ignored

    texts: list[Annotated[str, Field(min_length=0)]] = Field(max_length=MAX_TEXTS)


class Question(Texts):
    top: int | None = Field(None, ge=1, description="List up to this many labels in `top`")
    min_probability: float | None = Field(None, ge=0, le=1, description="No label below this")


class Prediction(BaseModel):
    label: Any
    probability: float | list[float] | None = Field(description="For tags, one for each")


class Answer(Prediction):
    top: list[Prediction] | None = Field(None, description="Only when it is asked for")


class Explained(Prediction):
    towards: Any = Field(description="The class that positive values speak for")
    against: Any
    decision: float
    intercept: float
    contributions: list[tuple[str, float]] = Field(description="Names and values, strongest first")
    highlights: list[tuple[int, int, float]] = Field(
        description="Start, end (in code points), value"
    )
    html: str


def create_app(model: SkipGramModel, token: str | None = None) -> FastAPI:
    # The interactive docs are off because they load scripts from another host.
    app = FastAPI(title="es-features", docs_url=None, redoc_url=None)
    app.add_middleware(LimitBody)
    page = (files(__package__) / "page.html").read_text("utf-8")

    async def authorize(
        given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
    ) -> None:
        if not secrets.compare_digest(given.credentials.encode(), (token or "").encode()):
            raise HTTPException(401, "Wrong token.", {"WWW-Authenticate": "Bearer"})

    api = APIRouter(dependencies=[Depends(authorize)] if token else [])

    @api.post("/predict", response_model=list[Answer])
    async def predict(body: Question) -> Response:
        """The label of each text, and that label's probability."""
        decisions = await _run(model.decide, body.texts)
        answers = _predictions(*model.task.verdicts(decisions, body.min_probability))
        if body.top:
            best = model.task.top(decisions, body.top, body.min_probability)
            for answer, labels, probabilities in zip(answers, *best, strict=True):
                answer["top"] = _predictions(labels, probabilities)
        return Response(orjson.dumps(answers), media_type="application/json")

    @api.post("/features")
    async def features(body: Texts) -> list[dict[str, float]]:
        """For each text, the value of each of the model's skip-grams that it matches."""
        return await _run(model.features, body.texts)

    @api.post("/explain")
    async def explain(body: Texts) -> list[Explained]:
        """The skip-grams behind each prediction, and where they lie."""
        found = await run_in_threadpool(lambda: model.explain(body.texts))
        return [Explained(**vars(why), html=why._repr_html_()) for why in found]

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
            return JSONResponse(
                {"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 422
            )
        return JSONResponse({"detail": str(error)}, 422)

    app.include_router(api)
    return app


def _predictions(labels: list[Any], probabilities: list[Any]) -> list[dict[str, Any]]:
    return [{"label": y, "probability": p} for y, p in zip(labels, probabilities, strict=True)]


async def _run(work: Callable[[list[str]], T], texts: list[str]) -> T:
    quick = sum(map(len, texts)) < _QUICK_CHARS
    return work(texts) if quick else await run_in_threadpool(work, texts)
