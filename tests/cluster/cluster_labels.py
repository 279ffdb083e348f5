"""What the tests of `label` share."""

import time

from es_features import load_model


def assert_labelled(hits, directory, **options):
    texts = [hit["_source"].get("text", "") for hit in hits]
    found = [hit["_source"]["es_features"]["label"] for hit in hits]
    assert hits and found == list(load_model(directory).predict(texts, **options))


def is_write(call):
    """The two probes do not count: an empty mapping, and an update of an absent document."""
    is_probe = call.body == b'{"properties":{}}' or call.body.endswith(b'\n{"doc":{}}\n')
    return ("_bulk" in call.path or call.method == "PUT") and not is_probe


def writes(proxy):
    return list(filter(is_write, proxy.calls))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def command(directory, url, theirs, *options):
    settings = [f"--set=cluster.url={url}", f"--set=source.index={theirs.name}"]
    return ["label", str(directory), *settings, *options]
