import itertools

import polars as pl
import pytest

from es_features.cluster.settings import SourceSettings
from es_features.cluster.source import reader as source
from es_features.errors import UserError

REVIEWS = {
    "b": {"review": {"body": "second"}, "stars": 5, "year": 2020},
    "a": {"review.body": "first", "stars": 1, "year": 2020},
    "d": {"review": [{"body": "two"}, {"body": "parts"}], "year": 2021},
    "c": {"stars": 2, "year": 2020},
}


@pytest.fixture
def read(connect, proxy):
    connection = connect()
    name = f"{connection.settings.index}-reviews"
    connection.request("PUT", f"/{name}", {"settings": {"number_of_shards": 2}})
    for id_, review in REVIEWS.items():
        connection.request("PUT", f"/{name}/_doc/{id_}?refresh=true", review)

    def read(**settings):
        settings = SourceSettings(**{"index": name, "text": "review.body"} | settings)
        return pl.concat(source.read_source(connect(url=proxy.url), settings))

    yield read
    connection.request("DELETE", f"/{name}")


@pytest.mark.parametrize("train", [None, "year:2020", {"term": {"year": 2020}}])
def test_splits_are_read_in_order(read, proxy, monkeypatch, train):
    monkeypatch.setattr(source, "PAGE", 2)
    assert read(label="stars", train=train, test="year:2021").rows() == [
        ("a", "train", "1", None, "first"),
        ("b", "train", "5", None, "second"),
        ("c", "train", "2", None, ""),
        ("d", "test", None, None, "two\nparts"),
    ]
    assert all(call.method == "GET" or "/_search" in call.path for call in proxy.calls)


def test_lost_page_starts_again(read, proxy):
    pages = itertools.count()

    def lose(call):
        reply = call.forward()
        return None if "scroll" in call.path and next(pages) == 1 else reply

    proxy.answer = lose
    assert read()["id"].to_list() == ["a", "b", "c", "d"]


def test_mistakes_name_the_setting(read):
    for settings, message in [
        ({"index": "es-features-test-absent"}, "source.index"),
        ({"text": "body"}, "source.text"),
        ({"label": "rating"}, "source.label"),
        ({"test": "year:1999"}, "source.test matches no document"),
        ({"train": "year:2020", "test": "stars:5"}, "'b' was found twice"),
        ({"train": {"no_such_query": {}}}, "no_such_query"),
    ]:
        with pytest.raises(UserError, match=message):
            read(**settings)
