"""Classes, ratings, tags and numbers."""

import json
import random

import polars as pl
import pytest
from corpus_files import indexed, save, texts

from es_features.corpus.labeled import read_labeled
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError
from es_features.models.labels import spelt_as


@pytest.fixture
def labels(run):
    def labels(cells, column="label", **data):
        train = {"text": texts(len(cells)), column: cells}
        return run(train=train, test_share=0, **data)[0]["label"].to_list()

    return labels


def test_spellings_agree_across_files_and_are_reported(run):
    frame, summary = run(
        train={"text": texts(5), "label": ["Very good", "1.0", "Very good", "NaN", "1"]},
        test={"text": texts(3), "label": [" VERY  GOOD.", "1", "odd"]},
    )
    assert frame["label"].to_list() == [
        "Very good",
        "1",
        "Very good",
        None,
        "1",
        "Very good",
        "1",
        "odd",
    ]
    assert "'1.0' as '1', 'VERY  GOOD.' as 'Very good'" in summary
    assert "Read 'NaN' as no label, in 1 rows" in summary
    assert "not in train: odd" in summary


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "1,000", "2,000", "2", "1.000"] * 3,
        ["007", "7", "+2", "-2"],
        ["1.0", "1.1", "1.10"],
        ["m²", "m2", "C", "C#", "C++", "none"],
        ["+", "-"],
        ["$1,000-5,000", "over $5,000"],
        ["Yes", "Yes, definitely", "Hardware, other", "Software, other", "[Bug]"],
    ],
)
def test_classes_come_out_as_they_went_in(labels, cells):
    assert labels(cells) == cells


@pytest.mark.parametrize("mark", ["NA", "n/a", "-", "?", "None", "NULL"])
def test_a_label_that_may_mean_missing_is_never_guessed(labels, mark):
    with pytest.raises(UserError, match=r"train\.csv: .*data\.missing"):
        labels(["EU", "APAC", mark])
    assert labels(["EU", mark], missing=[]) == ["EU", mark]
    assert labels(["EU", mark], missing=mark) == ["EU", None]
    assert labels(["0.0", "1.0", mark]) == ["0", "1", None]
    assert labels(["1", "5", mark], "stars") == ["neg", "pos", None]


def test_a_category_is_a_label_but_yields_to_a_rating(run, labels):
    assert labels(["a", "b"], "Category") == ["a", "b"]
    frame, summary = run(train={"text": texts(2), "category": ["a", "b"], "stars": [5, 1]})
    assert frame["label"].to_list() == ["pos", "neg"]
    assert "data.task=regression" in summary


@pytest.mark.parametrize(
    "cell",
    ["b,a", "b, a", "b; a", "b|a", '["b", "a"]', "['b', 'a']", "['b' 'a']", "('b', 'a')", "{b,a}"],
)
def test_cells_that_look_like_lists_need_a_task(labels, cell):
    with pytest.raises(UserError, match=r"data\.task=multilabel"):
        labels([cell, "a", "b"])
    assert labels([cell, "a", "[]", None], task="multilabel") == ['["a","b"]', '["a"]', "[]", None]
    assert labels([cell, "a"], task="multiclass") == [cell, "a"]


def test_numbered_tags_are_not_decimals(labels):
    with pytest.raises(UserError, match=r"'8,20' .*data\.task"):
        labels(["8,20", "3"])
    assert labels(["8,20", "3"], task="multilabel") == ['["20","8"]', '["3"]']


def test_a_tag_may_hold_what_is_not_the_delimiter(labels):
    found = labels(["a|Food, drink", "a|b c"], task="multilabel")
    assert found == ['["Food, drink","a"]', '["a","b c"]']


def test_real_lists_need_no_setting(run, labels, tmp_path):
    lists, expected = [["é", "a, b", "é"], [], None], ['["a, b","é"]', "[]", None]
    assert labels(lists, "tags") == expected
    assert labels([[10, 2], [2]]) == ['["10","2"]', '["2"]']
    lines = "\n".join(json.dumps({"text": "x", "labels": tags}) for tags in lists)
    assert run(train=save(tmp_path, "a.jsonl", lines))[0]["label"].to_list() == expected
    fast = save(tmp_path, "a.txt", "__label__b __label__a one\n__label__a two\nthree\n")
    frame, summary = run(train=fast, test_share=0)
    assert frame["label"].to_list() == ['["a","b"]', '["a"]', None]
    assert "Tags: a (2), b (1)" in summary
    with pytest.raises(UserError, match=r"'a', 'b'; set data\.task"):
        run(train=fast, task="multiclass")


def test_columns_of_flags(run):
    train = {"text": texts(4), "b": ["1", "0", "0.0", None], "a": ["TRUE", "x", "no", None]}
    frame, _ = run(train=train, label=["b", "a"], test_share=0)
    assert frame["label"].to_list() == ['["a","b"]', '["a"]', "[]", None]
    with pytest.raises(UserError, match="'a' holds '2'"):
        run(train=train | {"a": [0, 1, 2, 0]}, label=["b", "a"])


def test_numbers(labels):
    cells = ["3", "4,5", "2 stars", "-1,250", "NA"]
    assert labels(cells, "stars", task="regression") == ["3.0", "4.5", "2.0", "-1.25", None]
    for cells, cause in [(["1,250", "3"], "thousands"), (["1", "high"], "'high' is not a number")]:
        with pytest.raises(UserError, match=cause):
            labels(cells, task="regression")
    with pytest.raises(UserError, match=r"data\.task to regression"):
        labels([number / 7 for number in range(20)] * 3)


def test_a_labeled_file_is_read_as_training_was(tmp_path):
    def read(content, classes, **data):
        meta = indexed(tmp_path, **data).meta
        path = save(tmp_path, "new.csv", content)
        batches = read_labeled(path, DataSettings(), meta["task"], classes, meta["reading"])
        return pl.concat(batches).rows()

    rated = {"text": texts(3), "mark": [1, 8, 10]}
    found = read(
        "label,mark,text\nx,4,a\nx,5,b\nx,,c\n", ["neg", "pos"], train=rated, rating="mark"
    )
    assert found == [("0", "a", "neg"), ("2", "c", None)]
    regions = {"text": texts(2), "label": ["EU", "NA"]}
    found = read("text,class\na,eu.\nb,NA\nc,Asia\n", ["EU", "NA"], train=regions, missing=[])
    assert [label for *_, label in found] == ["EU", "NA", "Asia"]
    tagged = {"text": texts(2), "label": [["A"], ["A", "b"]]}
    assert read("text,label\na,B;a\n", ["A", "b"], train=tagged) == [("0", "a", '["A","b"]')]
    with pytest.raises(UserError, match=r"new\.csv: .*no labels.* 'text', 'kind'"):
        read("text,kind\na,b\n", ["A", "b"], train=tagged)


def test_a_label_wins_over_a_rating_unless_the_rating_is_set(run):
    train = {"text": texts(2), "label": ["a", "b"], "rating": [5, 1]}
    assert run(train=train)[0]["label"].to_list() == ["a", "b"]
    assert run(train=train, rating="rating")[0]["label"].to_list() == ["pos", "neg"]


@pytest.mark.parametrize(
    ("ratings", "scale", "labels"),
    [
        (range(1, 6), None, "neg neg pos pos"),
        (range(1, 11), None, "neg neg neg neg pos pos pos pos"),
        ([1, 4, 5], 10, "neg neg"),
        (["1 star", "2,5", "4.0 out of 5 stars", "4/5", "2E+00"], None, "neg pos pos neg"),
    ],
)
def test_ratings(run, ratings, scale, labels):
    train = {"text": texts(len(ratings)), "rating": ratings}
    assert (
        run(train=train, rating_scale=scale, test_share=0)[0]["label"].to_list() == labels.split()
    )


@pytest.mark.parametrize(
    ("ratings", "scale", "cause"),
    [
        ([0, 1], None, "data.rating_scale"),
        ([1, 2, 4], None, "data.rating_scale"),
        ([1, 4, 5, 10], None, "data.rating_scale"),
        ([1, 80], None, "from 1 to 80"),
        ([1, 9], 5, "out of 5"),
        (["1", "great"], None, "'great' is not a rating"),
        ([3, 3], 5, "every rating is neutral"),
    ],
)
def test_unclear_ratings_are_refused(run, ratings, scale, cause):
    with pytest.raises(UserError, match=f"train.csv: .*{cause}"):
        run(train={"text": texts(len(ratings)), "rating": ratings}, rating_scale=scale)


@pytest.mark.parametrize("sign", [*"#/+&_-:.>~^* \\", "||", " & ", "::"])
def test_joined_labels_are_tags_or_a_stop(labels, sign):
    cells = ["bill", "login", "ship", f"login{sign}bill"]
    with pytest.raises(UserError, match=r"data\.task=multilabel"):
        labels(cells)
    assert labels(cells, task="multilabel")[2:] == ['["ship"]', '["bill","login"]']


def test_names_that_share_their_words_are_classes(labels):
    cells = ["card_lost", "pin_lost", "card_blocked", "pin_blocked", "card", "1", "5", "1.5"] * 2
    assert labels(cells) == cells
    cells = ["ask", "science", "ask_science", *(f"ask_{letter}" for letter in "abcdefg")] * 2
    assert labels(cells) == cells


def test_labels_that_are_nearly_all_distinct_are_no_classes(labels, run):
    notes = [f"note{i}" for i in range(57)] + ["ok"] * 3
    for cells in (notes, [str(7 * i) for i in range(60)], [f"${i % 20}" for i in range(200)]):
        with pytest.raises(UserError, match=r"data\.task"):
            labels(cells)
    assert labels(notes, task="multiclass") == notes
    assert labels(notes + [None] * 100)[:60] == notes  # one example of each, and text to learn from
    rng = random.Random(0)
    for name in ("{}", "class{}"):
        for count, classes in [(300, 150), (150, 150), (6000, 2000)]:
            cells = [name.format(rng.randrange(classes)) for _ in range(count)]
            assert labels(cells) == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$20.00", "-$5", "$ 1,250", "$1,234,567.5"], [20, -5, 1250, 1234567.5]),
        (["20,50 €", "1.250 €", "1.234,5€", "1 234 €"], [20.5, 1250, 1234.5, 1234]),
        (["1.250", "1.250.000", "950"], [1250, 1250000, 950]),
        (["1.250", "0.125"], [1.25, 0.125]),
        (["CHF 1'250.50", "12,34,567"], [1250.5, 1234567]),
    ],
)
def test_amounts(labels, cells, values):
    assert list(map(float, labels(cells, task="regression"))) == values


def test_unclear_amounts_are_refused(labels):
    unclear = [(["1.250", "950"], r"data\.decimal"), (["$1", "€2"], "one currency")]
    for cells, cause in [*unclear, (["1.2.3"], "not a number"), (["1,2,3"], "not a number")]:
        with pytest.raises(UserError, match=cause):
            labels(cells, task="regression")
    assert labels(["1.250", "950"], task="regression", decimal=",") == ["1250.0", "950.0"]
    assert labels(["1.250", "950"], task="regression", decimal=".") == ["1.25", "950.0"]


@pytest.mark.parametrize("task", ["auto", "regression"])
def test_rating_scales_are_not_pooled(run, tmp_path, task):
    five = save(tmp_path, "set/a.csv", "text,rating\na,1\nb,4\nc,5\n")
    ten = save(tmp_path, "set/b.csv", "text,rating\nd,1\ne,8\nf,10\n")
    for data in ({"train": str(tmp_path / "set")}, {"train": ten, "test": five}):
        with pytest.raises(UserError, match=r"a\.csv go up to 5 and others up to 10"):
            run(**data, task=task)
        run(**data, task=task, rating_scale=10)
    with pytest.raises(UserError, match="scales may differ"):
        list(read_labeled(five, DataSettings(), "multiclass", ["neg"], {"rating_scale": 10}))


def test_a_row_with_no_mark_has_no_tags(run):
    train = {"text": texts(3), "a": ["x", None, None], "b": [None, "x", None]}
    frame, _ = run(train=train, test={"text": ["y"], "a": [None], "b": [None]}, label=["a", "b"])
    assert frame["label"].to_list() == ['["a"]', '["b"]', "[]", None]


def test_files_and_python_match_labels_by_one_rule(tmp_path, labels):
    assert labels(["1", "TRUE", "1", "false", "0.0", "0", "0"]) == list("1110000")
    cells, classes = ["1", "0.0", "Very  GOOD."], ["True", "False", "very good"]
    path = save(tmp_path, "a.csv", "text,label\n" + "".join(f"x,{cell}\n" for cell in cells))
    [frame] = read_labeled(path, DataSettings(), "multiclass", classes)
    assert frame["label"].to_list() == spelt_as(classes, cells) == classes
    assert spelt_as(["0", "1"], [True, 0.0, [False]]) == ["1", "0", ["0"]]


@pytest.mark.parametrize("cells", [["x", "y"], ["a", *(f"x{i}" for i in range(1001))]])
def test_labels_that_the_model_does_not_know_are_refused(tmp_path, cells):
    path = save(tmp_path, "a.csv", "text,label\n" + "".join(f"x,{cell}\n" for cell in cells))
    with pytest.raises(UserError, match="not among training's"):
        next(read_labeled(path, DataSettings(), "multiclass", ["a", "b"]))
    train = {"text": texts(2), "label": ["a", "b"]}
    with pytest.raises(UserError, match=r"a\.csv: .*not among training's"):
        indexed(tmp_path, needs_labels=True, train=train, test=path, task="multiclass")
