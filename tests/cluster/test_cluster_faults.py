import errno
import itertools
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from cluster_corpus import OWNER, agreed, documents, indexed, meta, mined, random_texts
from cluster_proxy import Call, refusal

from es_features.cluster.matcher import frequencies, window
from es_features.cluster.matcher.span_near import match
from es_features.cluster.published import generations
from es_features.cluster.published.index import ClusterIndex
from es_features.cluster.published.ownership import clean
from es_features.cluster.published.publish import publish
from es_features.errors import UserError

BUSY = {"type": "rejected_execution_exception", "reason": "the queue is full"}


def busy(call):
    return refusal(429, BUSY["type"])


def dropped(call):
    call.forward()


def cut_short(call):
    status, data = call.forward()
    return status, data[: len(data) // 2]


def spoiling(change):
    """Spoil one search in a reply, and take its hits away."""

    def spoil(reply):
        search = reply.get("responses", [reply])[-1]
        if "timed_out" in search:
            search["hits"] = {"hits": []}
            search.update(change)

    return lambda call: call.edit(spoil)


FAULTS = {
    "429": busy,
    "dropped": dropped,
    "cut short": cut_short,
    "timed out": spoiling({"timed_out": True}),
    "missing shard": spoiling({"_shards": {"total": 3, "successful": 2}}),
    "failed item": spoiling({"status": 429, "error": BUSY}),
    "missing item": lambda call: call.edit(lambda reply: reply.get("responses", [0]).pop()),
}


def first_time(fault):
    """Every distinct request meets the fault once, unless it is a retry of part of one."""
    seen = set()

    def answer(call):
        key = call.method, call.path, *call.body.splitlines()[-1:]
        fresh = key not in seen
        seen.add(key)
        return fault(call) if fresh else call.forward()

    return answer


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_change_nothing(connect, proxy, tmp_path, fault):
    proxy.answer = first_time(FAULTS[fault])
    connection = connect(url=proxy.url)
    index = indexed(connection)
    # Without the check on document frequencies, so that only the retries can save it.
    agreed(index, mined(index), tmp_path, mined_here=False)
    newer = indexed(connection, "newer", train=["a b"])
    assert newer.tokens("train").document(0) == ["a", "b"]
    assert clean(connection, OWNER) == sorted([index.name, newer.name])


@pytest.mark.parametrize("fault", FAULTS)
def test_lasting_faults_stop_the_run(connect, proxy, tmp_path, fault):
    vocabulary = mined(indexed(connect()), max_n=1)
    index = ClusterIndex(connect(url=proxy.url, timeout=0.5))
    proxy.answer = lambda call: FAULTS[fault](call) if call.searches else call.forward()
    with pytest.raises(UserError, match="keeps failing"):
        match(index, vocabulary, ["train"], tmp_path, train_df=None)


def altering(change):
    def alter(reply):
        if "responses" in reply:
            change(reply["responses"][0]["hits"]["hits"])

    return lambda call: call.edit(alter)


def raise_a_score(hits):
    hits[0]["sort"][1] += 1


def test_altered_score_in_the_sample_stops_the_run(connect, proxy, tmp_path):
    vocabulary = mined(indexed(connect(), train=random_texts(50)), max_n=1)
    index = ClusterIndex(connect(url=proxy.url))
    proxy.answer = altering(raise_a_score)
    with pytest.raises(UserError, match="scores that differ"):
        match(index, vocabulary, ["train"], tmp_path, train_df=vocabulary.df)
    proxy.answer = Call.forward
    agreed(index, vocabulary, tmp_path, ["train"])


def test_values_come_from_the_replies(connect, proxy, tmp_path):
    vocabulary = mined(indexed(connect(), train=["a"] * 3000))
    index = ClusterIndex(connect(url=proxy.url))
    proxy.answer = altering(raise_a_score)
    (block,) = match(index, vocabulary, ["train"], tmp_path, train_df=vocabulary.df)["train"]
    assert block.data.tolist() == pytest.approx([1] + [0.5**0.5] * 2999)


def test_lost_hit_stops_the_run(connect, proxy, tmp_path):
    vocabulary = mined(indexed(connect(), train=["a"] * 3000))
    index = ClusterIndex(connect(url=proxy.url))
    proxy.answer = altering(lambda hits: hits.pop(0))
    with pytest.raises(UserError, match="document frequencies"):
        match(index, vocabulary, ["train"], tmp_path, train_df=vocabulary.df)


def test_a_match_that_the_parents_rule_out_stops_the_run(connect, proxy, tmp_path):
    vocabulary = mined(indexed(connect(), train=["a b"] * 3000 + ["c"]))
    index = ClusterIndex(connect(url=proxy.url))
    stray = altering(lambda hits: hits[-1].update(sort=[3000, 96]))
    proxy.answer = lambda call: stray(call) if b"should" in call.body else call.forward()
    with pytest.raises(UserError, match="rule out"):
        match(index, vocabulary, ["train"], tmp_path, train_df=None)


def test_limits_hold(connect, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "BATCH_GRAMS", 500)
    vocabulary = mined(indexed(connect()))
    proxy.answer = lambda call: time.sleep(0.3 if call.searches else 0) or call.forward()
    index = ClusterIndex(connect(url=proxy.url, concurrency=2))
    match(index, vocabulary, ["train", "test"], tmp_path, train_df=vocabulary.df)
    assert proxy.most_active == 2
    assert all("max_concurrent_searches=1" in call.path for call in proxy.calls if call.searches)

    proxy.answer, proxy.calls = Call.forward, []
    monkeypatch.setattr(frequencies, "MAX_GRAMS", 1)
    index = ClusterIndex(connect(url=proxy.url, concurrency=4, queries_per_second=400))
    start, sent = time.monotonic(), 0
    match(index, vocabulary, ["train"], tmp_path, train_df=vocabulary.df)
    for call in sorted(proxy.calls, key=lambda call: call.arrived):
        assert sent <= 400 * (call.arrived - start) + 250  # requests may overtake each other
        sent += call.searches
    assert sent > 1000


JOB = """
import sys
from pathlib import Path
from cluster_corpus import *
from es_features.cluster.client.connection import Connection
from es_features.cluster.settings import ClusterSettings

url, alias, checkpoint = sys.argv[1:]
index = ClusterIndex(Connection(ClusterSettings(url=url, index=alias)))
agreed(index, mined(index), Path(checkpoint))
"""


def test_killed_job_resumes(connect, proxy, tmp_path):
    connection = connect(url=proxy.url)
    index = indexed(connection)
    vocabulary = mined(index)
    agreed(index, vocabulary, tmp_path / "whole")
    whole, requests = proxy.searches, itertools.count()
    under_way = threading.Event()

    def stall(call):
        if call.searches and next(requests) >= 3:
            return under_way.set()
        return call.forward()

    proxy.answer = stall
    arguments = [proxy.url, connection.settings.index, tmp_path / "killed"]
    job = subprocess.Popen([sys.executable, "-c", JOB, *arguments], cwd=Path(__file__).parent)
    try:
        assert under_way.wait(120)
    finally:
        job.kill()
        job.wait()
    proxy.answer, proxy.calls = Call.forward, []
    agreed(index, vocabulary, tmp_path / "killed")
    assert 0 < proxy.searches < whole


def test_full_local_disk(connect, tmp_path, monkeypatch):
    index = indexed(connect())
    vocabulary, real_open = mined(index), Path.open

    def full(path, mode="r", *args, **kwargs):
        if mode == "ab" and path.name == "scores":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(Path, "open", full)
        match(index, vocabulary, ["train", "test"], tmp_path, train_df=vocabulary.df)
    agreed(index, vocabulary, tmp_path)


def bulk_item(result):
    def fail(reply):
        if "items" in reply:
            reply["items"][-1]["index"] = result

    return lambda call: call.edit(fail)


def test_only_rejected_documents_are_sent_again(connect, proxy):
    proxy.answer = first_time(bulk_item({"status": 429, "error": BUSY}))
    assert indexed(connect(url=proxy.url)).size("train") == 150
    assert [call.body.count(b"\n") for call in proxy.calls if "_bulk" in call.path] == [400, 2]


def losing_a_document(call):
    if "_bulk" in call.path:  # the last document overwrites the first
        call.body = call.body.replace(b'"_id":"1"', b'"_id":"0"')
    return call.forward()


FLOOD = {"type": "cluster_block_exception", "reason": "disk usage exceeded flood-stage watermark"}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (bulk_item({"status": 429, "error": FLOOD}), "disk is full"),
        (bulk_item({"status": 400, "error": {"type": "bad", "reason": "a\nb"}}), "bad: a b"),
        (losing_a_document, "holds 1 of the 2 documents"),
    ],
)
def test_failed_load_leaves_the_live_generation(connect, proxy, answer, message):
    live = indexed(connect())
    proxy.answer = answer
    with pytest.raises(UserError, match=message):
        publish(connect(url=proxy.url), *documents(train=["a", "b"]), meta("new"), OWNER)
    assert ClusterIndex(connect()).name == live.name
    assert clean(connect(), OWNER) == [live.name]


@pytest.mark.parametrize("limit", [3_000, 20_000])
def test_requests_that_are_too_large_are_split(connect, proxy, tmp_path, limit):
    proxy.answer = lambda call: (413, b"") if len(call.body) > limit else call.forward()
    indexed(connect(url=proxy.url))
    index = ClusterIndex(connect(url=proxy.url))
    agreed(index, mined(index), tmp_path)
    with pytest.raises(UserError, match="413"):
        indexed(connect(url=proxy.url), "long", train=["word " * limit])


@pytest.mark.parametrize("answer", [None, (504, b"Gateway Time-out")])
def test_a_long_merge_outlasts_its_requests(connect, proxy, answer):
    merges = itertools.count()

    def give_up(call):
        reply = call.forward()
        if "_forcemerge" in call.path and next(merges) < 2:
            time.sleep(2.1)  # longer than any other request is retried for
            return answer
        return reply

    proxy.answer = give_up
    assert indexed(connect(url=proxy.url, timeout=1), train=["a"]).size("train") == 1
    assert next(merges) == 3


def starting_shards(searches):
    """The new index is not acknowledged, and its first searches find no shard."""
    count = itertools.count()

    def answer(call):
        if call.path.endswith("?timeout=10s"):
            return call.edit(lambda reply: reply.update(shards_acknowledged=False))
        if "_search" in call.path and next(count) < searches:
            return refusal(503, "no_shard_available_action_exception")
        return call.forward()

    return answer


def test_shards_that_start_late_are_waited_for(connect, proxy):
    proxy.answer = starting_shards(3)
    live = indexed(connect(url=proxy.url))
    proxy.answer = starting_shards(10**6)
    with pytest.raises(UserError, match="shards did not start"):
        indexed(connect(url=proxy.url, timeout=1), "new")
    assert clean(connect(), OWNER) == [live.name]


def test_a_server_with_the_limits_of_serverless(connect, proxy, tmp_path):
    def serverless(call):
        keys = ["max_result_window", "queries.cache.enabled", "number_of_shards"]
        if refused := [f"index.{key}" for key in keys if key.encode() in call.body]:
            reason = f"Settings [{','.join(refused)}] are not available in serverless mode"
            return refusal(400, "illegal_argument_exception", reason)
        if "_forcemerge" in call.path or "_stats" in call.path:
            return refusal(410, "api_not_available_exception")
        return call.forward()

    proxy.answer = serverless
    index = indexed(connect(url=proxy.url))
    agreed(index, mined(index), tmp_path)
    assert generations.size(index.connection, index.name) is None
    with pytest.raises(UserError, match="number_of_shards"):
        indexed(connect(url=proxy.url, shards=2), "new")
