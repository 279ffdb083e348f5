"""Tests that reconfigure or break a cluster, and so start their own."""

import threading
import time

import psutil
import pytest
from cluster_corpus import agreed, indexed, mined
from cluster_servers import from_script
from scipy.sparse import load_npz

from es_features.cluster.client.connection import Connection
from es_features.cluster.matcher import msearch
from es_features.cluster.matcher.estimate import estimate
from es_features.cluster.matcher.span_near import match
from es_features.cluster.settings import ClusterSettings
from es_features.errors import UserError


def test_losing_one_node_of_three(tmp_path, monkeypatch):
    with from_script(nodes=3) as (urls, _):
        connection = Connection(ClusterSettings(url=urls, shards=3, replicas=1))
        index = indexed(connection)
        connection.request("GET", "/_cluster/health?wait_for_status=green")
        vocabulary = mined(index)
        nodes = connection.request("GET", "/_nodes/_master/process")["nodes"]
        (manager,) = (psutil.Process(node["process"]["id"]) for node in nodes.values())
        advance, requests = msearch._advance, []

        def advance_and_kill(*args):
            requests.append(args)
            if len(requests) == 3:
                threading.Timer(0.02, manager.kill).start()
            advance(*args)

        monkeypatch.setattr(msearch, "_advance", advance_and_kill)
        agreed(index, vocabulary, tmp_path)
        assert (
            connection.request("GET", "/_cluster/health?wait_for_nodes=2")["number_of_nodes"] == 2
        )


@pytest.fixture(scope="module")
def strict():
    with from_script("script.allowed_types=none", "cluster.info.update.interval=10s") as (url, _):
        yield Connection(ClusterSettings(url=url))


def test_forbidden_scripts_point_to_scan(strict, tmp_path):
    index = indexed(strict)
    vocabulary = mined(index)
    assert sum(map(len, index.batches("test"))) == 50
    assert "forbids" in estimate(index, vocabulary, ["train", "test"]).lines()[0]
    with pytest.raises(UserError, match='matcher = "scan"'):
        match(index, vocabulary, ["train"], tmp_path, train_df=vocabulary.df)


def test_without_scripts_the_default_matcher_is_scan(strict, cli, train_file, tmp_path):
    there, here = tmp_path / "there", tmp_path / "here"
    cluster = {"cluster__url": strict.settings.url, "cluster__index": "no-scripts"}
    shown = cli("run", "--train", train_file, "--out", there, **cluster)
    assert shown.err.count("the matcher is scan") == 1
    cli("features", "--train", train_file, "--out", here)
    ours, embedded = (load_npz(out / "features/train.npz") for out in (there, here))
    assert ours.nnz and (ours != embedded).nnz == 0
    assert "stale" not in cli("status", "--train", train_file, "--out", there, **cluster).out
    assert "the matcher is scan" in cli("predict", there, "--out", there, **cluster).err
    named = cli("predict", there, "--out", there, features__matcher="span_near", code=1, **cluster)
    assert 'matcher = "scan"' in named.err


def test_full_disk(strict):
    marks = ("low", "high", "flood_stage")
    needed = {f"cluster.routing.allocation.disk.watermark.{mark}": "1000pb" for mark in marks}
    strict.request("PUT", "/_cluster/settings", {"persistent": needed})
    for _ in range(60):  # until the server next looks at its disk
        if "flood-stage" in str(strict.request("GET", "/_cluster/state/blocks")):
            break
        time.sleep(0.5)
    # OpenSearch refuses a new index. Elasticsearch creates it, and finds no node for its shards.
    with pytest.raises(UserError, match=r"disk is full|lack of disk space"):
        indexed(Connection(ClusterSettings(url=strict.settings.url, timeout=12)), "new")
