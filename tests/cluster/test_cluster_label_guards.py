"""What `label` refuses or skips, and what it recognises as its own."""

import json
import re

import polars as pl
import pytest
from cluster_labels import assert_labelled, writes
from cluster_proxy import Call

from es_features.cluster.source import scroll
from es_features.pipeline import label

pytestmark = pytest.mark.usefixtures("small_pages")

OTHER_TOOL = {"es_features": {"label": "x", "probability": 0.5, "model": "bert-v2"}}
DOTTED = {"es_features.label": "x"}


@pytest.fixture
def refused(on_source, theirs, filled, finished):
    """Checks that a second index stops both a dry run and a real one, with nothing changed."""

    def refused(message):
        before = theirs.state()
        for options in (["--dry-run"], []):
            shown = on_source("label", finished, *options, source__index=f"{theirs.name}*", code=1)
            assert message in shown.err and f"{theirs.name}-2" in shown.err
        assert theirs.state() == before

    return refused


@pytest.mark.parametrize(
    ("mappings", "extra", "module"),
    [
        ({}, {"es_features": "theirs"}, None),
        ({}, OTHER_TOOL, None),
        ({"properties": {"es_features": {"properties": {"label": {"type": "keyword"}}}}}, {}, None),
        ({"dynamic": False}, {"es_features": {"label": "x"}}, None),
        ({"dynamic": False}, OTHER_TOOL, None),
        ({"dynamic": False}, DOTTED, None),
        ({"dynamic": "runtime"}, {"es_features": {"label": "x"}}, "runtime-fields"),
        ({"subobjects": False}, DOTTED, "subobjects"),
        ({"subobjects": False}, OTHER_TOOL, "subobjects"),
    ],
)
def test_a_field_of_someone_else(theirs, refused, needs, mappings, extra, module):
    needs(module)
    theirs.create("@-2", 1, mappings=mappings)
    theirs.add({"x": {"text": "great"} | extra}, "@-2")
    refused("did not create")


@pytest.mark.parametrize(
    ("body", "message", "module"),
    [
        ({"mappings": {"_source": {"enabled": False}}}, "_source is disabled", None),
        ({"mappings": {"_source": {"excludes": ["n"]}}}, "would lose", None),
        ({"mappings": {"_source": {"includes": ["text"]}}}, "would lose", None),
        ({"settings": {"mapping.total_fields.limit": 7}}, "total_fields.limit", None),
        ({"settings": {"mapping.depth.limit": 1}}, "depth.limit", None),
        ({"settings": {"mode": "logsdb"}}, "synthetic", "logsdb"),
    ],
)
def test_an_index_that_cannot_take_a_label(theirs, refused, needs, body, message, module):
    needs(module)
    theirs.create("@-2", 1, **body)
    theirs.add({"x": {"text": "great", "n": 1, "@timestamp": "2024-01-01"}}, "@-2")
    refused(message)


@pytest.mark.parametrize("setting", ["mode=columnar", "disable_sequence_numbers=true"])
def test_settings_of_newer_servers(theirs, refused, proxy, setting):
    """No server that runs without Docker has them, so the proxy adds them to the real reply."""
    key, value = setting.split("=")
    theirs.add({"x": {"text": "great"}}, "@-2")

    def add(reply):
        reply[f"{theirs.name}-2"]["settings"][f"index.{key}"] = value

    proxy.answer = lambda call: call.edit(add) if "-2?flat" in call.path else call.forward()
    refused(f"index.{key}")


@pytest.mark.parametrize("versions", [[1716462600] * 3, [1, 1, 1, 2, 3, 1, 2]])
def test_external_versions(on_source, theirs, refused, finished, versions):
    theirs.create("@-2", 1)
    for i, version in enumerate(versions):
        theirs.add({f"x{i}": {"text": "great"}}, "@-2", version=version, version_type="external")
    refused("source.accept_external_versions")
    accepted = {"source__index": f"{theirs.name}-2", "source__accept_external_versions": "true"}
    assert f"Labelled {len(versions)} " in on_source("label", finished, **accepted).out


def test_the_servers_own_versions_are_accepted(on_source, theirs, filled, finished):
    for n in range(30):
        theirs.call("POST", f"/@/_update/d00{n % 3}", {"doc": {"n": -1 - n}})
    theirs.call("PUT", "/@/_settings", {"index.blocks.write": True})
    theirs.call("POST", "/@/_shrink/@-shrunk", {"settings": {"index.blocks.write": None}})
    theirs.call("GET", "/_cluster/health/@-shrunk?wait_for_status=yellow")
    theirs.call("PUT", "/@/_settings", {"index.blocks.write": False})
    for index in (theirs.name, f"{theirs.name}-shrunk"):
        assert "Labelled 200 " in on_source("label", finished, source__index=index).out


@pytest.mark.parametrize(
    ("mappings", "module"),
    [
        ({}, None),
        ({"dynamic": False}, None),
        ({"dynamic": "runtime"}, "runtime-fields"),
        ({"subobjects": False}, "subobjects"),
    ],
)
def test_our_field_after_a_reindex(on_source, theirs, filled, finished, needs, mappings, module):
    needs(module)
    on_source("label", finished, source__query="n:<100")
    on_source("label", finished, "--min-probability", 1, source__query="n:>=150")
    theirs.create("@-copy", mappings=mappings)
    theirs.add({hit["_id"]: hit["_source"] for hit in theirs.hits("@")}, "@-copy")
    copy = {"source__index": f"{theirs.name}-copy"}
    on_source("label", finished, **copy)
    assert_labelled(hits := theirs.hits("@-copy"), finished)
    found = theirs.count({"term": {"es_features.label": "pos"}}, "@-copy")
    assert found == sum(hit["_source"]["es_features"]["label"] == "pos" for hit in hits)
    assert "Labelled 0 " in on_source("label", finished, "--all", **copy).out


def test_the_field_of_release_0_2_0(on_source, theirs, finished):
    """The mapping and the answer are written out as commit 8392caf wrote them."""
    fields = {"label": {"type": "keyword"}, "probability": {"type": "double"}}
    fields["model"] = {"type": "keyword", "meta": {"made_by": "es-features"}}
    theirs.create(mappings={"properties": {"es_features": {"properties": fields}}})
    answer = {"label": None, "probability": 0.51, "model": "5f0c1e7a9b3d2c48"}
    theirs.add({"old": {"text": "works well", "es_features": answer}})
    theirs.add({"taken": {"text": "works well", "es_features": {"label": "by hand"}}})
    shown = on_source("label", finished, code=1)
    assert "Labelled 1 " in shown.out and "'taken'" in shown.err
    old, taken = theirs.hits()
    assert_labelled([old], finished)
    assert taken["_version"] == 1


def test_searches_that_name_no_field(on_source, theirs, filled, finished):
    unnamed = {"query_string": {"query": "pos"}}
    shown = on_source("label", finished, source__write_to="_labels")
    assert theirs.count({"term": {"_labels.label": "pos"}}) == 100
    assert theirs.count(unnamed) == 0 and "name no field" not in shown.err
    assert "name no field" in on_source("label", finished, "--dry-run").err
    theirs.call("PUT", "/@/_settings", {"index.query.default_field": ["text"]})
    assert "name no field" not in on_source("label", finished).err
    assert theirs.count(unnamed) == 0


@pytest.fixture
def rolled_over(theirs, documents):
    """The alias `@` has a read-only index of 200 documents, and a writable one of as many."""
    theirs.create("@-1", aliases={theirs.name: {"is_write_index": True}})
    theirs.add(documents)
    theirs.call("POST", "/@/_rollover")
    theirs.call("PUT", "/@-1/_settings", {"index.blocks.write": True})
    theirs.add(documents)


def test_a_read_only_index_is_skipped(on_source, theirs, rolled_over, finished):
    skipped = f"Skipped 200 documents in read-only indices ({theirs.name}-1)"
    assert skipped in on_source("label", finished, "--dry-run").out
    for done in (200, 0):
        shown = on_source("label", finished).out
        assert f"Labelled {done} " in shown and skipped in shown
    assert_labelled(theirs.hits("@-000002"), finished)


def test_follow_outlives_an_index_that_becomes_read_only(
    theirs, rolled_over, proxy, following, finished, capsys
):
    def block(call):
        if b'"_id":"d100"' in call.body:
            theirs.call("PUT", "/@-000002/_settings", {"index.blocks.write": True})
        return call.forward()

    proxy.answer = block
    with following() as wait_for:
        wait_for(1)
        theirs.call("POST", "/@/_rollover")
        theirs.add({"new": {"text": "works well"}})
        wait_for(2)
    assert_labelled(theirs.hits("@-000003"), finished)
    assert "and 1 more" in capsys.readouterr().err


def test_follow_tries_a_refused_document_again_only_after_an_edit(theirs, proxy, following, capsys):
    theirs.create(mappings={"properties": {"n": {"type": "long", "ignore_malformed": True}}})
    theirs.add({"bad": {"text": "great", "n": "many"}, "good": {"text": "great", "n": 1}})
    strict = {"properties": {"n": {"type": "long", "ignore_malformed": False}}}
    theirs.call("PUT", "/@/_mapping", strict)
    with following() as wait_for:
        wait_for(4)
        assert sum(b'"_id":"bad"' in call.body for call in proxy.calls) == 1
        theirs.call("PUT", "/@/_doc/bad?refresh", {"text": "great", "n": 2})
        wait_for(2)
    assert all("es_features" in hit["_source"] for hit in theirs.hits())
    assert capsys.readouterr().err.count("parsing_exception") == 1


@pytest.mark.parametrize(("kind", "tries"), [("mapper_exception", 1), ("node_closed_exception", 2)])
def test_a_server_error_is_retried_only_if_it_may_pass(
    on_source, theirs, proxy, finished, kind, tries
):
    theirs.add({"a": {"text": "great"}})

    def fail_once(call):
        if b"if_seq_no" not in call.body:
            return call.forward()
        proxy.answer = Call.forward
        item = {"update": {"status": 500, "error": {"type": kind, "reason": "no"}}}
        return 200, json.dumps({"items": [item]}).encode()

    proxy.answer = fail_once
    on_source("label", finished, code=int(tries == 1))
    assert sum("_bulk" in call.path for call in writes(proxy)) == tries


def test_a_model_that_is_slower_than_a_scroll(
    on_source, theirs, filled, proxy, finished, monkeypatch
):
    """Whenever the model is asked, the server forgets every scroll that this run has opened."""
    asked, records_of = [], label.records_of

    def slowly(fields, hits, columns):
        asked.extend(hit["_id"] for hit in hits)
        replies = b"".join(call.reply for call in proxy.calls).decode()
        ids = sorted(set(re.findall(r'"_scroll_id":"([^"]+)"', replies)))
        assert ids
        theirs.call("DELETE", "/_search/scroll", {"scroll_id": ids})
        return records_of(fields, hits, columns)

    monkeypatch.setattr(label, "records_of", slowly)
    monkeypatch.setattr(scroll, "PAGE", 5)
    assert "Labelled 200 " in on_source("label", finished, "--all").out
    assert len(asked) == 200


def test_parts_agree_across_a_rollover(on_source, theirs, documents, finished):
    alias = {theirs.name: {"filter": {"range": {"n": {"lt": 150}}}}}
    theirs.create("@-1", 1, aliases=alias)
    theirs.add(documents)
    ids = []
    for k in (1, 2):
        shown = on_source("predict", finished, "--part", part := f"{k}/2").out
        ids += pl.read_csv(shown.encode())["id"].to_list()
        on_source("label", finished, "--part", part)
        theirs.create(f"@-{k + 1}", 1, aliases=alias)
    assert sorted(ids) == sorted(documents)[:150]
    assert [hit["_version"] for hit in theirs.hits("@-1")] == [2] * 150 + [1] * 50


def test_large_documents_come_in_small_pages(on_source, theirs, proxy, finished, monkeypatch):
    monkeypatch.setattr("es_features.cluster.source.backlog.PAGE_BYTES", 50_000)
    theirs.create(mappings={"dynamic": False})
    theirs.add({f"d{i}": {"text": "great", "attachment": "x" * 10_000} for i in range(60)})
    assert "Labelled 60 " in on_source("label", finished).out
    sizes = [len(call.reply) for call in proxy.calls if b"attachment" in call.reply]
    assert len(sizes) > 5 and max(sizes[1:]) < 60_000
