"""The HTTP API of a saved model."""

import asyncio
from contextlib import nullcontext
from pathlib import Path
from threading import Thread
from typing import Any

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from es_features.kernels.arrays import Floats
from es_features.models.model import SkipGramModel
from es_features.models.records import Records
from es_features.service import replies, web
from es_features.service.access import Access
from es_features.service.limits import MAX_BYTES
from es_features.service.metrics import Counters, CountRequests
from es_features.service.schemas import About, Answer, Explained, FieldNames, Inputs, Question
from es_features.service.served import Served, Watcher

_QUICK_CHARS = 20_000  # Predicting fewer takes less time than handing them to a thread.
_LARGE_CHARS = 200_000  # Explaining takes up to 500 bytes of memory for each character.


def serve(directory: Path, host: str, port: int, watch: bool) -> None:
    access, watcher = Access.of(host), Watcher(directory)
    if watch:
        Thread(target=watcher.watch, daemon=True).start()
    web.listen(create_app(watcher, access), access, port)


def create_app(watcher: Watcher, access: Access) -> FastAPI:
    app, api = web.new_app(access, "page.html")
    metrics, one_at_a_time = Counters(watcher), asyncio.Lock()
    app.add_middleware(CountRequests, metrics)

    @api.post("/predict", response_model=list[Answer])
    async def predict(body: Question) -> Response:
        """The label of each document, and that label's probability."""
        served = watcher.current
        task, decisions = served.model.task, await _decide(served.model, body, body.top)
        verdicts = task.verdicts(decisions, body.min_probability)
        answers = _predictions(*verdicts)
        if body.top:
            best = task.top(decisions, body.top, body.min_probability)
            for answer, labels, probabilities in zip(answers, *best, strict=True):
                answer["top"] = _predictions(labels, probabilities)
        metrics.count_answers(task, *verdicts)
        return _versioned(answers, served)

    @api.post("/features", response_model=list[dict[str, float]])
    async def features(body: Inputs) -> Response:
        """For each document, the value of each of the model's skip-grams that it matches."""
        served = watcher.current
        records = body.read(served.model.fields)
        return _reply(await run_in_threadpool(replies.features, served.model, records), served)

    @api.post("/explain", response_model=list[Explained])
    async def explain(body: Inputs) -> Response:
        """The passages and skip-grams behind each prediction."""
        served = watcher.current
        records = body.read(served.model.fields)
        async with one_at_a_time if _size(records) > _LARGE_CHARS else nullcontext():
            answers = await run_in_threadpool(replies.explanations, served.model, records)
            return _versioned(answers, served)

    @api.get("/model")
    async def about() -> About:
        """Which model this is."""
        model, name, version, date = watcher.current
        return About(
            name=name,
            version=version,
            date=date,
            task=model.task.name,
            classes=model.classes,
            scale=model.task.scale,
            fields=FieldNames(**model.fields._asdict()),
            features=model.n_features,
            max_bytes=MAX_BYTES,
        )

    @api.get("/metrics", response_class=Response)
    async def counts() -> Response:
        """Requests, errors, latency and answers, in Prometheus's format."""
        return metrics.response()

    app.include_router(api)
    return app


def _reply(content: Any, served: Served) -> Response:
    return web.json_response(content, {"Model-Version": served.version})


def _versioned(answers: list[dict[str, Any]], served: Served) -> Response:
    for answer in answers:
        answer["version"] = served.version
    return _reply(answers, served)


def _predictions(labels: list[Any], probabilities: list[Any]) -> list[dict[str, Any]]:
    return [{"label": y, "probability": p} for y, p in zip(labels, probabilities, strict=True)]


async def _decide(model: SkipGramModel, body: Inputs, top: int | None) -> Floats:
    if _size(records := body.read(model.fields)) < _QUICK_CHARS:
        return model.decide(records, top)
    return await run_in_threadpool(model.decide, records, top)


def _size(records: Records) -> int:
    """The characters of all texts and keywords."""
    values = (value for record in records.keywords for found in record.values() for value in found)
    return sum(map(len, records.texts)) + sum(map(len, values))
