"""A loopback proxy in front of the test server, through which tests watch and spoil traffic."""

import json
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: bytes
    upstream: str
    arrived: float
    reply: bytes = b""

    @property
    def searches(self):
        return self.body.count(b"\n") // 2 if "_msearch" in self.path else 0

    def forward(self):
        reply = urllib3.request(
            self.method, self.upstream + self.path, body=self.body, headers=self.headers, timeout=60
        )
        self.reply = reply.data
        return reply.status, reply.data

    def edit(self, change):
        """Forward, and let `change` alter the reply's JSON in place."""
        status, data = self.forward()
        reply = json.loads(data)
        change(reply)
        return status, json.dumps(reply).encode()


def refusal(status, kind, reason=""):
    return status, json.dumps({"error": {"type": kind, "reason": reason}}).encode()


class Proxy(ThreadingHTTPServer):
    """`answer(call)` gives a status and a body, or None to drop the connection."""

    def __init__(self, upstream, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.upstream = upstream.split(",")[0]
        self.answer = Call.forward
        self.calls = []
        self.lock = threading.Lock()
        self.active = self.most_active = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def searches(self):
        return sum(call.searches for call in self.calls)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # some tests kill the client
            super().handle()

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {key.lower(): value for key, value in self.headers.items()}
        call = Call(self.command, self.path, headers, body, proxy.upstream, time.monotonic())
        with proxy.lock:
            proxy.calls.append(call)
            proxy.active += 1
            proxy.most_active = max(proxy.most_active, proxy.active)
        answer = proxy.answer(call)
        with proxy.lock:
            proxy.active -= 1
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer[0])
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(answer[1])))
        self.end_headers()
        self.wfile.write(answer[1])

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def do_CONNECT(self):
        """Tunnel to the upstream, whatever was asked for."""
        proxy, headers = self.server, {key.lower(): value for key, value in self.headers.items()}
        proxy.calls.append(Call("CONNECT", self.path, headers, b"", proxy.upstream, 0))
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        url, near = urllib3.util.parse_url(proxy.upstream), self.connection
        with socket.create_connection((url.host, url.port)) as far:
            while True:
                ready = select.select([near, far], [], [])[0][0]
                if not (data := ready.recv(2**16)):
                    return
                (far if ready is near else near).sendall(data)

    def log_message(self, *_):
        pass
