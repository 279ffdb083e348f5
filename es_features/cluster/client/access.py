"""How a cluster is reached: its nodes, TLS, a proxy and credentials."""

import os
import socket
import ssl
from base64 import b64encode
from typing import Any
from urllib.parse import unquote

import elastic_transport as transport
import urllib3
from elasticsearch import Elasticsearch
from requests.utils import get_environ_proxies

from es_features.cluster.settings import ClusterSettings
from es_features.errors import UserError


class _Bytes(transport.Serializer):
    """Leaves bodies alone, so that large replies can be decoded in bulk."""

    def loads(self, data: bytes) -> bytes:
        return data

    def dumps(self, data: bytes) -> bytes:
        return data


class _Node(transport.Urllib3HttpNode):
    """Tunnels through HTTPS_PROXY, unless NO_PROXY says otherwise.

    The client's `requests` node would too, but it lets ~/.netrc replace our credentials, and
    behind a proxy it drops our TLS context.
    """

    def __init__(self, config: transport.NodeConfig) -> None:
        super().__init__(config)
        if not (proxy := proxy_for(self)):
            return
        try:
            url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
            manager = urllib3.ProxyManager(
                url._replace(auth=None).url,
                proxy_headers=urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth)),
                maxsize=config.connections_per_node,
                ssl_context=config.ssl_context,
            )
        except ValueError:  # its message would echo a password
            raise ValueError("HTTPS_PROXY must look like http://host:3128") from None
        self.pool = manager.connection_from_url(self.base_url)


def proxy_for(node: transport.BaseNode) -> str | None:
    """The node's proxy. Plain HTTP has none, since a proxy could read documents and credentials."""
    return get_environ_proxies(node.base_url).get("https") if node.scheme == "https" else None


def speaks_tls(node: transport.BaseNode) -> bool:
    """Whether the node answers a TLS handshake. Nothing else is sent, so any certificate counts."""
    try:
        with socket.create_connection((node.host, node.port), timeout=1) as plain:
            ssl.create_default_context().wrap_socket(plain, server_hostname=node.host).close()
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    return True


def open_transport(settings: ClusterSettings) -> transport.Transport:
    options: dict[str, Any] = {}
    if settings.ca_certs and "http://" in (settings.url or ""):
        raise UserError("cluster.ca_certs is for TLS: write https:// in place of http://")
    try:
        if settings.ca_certs:
            options["ssl_context"] = context = ssl.create_default_context(cafile=settings.ca_certs)
            # From Python 3.13 this would reject the CAs, with no keyUsage, that Elasticsearch
            # generated until 2025. The chain and the host's name are still verified.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return Elasticsearch(
            settings.url.split(",") if settings.url else None,
            cloud_id=settings.cloud_id,
            node_class=_Node,
            connections_per_node=settings.concurrency,
            serializers={"application/json": _Bytes(), "application/x-ndjson": _Bytes()},
            **options,
        ).transport
    except (ValueError, OSError) as error:
        raise UserError(f"check cluster.url, cloud_id and ca_certs: {error}") from None


def authorization() -> dict[str, str]:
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
