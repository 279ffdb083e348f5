import logging
import socket
import ssl
from base64 import b64encode

import pytest
import trustme
from cluster_corpus import indexed
from cluster_proxy import Proxy, refusal
from cryptography import x509
from pydantic import ValidationError

from es_features.cluster.client.connection import Connection
from es_features.cluster.published.index import ClusterIndex
from es_features.cluster.settings import ClusterSettings
from es_features.errors import UserError

SECRET = "hunter2"


@pytest.fixture
def closed_url():
    with socket.socket() as holder:  # bound, so that nothing else can listen there
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def credentials(connect, monkeypatch):
    """Sets the environment, and gives back the header that the real server expects."""
    real = connect()._headers.get("authorization")

    def credentials(**variables):
        for name in ("ES_API_KEY", "ES_USERNAME", "ES_PASSWORD"):
            monkeypatch.setenv(name, variables.get(name, ""))
        return real

    return credentials


def test_nodes_get_their_ports():
    settings = ClusterSettings(url="https://a.example/es/, http://[::1]:9200")
    assert settings.url == "https://a.example:443/es,http://[::1]:9200"
    assert settings.enabled
    assert not ClusterSettings(url="").enabled


@pytest.mark.parametrize(
    "settings",
    [
        {"url": f"https://me:{SECRET}@a.example"},
        {"url": f"https://a.example?key={SECRET}"},
        {"url": f"https://me:{SECRET}"},
        {"url": "a.example:9200"},
        {"url": "https://a.example", "cloud_id": "name:abc"},
        {"index": "logs-*"},
        {"password": SECRET},
    ],
)
def test_bad_settings_are_refused_without_echo(settings):
    with pytest.raises(ValidationError) as error:
        ClusterSettings(**settings)
    assert SECRET not in str(error.value)


def test_cloud_id_becomes_a_verified_node():
    cloud_id = "name:" + b64encode(b"cloud.example$abc$def").decode()
    with Connection(ClusterSettings(cloud_id=cloud_id)) as connection:
        (node,) = connection._transport.node_pool.all()
    assert (node.base_url, node.config.verify_certs) == ("https://abc.cloud.example:443", True)


@pytest.mark.parametrize(
    "settings", [{}, {"cloud_id": "nonsense"}, {"url": "https://127.0.0.1", "ca_certs": "absent"}]
)
def test_unusable_settings(settings):
    with pytest.raises(UserError, match=r"cluster\.url"):
        Connection(ClusterSettings(**settings))


def test_unreachable_server(closed_url):
    with pytest.raises(UserError, match=f"^cannot reach a cluster at {closed_url} .*address$"):
        ClusterIndex(Connection(ClusterSettings(url=closed_url)))


def test_silent_server(monkeypatch):
    monkeypatch.setattr("es_features.cluster.client.connection.FIRST_CONTACT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = ClusterSettings(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(UserError, match=r"cannot reach.*Timeout"):
            ClusterIndex(Connection(settings))


def test_dead_node_is_passed_over(connect, server_url, closed_url):
    assert indexed(connect(url=f"{closed_url},{server_url}")).size("test") == 50


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"ES_API_KEY": SECRET}, f"ApiKey {SECRET}"),
        ({"ES_USERNAME": "me", "ES_PASSWORD": SECRET}, "Basic bWU6aHVudGVyMg=="),
    ],
)
def test_credentials(connect, proxy, credentials, caplog, variables, header):
    caplog.set_level(logging.DEBUG)
    real = credentials(**variables)

    def guard(call):
        sent = call.headers.pop("authorization", None)
        call.headers |= {"authorization": real} if real else {}
        return call.forward() if sent == header else refusal(401, "security_exception", sent)

    proxy.answer = guard
    assert indexed(connect(url=proxy.url)).size("train") == 150
    assert header.split()[1] not in caplog.text
    credentials(ES_API_KEY=f"wrong-{SECRET}")
    proxy.calls.clear()
    with pytest.raises(UserError, match="refused the credentials") as error:
        ClusterIndex(connect(url=proxy.url))
    assert len(proxy.calls) == 1
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("variables", [{"ES_PASSWORD": SECRET}, {"ES_API_KEY": f"{SECRET}\nx"}])
def test_malformed_credentials(connect, credentials, variables):
    credentials(**variables)
    with pytest.raises(UserError, match=next(iter(variables))) as error:
        connect()
    assert SECRET not in str(error.value)


def test_missing_privilege(connect, proxy):
    proxy.answer = lambda call: refusal(403, "security_exception", "no permissions")
    with pytest.raises(UserError, match=r"no permissions.*roles"):
        ClusterIndex(connect(url=proxy.url))


@pytest.mark.parametrize("body", [b"<html>Welcome</html>", b'{"hello": "world"}'])
def test_not_a_cluster(connect, proxy, body):
    proxy.answer = lambda call: (200, body)
    with pytest.raises(UserError, match=r"not JSON|does not point to"):
        ClusterIndex(connect(url=proxy.url, timeout=0.5))


@pytest.fixture
def secure(server_url, tmp_path, monkeypatch):
    """A TLS front for the server, and the file of its CA, which has no keyUsage."""
    add = x509.CertificateBuilder.add_extension

    def without_key_usage(builder, extension, critical):
        skip = isinstance(extension, x509.KeyUsage)
        return builder if skip else add(builder, extension, critical)

    monkeypatch.setattr(x509.CertificateBuilder, "add_extension", without_key_usage)
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_certs := str(tmp_path / "ca.pem"))
    with Proxy(server_url, context) as front:
        yield front.url, ca_certs


def test_tls_is_verified(connect, secure, monkeypatch):
    url, ca_certs = secure
    default_context = ssl.create_default_context

    def as_in_python_3_13(*arguments, **options):
        context = default_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with pytest.raises(UserError, match=r"local issuer certificate.*cluster\.ca_certs"):
        ClusterIndex(connect(url=url))
    with pytest.raises(UserError, match="Hostname mismatch"):
        ClusterIndex(connect(url=url.replace("127.0.0.1", "localhost"), ca_certs=ca_certs))
    assert indexed(connect(url=url, ca_certs=ca_certs)).size("train") == 150


def test_https_proxy_and_no_proxy(connect, secure, closed_url, monkeypatch):
    url, ca_certs = secure
    with Proxy(url) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", tunnel.url.replace("//", f"//me:{SECRET}@"))
        indexed(connect(url=url, ca_certs=ca_certs))
        with pytest.raises(UserError, match=r"cluster\.ca_certs"):
            ClusterIndex(connect(url=url))
    assert {(call.method, call.headers["proxy-authorization"]) for call in tunnel.calls} == {
        ("CONNECT", "Basic bWU6aHVudGVyMg==")
    }
    monkeypatch.setenv("HTTPS_PROXY", closed_url)
    with pytest.raises(UserError, match="through HTTPS_PROXY"):
        ClusterIndex(connect(url=url, ca_certs=ca_certs))
    monkeypatch.setenv("NO_PROXY", "example.org,127.0.0.0/8")
    assert ClusterIndex(connect(url=url, ca_certs=ca_certs)).size("train") == 150
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{SECRET}")
    with pytest.raises(UserError, match="HTTPS_PROXY must") as error:
        connect(url=url)
    assert SECRET not in str(error.value)
