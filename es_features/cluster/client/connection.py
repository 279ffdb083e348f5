"""Plain JSON over the official client's transport, which suits Elasticsearch and OpenSearch alike.

The client's own API methods refuse OpenSearch and other major versions of Elasticsearch.
"""

import re
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any, Self, TypeVar

import elastic_transport as transport
import orjson
import tenacity

from es_features.cluster.client.access import authorization, open_transport, proxy_for, speaks_tls
from es_features.cluster.client.failures import (
    TooLarge,
    Transient,
    Unavailable,
    failure,
    incomplete,
    parse,
)
from es_features.cluster.settings import ClusterSettings
from es_features.errors import UserError
from es_features.kernels.threads import ordered_map

T = TypeVar("T")
R = TypeVar("R")

FIRST_CONTACT = 4.0  # seconds: a wrong address should not take long to show
MAX_BYTES = 2**22  # in a request with many items; it is lowered if the cluster refuses one


class Connection:
    """Requests that keep to the job's limits, and either succeed in full or raise `UserError`."""

    def __init__(self, settings: ClusterSettings) -> None:
        if not settings.enabled:
            raise UserError("no cluster is set: set ES_URL, cluster.url or cluster.cloud_id")
        self.settings = settings
        self.max_bytes = MAX_BYTES
        self.searches = 0  # sent so far
        self._headers = {"accept": "application/json", **authorization()}
        self._transport = open_transport(settings)
        self._pool = ThreadPoolExecutor(settings.concurrency)
        # Callers also send from their own threads, so the pool alone would not keep the limit.
        self._slots = threading.Semaphore(settings.concurrency)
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
        queries: int = 0,
    ) -> dict[str, Any]:
        """The reply to a request that is safe to repeat. An `allow`ed status gives `{}`."""
        data = None if body is None else orjson.dumps(body)
        return self.retry(
            lambda: parse(self.send(method, path, data, allow=allow, queries=queries))
        )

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
            with self._slots:
                meta, reply = self._transport.perform_request(
                    method,
                    path,
                    body=body,
                    headers={**self._headers, "content-type": f"application/{kind}"},
                    request_timeout=None if slow else timeout,
                    max_retries=0,  # The transport's own retries would not pause.
                    retry_on_status=(),
                )
        except transport.TlsError as error:
            if reason := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", error.message):
                raise UserError(
                    f"the cluster's certificate was refused ({reason[1]}): check the host's name, "
                    "and set cluster.ca_certs to its CA's file"
                ) from None
            raise Transient("TLS failed") from None
        except transport.TransportError as error:
            raise Transient(type(error).__name__) from None
        data = reply if isinstance(reply, bytes) else b""
        if meta.status < 300 or meta.status in allow:
            self._reached = True
            return data if meta.status < 300 else b"{}"
        if meta.status == 401 and "authorization" not in self._headers:
            raise UserError(
                "the cluster wants credentials, and none are set: "
                "set ES_API_KEY, or ES_USERNAME and ES_PASSWORD"
            )
        self._reached |= meta.status == 429
        # A proxy's error is not JSON. The server's own is, and if it was cut short we ask again.
        details = parse(data).get("error") if data.startswith(b"{") else None
        raise failure(meta.status, details)

    def send_some(
        self, path: str, items: list[bytes], *, queries: int | None = None
    ) -> tuple[int, bytes]:
        """Send once as many of the first items as fit. Returns their number, and the reply.

        The rate limit counts the request as `queries` searches, or by default as one for each item.
        """
        while True:
            count = max(1, bisect_right(list(accumulate(map(len, items))), self.max_bytes))
            body = b"".join(items[:count])
            try:
                cost = count if queries is None else queries
                return count, self.send("POST", path, body, queries=cost)
            except TooLarge:
                self.max_bytes = min(self.max_bytes, len(body) // 2)
                if count == 1:
                    raise

    def retry(self, attempt: Callable[[], R], *, slow: bool = False) -> R:
        """Repeat `attempt`, with growing pauses, for as long as its failure may still pass.

        A `slow` attempt may take long while all goes well, so only its pauses count as time spent.
        """
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(Transient),
                wait=tenacity.wait_random_exponential(0.1, max=1 if slow else 10),
                stop=partial(self._give_up, slow),
                sleep=self._sleep,
                reraise=True,
            )(attempt)
        except Transient as error:
            where, nodes = self.settings.url or "cluster.cloud_id", self._transport.node_pool.all()
            if any(map(proxy_for, nodes)):
                where += ", through HTTPS_PROXY"
            if self._reached:
                message = f"the cluster at {where} keeps failing ({error}): run again later"
            elif any(node.scheme == "http" and speaks_tls(node) for node in nodes):
                message = f"the cluster at {where} uses TLS: write https:// in place of http://"
            else:
                message = f"cannot reach a cluster at {where} ({error}): check the address"
            raise Unavailable(message) from None

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map`, in order, on `cluster.concurrency` connections."""
        # Closing the connection ends the calls that are still backing off.
        return ordered_map(self._pool, function, items, 4 * self.settings.concurrency, finish=False)

    def _give_up(self, slow: bool, state: tenacity.RetryCallState) -> bool:
        elapsed = state.idle_for if slow else state.seconds_since_start or 0
        if state.attempt_number < len(self._transport.node_pool):
            return False
        if self._reached:
            return elapsed > 2 * self.settings.timeout
        return elapsed >= FIRST_CONTACT or state.attempt_number > 4

    def _wait_turn(self, queries: int) -> None:
        with self._lock:
            self.searches += queries
            now = time.monotonic()
            turn = max(now, self._next_query)
            self._next_query = turn + queries / self.settings.queries_per_second
        self._sleep(turn - now)

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise RuntimeError("the connection is closed")
