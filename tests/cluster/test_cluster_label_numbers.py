"""`label` leaves every other field's value, and what it matches, as it was."""

import json
import random
import struct
from decimal import Decimal

import pytest
from cluster_labels import writes

HAZARDS = {
    "keyword": '{"text": "works well", "version": 3.10}',
    "date": '{"text": "works well", "seen": 1716462600.37034}',
    "digits": '{"text": "works well", "price": 0.12345678901234567890123}',
}
HARMLESS = '{"text": "works well", "version": 3.1, "price": 3.10, "n": 12345678901234567890123}'
FIELDS = {
    "text": {"type": "text"},
    "version": {"type": "keyword"},
    "seen": {"type": "date", "format": "epoch_second"},
    "price": {"type": "double"},
}


def assert_still_found(theirs):
    assert theirs.count({"term": {"version": "3.10"}}) == 1
    assert theirs.count({"range": {"seen": {"gte": "1716462600", "lte": "1716462601"}}}) == 1


@pytest.fixture
def with_pipeline(theirs):
    def fill(setting):
        """The pipeline does not exist, so any write that would run it fails."""
        mappings = {"dynamic": False, "properties": FIELDS, "_routing": {"required": True}}
        theirs.create(mappings=mappings)
        theirs.add(HAZARDS | {"harmless": HARMLESS}, routing="r")
        assert_still_found(theirs)
        theirs.call("PUT", "/@/_settings", {setting: theirs.name})
        return theirs.spelled()

    return fill


def test_decimals_keep_their_spelling(on_source, theirs, proxy, with_pipeline, finished):
    before = with_pipeline("default_pipeline")
    assert "Labelled 4 " in on_source("label", finished).out
    after = theirs.spelled()
    for id_ in HAZARDS:
        assert after[id_].pop("es_features")["label"] == "pos" and after[id_] == before[id_]
    assert_still_found(theirs)
    assert writes(proxy)[-1].body.count(b'{"update":') == 1  # Only that one is harmless.


def test_a_final_pipeline_leaves_them_alone(on_source, theirs, with_pipeline, finished):
    before = with_pipeline("final_pipeline")
    for options, done in [(["--dry-run"], "1 documents to label"), ([], "Labelled 1 ")]:
        shown = on_source("label", finished, *options, code=1)
        assert done in shown.out
        assert "3 documents are left alone" in shown.err and "final_pipeline" in shown.err
    after = theirs.spelled()
    assert "es_features" in after.pop("harmless") and after == {id_: before[id_] for id_ in HAZARDS}


def test_a_data_stream_takes_whole_documents(on_source, theirs, finished, needs):
    needs("data-streams")
    template = {"index_patterns": [f"{theirs.name}-stream"], "data_stream": {}}
    template["template"] = {"mappings": {"properties": FIELDS}}
    theirs.call("PUT", "/_index_template/@", template)
    theirs.add({"a": '{"@timestamp": 0, "text": "works well", "version": 3.10}'}, "@-stream")
    assert "Labelled 1 " in on_source("label", finished, source__index=f"{theirs.name}-stream").out
    assert theirs.count({"term": {"version": "3.10"}}, "@-stream") == 1


def test_an_edit_wins_over_a_whole_document(on_source, theirs, proxy, finished):
    theirs.create(mappings={"properties": FIELDS})
    theirs.add(dict.fromkeys(["edited", "deleted"], HAZARDS["keyword"]))

    def interfere(call):
        if b'{"index":' in call.body:
            theirs.call("PUT", "/@/_doc/edited", {"text": "waste of time"})
            theirs.call("DELETE", "/@/_doc/deleted")
        return call.forward()

    proxy.answer = interfere
    on_source("label", finished)
    ((id_, document),) = theirs.spelled().items()
    assert (id_, document.pop("es_features")["label"]) == ("edited", "neg")
    assert document == {"text": "waste of time"}


def test_comments_and_huge_numbers_can_be_read(on_source, theirs, finished):
    theirs.create(mappings={"dynamic": False, "properties": FIELDS})
    theirs.add({"a": '{"text": "works /* well */ \\ud83d", /* "n" */ "version": 3.10, "n": 1e999}'})
    assert "Labelled 1 " in on_source("label", finished).out
    assert theirs.spelled()["a"]["text"] == "works /* well */ \ud83d"
    assert theirs.spelled()["a"]["n"] == ("number", "1e999")


def number(rng):
    """A number in one of the ways that JSON allows, or that some language prints."""

    def digits(most):
        return "".join(rng.choices("0123456789", k=rng.randint(1, most)))

    value = rng.random() * 10 ** rng.randint(-8, 18)
    single = struct.unpack("f", struct.pack("f", value))[0]
    edges = "0 0.0 0.00 0e0 1e23 1.0E23 2e-3 0.001 1.0E-4 1.0E7 10000000.0 9999999.5 5e-324 1e-400"
    return rng.choice(["", "", "-"]) + rng.choice(
        [
            rng.choice(edges.split()),
            str(int(digits(25))),
            f"{int(digits(4))}.{digits(3)}",
            f"{int(digits(11))}.{digits(20)}",
            f"{rng.randint(1, 9)}.{digits(16)}{rng.choice(['e', 'E', 'e+', 'E-'])}{int(digits(1))}",
            repr(value),
            repr(single),
            f"{value:.17g}",
            f"{value:.2f}",
        ]
    )


def anything(rng, depth=0):
    texts = ["", "3.10", 'a "b" \\', "line\nbreak\0", "é😀", "half \ud83d", "\ude00 half"]
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind < 2:
        return number(rng)
    if kind < 4:
        return json.dumps(rng.choice([None, True, False, *texts]))
    items = [anything(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 4:
        return f"[{', '.join(items)}]"
    keys = rng.sample(["a", "b.c", "é", "label", "x y"], len(items))
    return "{" + ", ".join(f'"{k}": {item}' for k, item in zip(keys, items, strict=True)) + "}"


SEARCHED = {
    "word": {"type": "keyword"},
    "words": {"type": "text", "analyzer": "keyword", "fielddata": True},
    "double": {"type": "double"},
    "float": {"type": "float"},
    "long": {"type": "long", "ignore_malformed": True},
    "date": {"type": "date", "format": "epoch_second", "ignore_malformed": True},
    "twice": {"type": "double", "fields": {"word": {"type": "keyword"}}},
    "copied": {"type": "double", "copy_to": "word"},
}


def document(rng):
    """It has few fields, so that one hazard seldom hides another."""
    fields = ['"text": "works well"']
    for name in rng.sample([*SEARCHED, "free", "inner", "inner.word"], rng.randint(1, 2)):
        value = rng.choice([number(rng)] * 3 + [f"[{number(rng)}, null, [{number(rng)}]]"])
        if name in ("long", "date"):
            value = f"{rng.randrange(2 * 10**9)}.{rng.randrange(1000)}"
        shaped = {"free": f'{{"any": {anything(rng)}}}', "inner": f'[{{"double": {value}}}]'}
        fields.append(f'"{name}": {shaped.get(name, value)}')
    return "{" + ", ".join(fields) + "}"


def values(node):
    if isinstance(node, dict):
        return {key: values(child) for key, child in node.items()}
    if isinstance(node, list):
        return list(map(values, node))
    return ("number", Decimal(node[1])) if isinstance(node, tuple) else node


@pytest.mark.parametrize(("seed", "final"), [(0, False), (1, True)])
def test_any_document_keeps_its_values_and_matches(on_source, theirs, proxy, finished, seed, final):
    rng, count = random.Random(seed), 2000
    others = {"free": {"enabled": False}, "inner": {"properties": SEARCHED}}
    theirs.create(mappings={"properties": SEARCHED | others})
    theirs.add({f"d{i}": document(rng) for i in range(count)})
    theirs.call("PUT", "/@/_settings", {"final_pipeline": theirs.name if final else "_none"})

    def indexed():
        fields = [*SEARCHED, "twice.word", "inner.word", "inner.double"]
        body = {"size": count, "_source": False, "docvalue_fields": fields}
        hits = theirs.call("POST", "/@/_search", body)["hits"]["hits"]
        return {hit["_id"]: (hit.get("fields"), hit.get("_ignored")) for hit in hits}

    before, matches = theirs.spelled(), indexed()
    shown = on_source("label", finished, code=int(final))
    after = theirs.spelled()
    labelled = sum(bool(source.pop("es_features", None)) for source in after.values())
    assert values(after) == values(before) and indexed() == matches
    assert f"Labelled {labelled:,} " in shown.out and "refused" not in shown.err
    assert sum(call.body.count(b'{"update":') for call in writes(proxy)) > count / 5
    assert f"{count - labelled:,} documents are left" in shown.err if final else labelled == count
