"""Start the service, on loopback unless there is a token."""

import gc
import ipaddress
import logging
import os
import re
import socket
from pathlib import Path

import uvicorn
from fastapi.middleware.trustedhost import TrustedHostMiddleware

from es_features.errors import UserError
from es_features.service.app import create_app
from es_features.store.model import load_skipgram_model

log = logging.getLogger(__name__)


def serve(directory: Path, host: str, port: int) -> None:
    token = os.environ.get("ES_FEATURES_TOKEN")
    if not token and not _is_loopback(host):
        raise UserError(f"Serving on {host!r} needs a token. Set ES_FEATURES_TOKEN.")
    if token and not re.fullmatch("[!-~]([ -~]*[!-~])?", token):
        raise UserError(
            "ES_FEATURES_TOKEN must be printable ASCII, with no space at either end: "
            "clients can send no other in a header."
        )
    if not 0 <= port < 2**16:
        raise UserError("--port must be from 0 to 65535.")
    model = load_skipgram_model(directory)
    model.explain("Loads the dictionary and the kernels, so that no request waits for them.")
    path = directory.resolve()
    app = create_app(model, token, (path.parent if path.name == "model" else path).name)
    name = f"[{host}]" if ":" in host else host
    if not token:  # or a web page could reach it, by pointing its own host name at loopback
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", name])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gc.freeze()  # a full collection of all that is loaded would stall a request
    log.info("Serving on http://%s:%d", name, listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
