"""Counts of the service's work, in Prometheus's format. They hold nothing that a client wrote."""

import collections
import time
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from es_features.models.explanations.display import on_scale
from es_features.models.tasks import Task
from es_features.service.served import Watcher

MAX_LABELS = 1000  # Each label is a time series, and Prometheus cannot take any number of those.
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_PROBABILITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Counters:
    def __init__(self, watcher: Watcher) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._watcher, self._labels = watcher, set[str]()
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "es_features", "registry": self._registry}
        self.requests = Counter("requests", "Requests", ["path"], **ours)
        self.errors = Counter("errors", "Requests that failed", ["path", "status"], **ours)
        self.seconds = Histogram("request_seconds", "Latency", ["path"], buckets=_SECONDS, **ours)
        self._answers = Counter("answers", "Answers of /predict", ["label"], **ours)
        self._probability = Histogram(
            "probability", "Probabilities of those answers", buckets=_PROBABILITIES, **ours
        )
        self._model = Info("model", "The model that is served", **ours)
        refused = Gauge("model_refused", "1 while the watched model cannot be loaded", **ours)
        refused.set_function(lambda: bool(watcher.problem))
        ProcessCollector(registry=self._registry)

    def count_answers(self, task: Task, labels: list[Any], probabilities: list[Any]) -> None:
        """Each tag counts as an answer, and a number counts as it is rounded for people."""
        if task.scale:
            labels = [on_scale(number, task.scale) for number in labels]
        for label, count in collections.Counter(_flat(labels)).items():
            name = "(none)" if label is None else str(label)
            if len(self._labels) < MAX_LABELS:
                self._labels.add(name)
            self._answers.labels(name if name in self._labels else "(other)").inc(count)
        for probability in _flat(probabilities):
            if probability is not None:
                self._probability.observe(probability)

    def response(self) -> Response:
        served = self._watcher.current
        self._model.info({"name": served.name, "version": served.version, "date": served.date})
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)


def _flat(values: list[Any]) -> list[Any]:
    """Lists of tags become their items, and an empty one becomes None."""
    return [
        x for value in values for x in (value or [None] if isinstance(value, list) else [value])
    ]


class CountRequests:
    def __init__(self, app: ASGIApp, metrics: Counters) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500  # An exception sends no status through here.

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            # The route's path, since the request's is whatever the client wrote.
            path = getattr(scope.get("route"), "path", "(other)")
            self._metrics.requests.labels(path).inc()
            self._metrics.seconds.labels(path).observe(time.perf_counter() - start)
            if status >= 400:
                self._metrics.errors.labels(path, status).inc()
