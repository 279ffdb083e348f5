"""Real servers: ES_TEST_URL, else a container, else OpenSearch from conda-forge."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from cluster_corpus import OWNER
from cluster_indices import Indices
from cluster_proxy import Proxy

from es_features.cluster.client.connection import Connection
from es_features.cluster.published.ownership import clean
from es_features.cluster.settings import ClusterSettings

SCRIPT = Path(__file__).parents[2] / "scripts" / "opensearch.sh"
IMAGE = os.environ.get("ES_TEST_IMAGE", "docker.elastic.co/elasticsearch/elasticsearch:9.1.5")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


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


@contextmanager
def run_opensearch(*settings, nodes=1):
    """The URLs of a cluster of our own. OPENSEARCH_VERSION picks its version."""
    if not shutil.which("micromamba"):
        unavailable("this test needs a server: see 'Servers' in docs/cluster.md")
    env = os.environ | {
        "OPENSEARCH_PORT": str(free_ports(2 * nodes)),
        "OPENSEARCH_NODES": str(nodes),
        "OPENSEARCH_HEAP": "512m",
    }
    try:
        yield subprocess.check_output([SCRIPT, "start", *settings], env=env, text=True).strip()
    finally:
        subprocess.run([SCRIPT, "stop"], env=env, check=True)


def docker_runs():
    import docker

    try:
        return docker.from_env().ping()
    except docker.errors.DockerException:
        return False


@pytest.fixture(scope="session")
def opensearch():
    """Starts a cluster that a test may break."""
    return run_opensearch


@pytest.fixture(scope="session")
def server_url():
    if url := os.environ.get("ES_TEST_URL"):
        yield url
    elif docker_runs():
        from testcontainers.community.elasticsearch import ElasticSearchContainer

        container = ElasticSearchContainer(IMAGE).with_env("discovery.type", "single-node")
        with container.with_env("ES_JAVA_OPTS", "-Xms1g -Xmx1g"):
            yield f"http://{container.get_container_host_ip()}:{container.get_exposed_port(9200)}"
    else:
        # The default under which a scripted similarity could mix up documents.
        concurrent = "search.concurrent_segment_search.mode=all"
        with run_opensearch(concurrent, "search.concurrent.max_slice_count=4") as url:
            yield url


@pytest.fixture
def connect(server_url):
    """Makes connections that share a fresh alias, and removes what they published."""
    alias = f"es-features-test-{secrets.token_hex(4)}"
    defaults = {"url": server_url, "index": alias, "queries_per_second": 1e6, "timeout": 15}
    with ExitStack() as connections:

        def connect(**settings):
            return connections.enter_context(Connection(ClusterSettings(**defaults | settings)))

        direct = connect(take_over=True)
        yield connect
        clean(direct, OWNER)


@pytest.fixture
def proxy(server_url):
    with Proxy(server_url) as proxy:
        yield proxy


@pytest.fixture
def theirs(server_url):
    yield (indices := Indices(server_url))
    indices.remove()


@pytest.fixture
def on_source(cli, theirs, proxy):
    """Runs a command, through the proxy, whose [source] is `theirs`."""
    defaults = {"cluster__url": proxy.url, "source__index": theirs.name}
    return lambda *arguments, **settings: cli(*arguments, **defaults | settings)
