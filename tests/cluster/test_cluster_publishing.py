import polars as pl
import pytest
from cluster_corpus import OTHER, OWNER, agreed, documents, indexed, meta, mined
from polars.testing import assert_frame_equal

from es_features.cluster.published import generations
from es_features.cluster.published import publish as publishing
from es_features.cluster.published.index import ClusterIndex
from es_features.cluster.published.ownership import clean
from es_features.cluster.published.publish import publish
from es_features.errors import UserError


def names(connection):
    return set(generations.find(connection, f"{connection.settings.index}*"))


def test_documents_come_back(connect, monkeypatch):
    monkeypatch.setattr(publishing, "BULK_TOKENS", 40)
    splits = {"train": ["not good", "", "not very good 😀"], "test": ["good not"]}
    index = indexed(connect(shards=2), **splits)
    assert index.meta == meta()
    assert_frame_equal(index.rows(), documents(**splits)[0])
    assert [index.size(split) for split in ("train", "test", "unlabeled")] == [3, 1, 0]
    (batch,) = index.batches("train")
    assert [" ".join(batch.document(row)) for row in range(3)] == splits["train"]
    assert len(index.tokens("unlabeled")) == 0
    ((found, labels),) = index.containing(["not", "good"], 1)
    assert (found.lengths.tolist(), labels) == ([2, 4], ["good", None])
    assert list(index.containing(["absent"], 0)) == []


def test_weights_come_back(connect):
    rows, tokens = documents(train=["a", "b"], test=["c"])
    rows = rows.with_columns(weight=pl.Series([0.1, 2, 1e-300]))
    publish(connect(), rows, tokens, meta(), OWNER)
    assert_frame_equal(ClusterIndex(connect()).rows(), rows, check_exact=True)


def test_each_shard_is_one_segment(connect, monkeypatch):
    monkeypatch.setattr(publishing, "BULK_TOKENS", 200)
    index = indexed(connect(shards=2, replicas=0, concurrency=4))
    reply = index.connection.request("GET", f"/{index.name}/_segments")
    shards = reply["indices"][index.name]["shards"].values()
    assert [copy["num_search_segments"] for (copy,) in shards] == [1, 1]


def test_same_key_is_skipped(connect):
    index = indexed(connect())
    assert not publish(connect(), *documents(train=["other"]), meta(), OWNER)
    assert names(connect()) == {index.name}


def test_a_run_keeps_its_generation(connect, tmp_path):
    old = indexed(connect())
    indexed(connect(), "second", train=["a"])
    assert indexed(connect(), "third", train=["b"]).size("train") == 1
    assert agreed(old, mined(old), tmp_path)["train"].shape[0] == 150


def test_retired_generations_expire(connect, monkeypatch):
    monkeypatch.setattr(publishing, "GRACE", -1)
    first, second, third = (indexed(connect(), key, train=["a"]) for key in "123")
    assert names(connect()) == {second.name, third.name}
    with pytest.raises(UserError, match="deleted while in use"):
        first.rows()


def test_another_jobs_index_is_left_alone(connect):
    index = indexed(connect())
    with pytest.raises(UserError, match=r"another job \(me@here:/out\).*cluster\.index"):
        publish(connect(), *documents(train=["a"]), meta(), OTHER)
    assert clean(connect(), OTHER) == []
    assert names(connect()) == {index.name}


@pytest.mark.parametrize("as_alias", [False, True])
def test_foreign_index_is_left_alone(connect, as_alias):
    connection = connect()
    alias = connection.settings.index
    name = f"{alias}-theirs" if as_alias else alias
    connection.request("PUT", f"/{name}", {"aliases": {alias: {}}} if as_alias else {})
    with pytest.raises(UserError, match=r"not created by es-features.*cluster\.index"):
        indexed(connection)
    assert clean(connection, OWNER) == []
    assert names(connection) == {name}
    connection.request("DELETE", f"/{name}")


def test_clean_spares_copies_and_longer_names(connect):
    connection = connect()
    index = indexed(connection)
    neighbour = indexed(connect(index=f"{connection.settings.index}-2"), train=["a"])
    copy = f"{index.name}-copy"
    connection.request("PUT", f"/{copy}", {"mappings": generations.live(connection).mapping()})
    assert clean(connection, OWNER) == [index.name]
    assert names(connection) == {neighbour.name, copy}
    with pytest.raises(UserError, match="run `es-features index` first"):
        ClusterIndex(connection)
    connection.request("DELETE", f"/{copy},{neighbour.name}")


def test_racing_swaps_leave_one_live_generation(connect, proxy):
    indexed(connect(), train=["a"])

    def overtake(call):
        if call.path == "/_aliases":
            indexed(connect(), "quick", train=["b"])
        return call.forward()

    proxy.answer = overtake
    with pytest.raises(UserError, match="another run"):
        indexed(connect(url=proxy.url), "slow", train=["c"])
    assert ClusterIndex(connect()).meta["key"] == "quick"


def test_newer_format_is_refused(connect, monkeypatch):
    indexed(connect(), train=["a"])
    with monkeypatch.context() as patch, pytest.raises(UserError, match="newer es-features"):
        patch.setattr(generations, "FORMAT", 0)
        ClusterIndex(connect())


@pytest.fixture
def template(connect, theirs):
    """Makes an operator's template that matches the job's indices."""
    patterns = [f"{connect().settings.index}*"]
    return lambda body: theirs.call(
        "PUT", "/_index_template/@", {"index_patterns": patterns, "template": body}
    )


@pytest.mark.parametrize(
    ("body", "module"),
    [
        ({"mappings": {"_routing": {"required": True}}}, None),
        ({"mappings": {"_source": {"enabled": False}}}, None),
        ({"mappings": {"_source": {"excludes": ["password"]}}}, None),
        ({"settings": {"final_pipeline": "absent", "default_pipeline": "absent"}}, None),
        ({"settings": {"mode": "logsdb"}}, "logsdb"),
    ],
)
def test_an_operators_template_does_no_harm(connect, template, needs, tmp_path, body, module):
    needs(module)
    template(body)
    index = indexed(connect(shards=2))
    agreed(index, mined(index), tmp_path)
    assert index.rows().height == 200


@pytest.mark.parametrize("source", [{"excludes": ["lem*"]}, {"includes": ["message"]}])
def test_a_template_that_filters_the_source(connect, template, theirs, source):
    """OpenSearch lets our request replace the filter, and Elasticsearch does not."""
    template({"mappings": {"_source": source}})
    if "x-pack-core" in str(theirs.call("GET", "/_nodes/plugins")):
        with pytest.raises(UserError, match=f"would not return.*template {theirs.name} applies"):
            indexed(connect())
        assert not names(connect())
    else:
        assert indexed(connect(), train=["a b"]).tokens("train").document(0) == ["a", "b"]


def test_a_template_that_the_server_refuses_is_named(connect, template, theirs):
    template({"settings": {"mapping.total_fields.limit": 3}})
    with pytest.raises(UserError, match=f"total fields.*template {theirs.name} applies"):
        indexed(connect())
