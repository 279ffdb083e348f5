"""Writing labels into someone's index."""

import itertools
import json
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cluster_labels import assert_labelled, command, is_write, wait_until, writes
from cluster_proxy import Call, refusal

from es_features import SkipGramClassifier, SkipGramRegressor, load_model
from es_features.cli import main
from es_features.cluster.source import labeller
from es_features.store.model import model_folder, save_model
from es_features.store.versions import stamp

PAGE = (Path(__file__).parents[2] / "docs/label.md").read_text()
pytestmark = pytest.mark.usefixtures("small_pages")


def test_labels_are_predicts_and_nothing_else_changes(
    on_source, theirs, proxy, documents, finished
):
    theirs.create(mappings={"_meta": {"owner": "them"}})
    theirs.add(documents := documents | {'no "text"\n': {"n": -1}})
    shown = on_source("label", finished, "--dry-run").out.splitlines()
    assert shown[0].startswith("201 documents") and len(shown) == 11 and not writes(proxy)

    assert "Labelled 201 " in on_source("label", finished).out
    assert proxy.most_active <= 2
    assert_labelled(hits := theirs.hits(), finished)
    answers = [hit["_source"].pop("es_features") for hit in hits]
    assert {hit["_id"]: hit["_source"] for hit in hits} == documents
    texts = [hit["_source"].get("text", "") for hit in hits]
    expected = load_model(finished).predict_proba(texts).max(axis=1)
    assert [answer["probability"] for answer in answers] == pytest.approx(expected, abs=1e-5)
    assert theirs.call("GET", "/@")[theirs.name]["mappings"]["_meta"] == {"owner": "them"}

    proxy.calls.clear()
    for again in ([], ["--all"]):
        assert "Labelled 0 " in on_source("label", finished, *again).out and not writes(proxy)
    theirs.call("POST", "/@/_update/d000", {"doc": {"text": "great value, works well"}})
    assert "Labelled 1 " in on_source("label", finished, "--all").out
    assert_labelled(theirs.hits(), finished)


def test_label_writes_the_version_and_warns_of_drift(on_source, theirs, filled, finished):
    assert "unlike" not in on_source("label", finished).err
    written = {hit["_source"]["es_features"]["model"] for hit in theirs.hits()}
    assert written == {stamp(model_folder(finished)).version}
    theirs.add({f"new{i}": {"text": f"ganz andere Worte {i}"} for i in range(40)})
    assert on_source("label", finished).err.count("unlike the training set") == 1


def test_another_threshold_replaces_old_labels_once(on_source, theirs, filled, finished):
    theirs.add({"vague": {"text": "the pan"}})
    assert "Labelled 10 " in on_source("label", finished, source__query="n:<10").out
    on_source("label", finished)
    assert "Labelled 201 " in on_source("label", finished, "--min-probability", 0.99).out
    assert_labelled(hits := theirs.hits(), finished, min_probability=0.99)
    assert hits[-1]["_source"]["es_features"]["label"] is None
    assert "Labelled 0 " in on_source("label", finished, "--min-probability", 0.99).out


def test_tags_numbers_and_models_from_python(on_source, theirs, filled, reviews, tmp_path):
    texts, labels = reviews(100)
    for name, estimator, y in [
        ("tags", SkipGramClassifier(), [["bad", "sad"] if y == "neg" else [] for y in labels]),
        ("fewer", SkipGramClassifier(), [["bad"] if y == "neg" else ["ok"] for y in labels]),
        ("numbers", SkipGramRegressor(), [1.5 if y == "neg" else 4 for y in labels]),
    ]:
        save_model(estimator.fit(texts, y).model_, tmp_path / name)
    for name in ("tags", "fewer"):
        assert "Labelled 200 " in on_source("label", tmp_path / name).out
        sources = [hit["_source"] for hit in theirs.hits()]
        expected = load_model(tmp_path / name).predict([source["text"] for source in sources])
        assert [source["es_features"]["label"] for source in sources] == list(expected)
    assert "source.write_to" in on_source("label", tmp_path / "numbers", code=1).err
    on_source("label", tmp_path / "numbers", source__write_to="o.stars")
    assert theirs.call("GET", "/@/_count?q=o.stars.label:<3")["count"] == 100
    assert all(hit["_source"]["o"]["a"] == [1] for hit in theirs.hits())


def test_mistakes_write_nothing(on_source, theirs, filled, proxy, finished):
    assert "source.text" in on_source("label", finished, source__text="txet", code=1).err
    assert "did not create" in on_source("label", finished, source__write_to="n.x", code=1).err
    assert "from 0 to 1" in on_source("label", finished, "--min-probability", 80, code=1).err
    theirs.call("PUT", "/@/_settings", {"index.blocks.write": True})
    assert "index.blocks.write" in on_source("label", finished, code=1).err
    assert not writes(proxy)


def test_routing_filtered_aliases_and_pipelines(on_source, theirs, documents, finished, needs):
    needs("ingest-common", "lang-painless")
    count = {"script": {"source": "ctx.runs = (ctx.runs ?: 0) + 1"}}
    theirs.call("PUT", "/_ingest/pipeline/@", {"processors": [count]})
    theirs.create(
        settings={"default_pipeline": theirs.name, "final_pipeline": theirs.name},
        mappings={"_routing": {"required": True}, "properties": {"n": {"type": "long"}}},
        aliases={f"{theirs.name}-alias": {"filter": {"range": {"n": {"lt": 100}}}}},
    )
    theirs.add(documents, routing="1")
    for routing in "23456":  # one lands on the other shard
        theirs.call("PUT", f"/@/_doc/d000?routing={routing}", {"text": "waste of time", "n": 0})
    before = theirs.hits()
    on_source("label", finished, source__index=f"{theirs.name}-alias")
    after = theirs.hits()
    assert_labelled(after[:101], finished)
    assert after[101:] == before[101:]
    for old, new in zip(before[:101], after, strict=False):
        del new["_source"]["es_features"]
        assert (old["_source"], old["_routing"]) == (new["_source"], new["_routing"])


def test_a_data_stream_that_rolls_over(on_source, theirs, documents, finished, needs):
    needs("data-streams")
    stream = {"source__index": f"{theirs.name}-stream"}
    template = {"index_patterns": list(stream.values()), "data_stream": {}}
    theirs.call("PUT", "/_index_template/@", template)
    dated = {id_: document | {"@timestamp": 0} for id_, document in documents.items()}
    theirs.add(dated, "@-stream")
    on_source("label", finished, **stream)
    old = theirs.call("POST", "/@-stream/_rollover")["old_index"]
    theirs.call("PUT", f"/{old}/_settings", {"index.blocks.write": True})
    theirs.add(dated, "@-stream")
    assert "Labelled 200 " in on_source("label", finished, **stream).out
    assert_labelled(theirs.hits("@-stream"), finished)


def test_refusals_and_lost_replies_write_each_document_once(
    on_source, theirs, filled, proxy, finished
):
    rng = random.Random(0)

    def reject_some(reply):
        for item in reply["items"][::3]:
            item["update"] = {"status": 429, "error": {"type": "rejected_execution_exception"}}

    def spoil(call):
        chance = rng.random() if len(proxy.calls) > 1 else 1
        if chance < 0.1:
            return refusal(429, "circuit_breaking_exception")
        if chance < 0.25:
            return call.forward() and None
        return (
            call.edit(reject_some)
            if chance < 0.5 and is_write(call) and call.method == "POST"
            else call.forward()
        )

    proxy.answer = spoil
    on_source("label", finished)
    assert_labelled(hits := theirs.hits(), finished)
    assert {hit["_version"] for hit in hits} == {2}


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_edits_and_deletions_between_read_and_write_win(
    on_source, theirs, filled, proxy, finished, options
):
    bulks, edited, deleted = itertools.count(), set(), set()

    def interfere(call):
        ids = re.findall(r'"_id":"(\w+)"', call.body.decode())
        if b"if_seq_no" in call.body and next(bulks) < 8:
            for id_ in ids[:4]:
                theirs.call("POST", f"/@/_update/{id_}", {"doc": {"text": "would buy again"}})
            theirs.call("DELETE", f"/@/_doc/{ids[4]}")
            edited.update(ids[:4])
            deleted.add(ids[4])
        return call.forward()

    proxy.answer = interfere
    on_source("label", finished, *options)
    assert_labelled(hits := theirs.hits(), finished)
    assert len(hits) == 200 - len(deleted) == 192
    assert {hit["_id"] for hit in hits if hit["_source"]["text"] == "would buy again"} == edited


def test_a_refused_document_is_named_and_the_rest_are_labelled(on_source, filled, proxy, finished):
    def refuse(reply):
        reply["items"][0]["update"] = {"status": 400, "error": {"type": "mapper_parsing_exception"}}

    proxy.answer = lambda call: (
        call.edit(refuse) if b'"_id":"d007"' in call.body else call.forward()
    )
    shown = on_source("label", finished, code=1)
    assert "Labelled 199 " in shown.out and "mapper_parsing_exception" in shown.err


def test_three_parts_share_the_work(theirs, filled, proxy, finished):
    parts = [command(finished, proxy.url, theirs, f"--part={k}/3") for k in (1, 2, 3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(main, parts)) == [0, 0, 0]
    assert_labelled(theirs.hits(), finished)
    assert sum(call.body.count(b"if_seq_no") for call in proxy.calls) == 200


def test_a_killed_run_leaves_only_the_rest(on_source, theirs, proxy, reviews, finished):
    theirs.create()
    theirs.add({f"d{i}": {"text": text} for i, text in enumerate(reviews(2500)[0])})
    options = command(finished, proxy.url, theirs, "--set=cluster.concurrency=1")

    def kill(call):
        reply = call.forward()
        if b"if_seq_no" in call.body:
            run.kill()
        return reply

    proxy.answer = kill
    run = subprocess.Popen([sys.executable, "-m", "es_features", *options])
    assert run.wait(120) == -9
    proxy.answer = Call.forward
    assert "Labelled 1,500 " in on_source("label", finished).out
    assert_labelled(hits := theirs.hits(), finished)
    assert {hit["_version"] for hit in hits} == {2}


def test_requests_keep_to_the_rate(on_source, filled, proxy, finished, monkeypatch):
    turns = []
    monkeypatch.setattr(labeller.Connection, "_wait_turn", lambda _, count: turns.append(count))
    on_source("label", finished, cluster__concurrency=1)
    counted = [c for c in proxy.calls if c.method == "POST" and "_refresh" not in c.path]
    assert sum(turns) == len(counted) and proxy.most_active == 1


def test_follow_outlives_an_outage(theirs, filled, proxy, finished, following, capsys):
    with following("--set=cluster.timeout=3") as wait_for:
        wait_for(1)
        proxy.answer = lambda call: None
        theirs.add({"new": {"text": "works well"}})
        wait_until(lambda: "waiting" in capsys.readouterr().err)
        proxy.answer = Call.forward
        wait_until(lambda: all("es_features" in hit["_source"] for hit in theirs.hits()))
    assert_labelled(theirs.hits(), finished)


def test_the_walk_in_the_docs(cli, theirs, server_url, reviews, tmp_path, monkeypatch):
    texts, labels = reviews(500)
    teams = [{"team": team} for team in labels[:300]] + [{}] * 200
    documents = {f"t{i:03}": {"subject": "hi", "body": texts[i]} | teams[i] for i in range(500)}
    theirs.create()
    theirs.add(documents)
    job = re.search(r"```toml\n(.*?)```", PAGE, re.S)[1]
    job = job.replace('"tickets"', f'"{theirs.name}"')
    (tmp_path / "tickets.toml").write_text(job)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ES_URL", server_url)
    for line in re.findall(r"^es-features ([^#\n]*)", PAGE.partition("## Options")[0], re.M):
        cli(*line.split())
    assert [hit["_source"]["es_features"]["label"] for hit in theirs.hits()] == labels


def test_the_removal_in_the_docs(on_source, theirs, filled, documents, finished, needs):
    needs("reindex", "lang-painless")
    on_source("label", finished)
    path, body = re.search(r"^POST /tickets(\S+)\n(.*?)```", PAGE, re.S | re.M).groups()
    theirs.call("POST", f"/@{path}", json.loads(body))
    assert {hit["_id"]: hit["_source"] for hit in theirs.hits()} == documents
