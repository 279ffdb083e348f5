"""Plain JSON over the official client's transport, which suits Elasticsearch and OpenSearch alike.

The client's own API methods refuse OpenSearch and other major versions of Elasticsearch.
"""

import os
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

import elastic_transport as transport
import orjson
import tenacity
from elasticsearch import Elasticsearch

from es_features.cluster.client.failures import Transient, failure, incomplete, parse
from es_features.cluster.settings import ClusterSettings
from es_features.errors import UserError
from es_features.threads import ordered_map

T = TypeVar("T")
R = TypeVar("R")

FIRST_CONTACT = 4.0  # seconds: a wrong address should not take long to show


class _Bytes(transport.Serializer):
    """Leaves bodies alone, so that large replies can be decoded in bulk."""

    def loads(self, data: bytes) -> bytes:
        return data

    def dumps(self, data: bytes) -> bytes:
        return data


class Connection:
    """Requests that keep to the job's limits, and either succeed in full or raise `UserError`."""

    def __init__(self, settings: ClusterSettings) -> None:
        if not settings.enabled:
            raise UserError("no cluster is set: set ES_URL, cluster.url or cluster.cloud_id")
        self.settings = settings
        self._headers = {"accept": "application/json", **_authorization()}
        self._transport = _transport(settings)
        self._pool = ThreadPoolExecutor(settings.concurrency)
        self._reached = False
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._next_query = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._transport.close()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        allow: tuple[int, ...] = (),
        slow: bool = False,
    ) -> dict[str, Any]:
        """The reply to a request that is safe to repeat. An `allow`ed status gives `{}`."""
        data = None if body is None else orjson.dumps(body)
        return self.retry(lambda: parse(self.send(method, path, data, allow=allow, slow=slow)))

    def search(self, index: str, body: dict[str, Any]) -> dict[str, Any]:
        """The `hits` section of one complete search."""
        reply = self.retry(lambda: self.search_once(f"/{index}/_search", body))
        return dict(reply["hits"])

    def search_once(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        reply = parse(self.send("POST", path, orjson.dumps(body), queries=1))
        if problem := incomplete(reply):
            raise problem
        return reply

    def send(
        self,
        method: str,
        path: str,
        body: bytes | None,
        *,
        queries: int = 0,
        allow: tuple[int, ...] = (),
        slow: bool = False,
    ) -> bytes:
        """One attempt, for use under `retry`. A `slow` request has no time limit."""
        self._wait_turn(queries)
        timeout = self.settings.timeout if self._reached else FIRST_CONTACT
        kind = "x-ndjson" if body and body.endswith(b"\n") else "json"
        try:
            meta, reply = self._transport.perform_request(
                method,
                path,
                body=body,
                headers={**self._headers, "content-type": f"application/{kind}"},
                request_timeout=None if slow else timeout,
                max_retries=0,  # its own retries never sleep
                retry_on_status=(),
            )
        except transport.TlsError as error:
            if "CERTIFICATE_VERIFY_FAILED" in error.message:
                raise UserError(
                    "the cluster's certificate is not trusted, or is for another host: "
                    "set cluster.ca_certs to its CA's file"
                ) from None
            raise Transient("TLS failed") from None
        except transport.TransportError as error:
            raise Transient(type(error).__name__) from None
        data = reply if isinstance(reply, bytes) else b""
        if meta.status < 300 or meta.status in allow:
            self._reached = True
            return data if meta.status < 300 else b"{}"
        self._reached |= meta.status == 429
        details = None
        with suppress(Transient):
            details = parse(data).get("error")
        raise failure(meta.status, details)

    def retry(self, attempt: Callable[[], R]) -> R:
        """Repeat `attempt`, with growing pauses, for as long as its failure may still pass."""
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(Transient),
                wait=tenacity.wait_random_exponential(0.1, max=10),
                stop=self._give_up,
                sleep=self._sleep,
                reraise=True,
            )(attempt)
        except Transient as error:
            where = self.settings.url or "cluster.cloud_id"
            if self._reached:
                message = f"the cluster at {where} keeps failing ({error}): run again later"
            else:
                message = f"cannot reach a cluster at {where} ({error}): check the address"
            raise UserError(message) from None

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map`, in order, on `cluster.concurrency` connections."""
        # Closing the connection ends the calls that are still backing off.
        return ordered_map(self._pool, function, items, 4 * self.settings.concurrency, finish=False)

    def _give_up(self, state: tenacity.RetryCallState) -> bool:
        elapsed = state.seconds_since_start or 0
        if state.attempt_number < len(self._transport.node_pool):
            return False
        if self._reached:
            return elapsed > 2 * self.settings.timeout
        return elapsed >= FIRST_CONTACT or state.attempt_number > 4

    def _wait_turn(self, queries: int) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_query)
            self._next_query = turn + queries / self.settings.queries_per_second
        self._sleep(turn - now)

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise RuntimeError("the connection is closed")


def _transport(settings: ClusterSettings) -> transport.Transport:
    options: dict[str, Any] = {}
    try:
        if settings.ca_certs:
            options["ssl_context"] = ssl.create_default_context(cafile=settings.ca_certs)
        return Elasticsearch(
            settings.url.split(",") if settings.url else None,
            cloud_id=settings.cloud_id,
            connections_per_node=settings.concurrency,
            serializers={"application/json": _Bytes(), "application/x-ndjson": _Bytes()},
            **options,
        ).transport
    except (ValueError, OSError) as error:
        raise UserError(f"check cluster.url, cloud_id and ca_certs: {error}") from None


def _authorization() -> dict[str, str]:
    if key := os.environ.get("ES_API_KEY", "").strip():
        if not (key.isascii() and key.isprintable()):  # the HTTP library's error would echo it
            raise UserError("ES_API_KEY must be the key's encoded form, on one line")
        return {"authorization": f"ApiKey {key}"}
    user, password = os.environ.get("ES_USERNAME"), os.environ.get("ES_PASSWORD")
    if user and password:
        return {"authorization": f"Basic {b64encode(os.fsencode(f'{user}:{password}')).decode()}"}
    if user or password:
        raise UserError("set both ES_USERNAME and ES_PASSWORD, or neither")
    return {}
