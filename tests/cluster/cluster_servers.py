"""Starting real servers.

ES_TEST_SERVER is `elasticsearch` (the default) or `opensearch`. Elasticsearch is the full image
where Docker runs, in the major version ES_TEST_MAJOR, and otherwise comes from its script.
"""

import os
import re
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import trustme
import urllib3
from cluster_labels import wait_until

ROOT = Path(__file__).parents[2]
SERVER = os.environ.get("ES_TEST_SERVER", "elasticsearch")
# These servers live for minutes, so the optimizing compiler would cost more than it gains.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1"
TRIAL = "xpack.license.self_generated.type=trial"


def image():
    major = os.environ.get("ES_TEST_MAJOR", "9")
    pinned = re.search(rf"image: (\S+:{major}\.\S+)", (ROOT / "docker-compose.yml").read_text())
    return os.environ.get("ES_TEST_IMAGE") or pinned[1]


def free_ports(count):
    """The first of some consecutive free ports, below those that the system hands out."""
    while True:
        first = 20_000 + secrets.randbelow(10_000)
        try:
            with ExitStack() as sockets:
                for port in range(first, first + count):
                    sockets.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError:
            continue
        return first


def uses_docker():
    import docker

    try:
        return SERVER == "elasticsearch" and docker.from_env().ping()
    except docker.errors.DockerException:
        return False


@contextmanager
def from_script(*settings, nodes=1, password=""):
    """The URLs of a new cluster that a test may break, and what its script said on stderr."""
    if not shutil.which({"elasticsearch": "mvn", "opensearch": "micromamba"}[SERVER]):
        unavailable = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        unavailable("this test needs a server: see 'Servers' in docs/cluster.md")
    options = {"PORT": free_ports(2 * nodes), "NODES": nodes, "HEAP": "512m", "PASSWORD": password}
    env = os.environ | {f"{SERVER.upper()}_{key}": str(value) for key, value in options.items()}
    env |= dict.fromkeys(["ES_JAVA_OPTS", "OPENSEARCH_JAVA_OPTS"], JAVA_OPTIONS)
    script = ROOT / "scripts" / f"{SERVER}.sh"
    try:
        done = subprocess.run([script, "start", *settings], env=env, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        yield done.stdout.strip(), done.stderr
    finally:
        subprocess.run([script, "stop"], env=env, check=True)


@contextmanager
def from_image(*settings, folder=None):
    """The host and port of a container. `folder` appears in it as `config/certs`."""
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(image()).with_exposed_ports(9200)
    usual = "discovery.type=single-node", "cluster.routing.allocation.disk.threshold_enabled=false"
    for setting in ("ES_JAVA_OPTS=-Xms1g -Xmx1g", TRIAL, *usual, *settings):
        container.with_env(*setting.split("=", 1))
    if folder:
        container.with_volume_mapping(str(folder), "/usr/share/elasticsearch/config/certs")
    with container:
        yield f"{container.get_container_host_ip()}:{container.get_exposed_port(9200)}"


def wait_for_health(url, **access):
    def is_healthy():
        with suppress(urllib3.exceptions.HTTPError):
            reply = urllib3.PoolManager(**access).request("GET", f"{url}/_cluster/health")
            return reply.status == 200

    wait_until(is_healthy, 240)


@contextmanager
def shared_server():
    """The URL of the server that most tests share."""
    if uses_docker():
        with from_image("xpack.security.enabled=false") as address:
            wait_for_health(url := f"http://{address}")
            yield url
        return
    # With these settings of OpenSearch, a scripted similarity could mix up documents.
    concurrent = "search.concurrent_segment_search.mode=all", "search.concurrent.max_slice_count=4"
    with from_script(*concurrent * (SERVER == "opensearch")) as (url, _):
        yield url


@contextmanager
def secured_server(folder):
    """An Elasticsearch with TLS and security: its URL, and a superuser's options for urllib3."""
    if SERVER == "opensearch":
        pytest.skip("conda-forge's OpenSearch lacks the module opensearch-security")
    password = secrets.token_hex(8)
    access = {"headers": urllib3.make_headers(basic_auth=f"elastic:{password}")}
    if not uses_docker():
        with from_script(password=password) as (url, said):
            yield url, access | {"ca_certs": re.search("certificate is in (.*)", said)[1]}
        return
    issued = (authority := trustme.CA()).issue_cert("localhost", "127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "node.pem")
    for path in (folder, *folder.iterdir()):  # The container runs as another user.
        path.chmod(0o755)
    tls = "enabled=true", "key=certs/key.pem", "certificate=certs/node.pem"
    settings = [f"ELASTIC_PASSWORD={password}", "xpack.security.enabled=true"]
    settings += [f"xpack.security.http.ssl.{setting}" for setting in tls]
    with from_image(*settings, folder=folder) as address:
        access["ca_certs"] = str(folder / "ca.pem")
        wait_for_health(url := f"https://{address}", **access)
        yield url, access
