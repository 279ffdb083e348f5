"""Fixtures around a real server. cluster_servers.py says which one that is."""

import os
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from cluster_corpus import OWNER
from cluster_indices import Indices
from cluster_labels import command, wait_until
from cluster_proxy import Proxy
from cluster_servers import shared_server

from es_features.cli import main
from es_features.cluster.client.connection import Connection
from es_features.cluster.published.ownership import clean
from es_features.cluster.settings import ClusterSettings
from es_features.cluster.source import backlog, labeller, scroll
from es_features.pipeline import label


@pytest.fixture(scope="session")
def server_url():
    if url := os.environ.get("ES_TEST_URL"):
        yield url
    else:
        with shared_server() as url:
            yield url


@pytest.fixture(scope="session")
def needs(server_url):
    """Skips a test unless the server has the modules that it names. None stands for no module."""
    node, *_ = Indices(server_url).call("GET", "/_nodes/plugins")["nodes"].values()
    present = {module["name"] for module in node["modules"] + node["plugins"]}
    # These are parts of one server's core, which it does not list.
    is_elastic = "x-pack-core" in present
    present |= {"runtime-fields", "subobjects", "logsdb"} if is_elastic else {"data-streams"}

    def needs(*modules):
        if missing := sorted(set(modules) - present - {None}):
            pytest.skip(f"this server lacks the module {' and '.join(missing)}")

    return needs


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


@pytest.fixture
def small_pages(monkeypatch):
    """A few hundred documents then take many searches, batches and bulk requests."""
    monkeypatch.setattr(scroll, "PAGE", 60)
    monkeypatch.setattr(backlog, "PAGE", 25)
    monkeypatch.setattr(labeller, "PAGE", 25)
    monkeypatch.setattr(labeller, "BATCH_BYTES", 20_000)


@pytest.fixture
def documents(reviews):
    texts = reviews(200, seed=7)[0]
    return {f"d{i:03}": {"text": text, "n": i, "o": {"a": [1]}} for i, text in enumerate(texts)}


@pytest.fixture
def filled(theirs, documents):
    theirs.create()
    theirs.add(documents)


@pytest.fixture
def following(theirs, proxy, finished, monkeypatch):
    """Runs `label --follow` in a thread. The block gets a function that waits for more passes."""
    stop, passes = threading.Event(), []

    class Clock:
        def sleep(_):
            passes.append(None)
            if stop.wait(0.05):
                raise KeyboardInterrupt

    @contextmanager
    def following(*options):
        def wait_for(count):
            goal = len(passes) + count
            wait_until(lambda: len(passes) >= goal or run.done())

        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(main, command(finished, proxy.url, theirs, "--follow", *options))
            try:
                yield wait_for
            finally:
                stop.set()
        assert run.result() == 130

    monkeypatch.setattr(label, "time", Clock)
    return following
