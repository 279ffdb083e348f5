"""The exports of labelling tools, mail, and files that are far too large."""

import gzip
import json
import tarfile
from email.message import EmailMessage

import polars as pl
import pytest
from corpus_files import indexed, save, texts

from es_features.errors import UserError


@pytest.fixture
def read(tmp_path):
    def read(records, name="a.json", **data):
        lines = name.endswith("l")
        content = "\n".join(map(json.dumps, records)) if lines else json.dumps(records)
        index = indexed(tmp_path, train=save(tmp_path, name, content), **data)
        return index.rows()["label"].to_list()

    return read


def labelled(*labels):
    return [{"text": f"text {i}", "label": label} for i, label in enumerate(labels)]


def test_prodigy(read, run):
    answers = ["accept", "reject", "ignore", "Accept "]
    asked = [r | {"answer": a} for r, a in zip(labelled(*"abab"), answers, strict=True)]
    assert read(asked, "a.jsonl") == ["a", None, None, "b"]
    assert read(asked, "a.jsonl", label="answer") == ["accept", "reject", None, "accept"]
    frame, summary = run(train=pl.DataFrame(asked).to_dict(as_series=False))
    assert frame["label"].to_list() == ["a", None, None, "b"] and "Prodigy" in summary
    chosen = [{"text": "x", "accept": ["a", "b"], "answer": answer} for answer in answers[:2]]
    assert read(chosen, "a.jsonl") == ['["a","b"]', None]


def task(*answers, **flags):
    def annotation(choices):
        result = {"from_name": "topic", "type": "choices", "value": {"choices": list(choices)}}
        return {"result": [result], **flags}

    return {"id": 1, "data": {"text": "x"}, "annotations": list(map(annotation, answers))}


@pytest.mark.parametrize(
    "data", [{}, {"text": "data.text", "label": "annotations.result.value.choices"}]
)
def test_label_studio(read, data):
    tasks = [task("a"), task(*"bab"), task(*"ab"), task("a", was_cancelled=True), task()]
    assert read(tasks, **data) == ["a", "b", None, None, None]
    assert read([task("ab", "ba"), task("a")], **data) == ['["a","b"]', '["a"]']


def test_label_studio_in_short(read, run):
    labels = [{"choices": ["b", "a"]}, "a", "Food, drink"]
    expected = ['["a","b"]', '["a"]', '["Food, drink"]']
    assert read(labelled(*labels)) == expected
    train = {"text": texts(3), "topic": [json.dumps(labels[0]), *labels[1:]]}
    assert run(train=train, task="multilabel")[0]["label"].to_list() == expected
    with pytest.raises(UserError, match="no list of tags"):
        run(train={"text": ["x"], "label": ['[{"start": 0, "labels": ["a"]}]']}, task="multilabel")


def test_doccano(read):
    assert read(labelled(["a"], ["b"])) == ["a", "b"]
    half = labelled(["a"], ["b"], [])
    for records in (half, labelled(["a", "b"], *[[]] * 20)):
        with pytest.raises(UserError, match=r"data\.task"):
            read(records)
    assert read(half, missing=["[]"]) == read(half, task="multiclass") == ["a", "b", None]
    assert read(half, task="multilabel") == ['["a"]', '["b"]', "[]"]


def test_lists_of_0_and_1_are_tags_by_position(read):
    expected = ["[]", '["1"]', '["0","2"]']
    assert read(labelled([0, 0, 0], [0, 1, 0], [1.0, 0, True])) == expected
    assert read(labelled("[0. 0. 0.]", "0,1,0", "[1, 0, 1]"), task="multilabel") == expected
    assert read(labelled([0, 1], [1, 0]), task="multiclass") == ["1", "0"]
    assert read(labelled([0, 1], [1])) == ['["0","1"]', '["1"]']
    with pytest.raises(UserError, match="probabilities"):
        read(labelled([0.2, 0.8], [1, 0]))


def test_a_path_may_cross_several_arrays(run, read):
    nested = [[{"tags": ["a", "b"]}, {"tags": ["c"]}], [{"tags": ["a"]}]]
    expected = ['["a","b","c"]', '["a"]']
    assert read(labelled(*nested), label="label.tags") == expected
    frame, _ = run(train={"text": texts(2), "label": nested}, label="label.tags")
    assert frame["label"].to_list() == expected


def test_hugging_face(tmp_path, read):
    def labels(cells, feature, **data):
        metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
        frame = pl.DataFrame({"text": texts(len(cells)), "label": cells})
        frame.write_parquet(tmp_path / "a.parquet", metadata=metadata)
        return indexed(tmp_path, train=str(tmp_path / "a.parquet"), **data).rows()["label"]

    names = {"names": ["neg", "pos"], "_type": "ClassLabel"}
    assert labels([1, 0, -1], names).to_list() == ["pos", "neg", None]
    assert labels([1, 0, -1], names, task="regression").to_list() == ["1.0", "0.0", None]
    for tags in ({"feature": names, "_type": "List"}, [names]):
        assert labels([[0, 1], [1]], tags).to_list() == ['["neg","pos"]', '["pos"]']
    # Its CSV and JSON have lost the names.
    with pytest.raises(UserError, match=r'data\.missing=\["-1"\]'):
        read(labelled(0, 1, 2, -1))
    assert read(labelled(0, 1, -1)) == ["0", "1", "-1"]


def mail(subject, body, subtype="plain", cte="base64"):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.org", subject
    message.set_content(body, subtype=subtype, charset="latin-1", cte=cte)
    message.add_attachment(b"\0" * 99, maintype="image", subtype="png")
    return message.as_bytes()


def test_mail(run, tmp_path):
    envelope = b"From a@example.org Mon Jan  4 10:00:00 2021\n"
    save(tmp_path, "mail/a/0.eml", mail("Größe", "très bien"))
    save(tmp_path, "mail/a/cur/17.host", mail("Two", "<p>déjà</p>", "html", "quoted-printable"))
    box = save(tmp_path, "mail/b/box", envelope + mail("3", "c") + envelope + mail("4", "d"))
    save(tmp_path, "mail/b/note.txt", "Subject: no mail\n\nhere")
    assert run(train=str(tmp_path / "mail"))[0].select("id", "text").rows() == [
        ("a/0.eml", "Größe\ntrès bien"),
        ("a/cur/17.host", "Two\n<p>déjà</p>"),
        ("b/box:0", "3\nc"),
        ("b/box:1", "4\nd"),
        ("b/note.txt", "Subject: no mail\n\nhere"),
    ]
    assert run(train=box)[0]["text"].to_list() == ["3\nc", "4\nd"]


@pytest.mark.parametrize(
    "start", ["", "text,label\n", "__label__a ", '{"text": "', '{"text": "a"}\n', '[{"text": "']
)
def test_an_endless_line_is_refused_before_its_end(run, tmp_path, start):
    # Reading to the end would find that the file is cut short.
    packed = gzip.compress(start.encode()) + gzip.compress(b"word " * 2**20) * 8 + b"\x1f\x8b\x08"
    with pytest.raises(UserError, match=r"data\.max_document_chars"):
        run(train=save(tmp_path, "a.gz", packed))


def test_a_tar_archive_is_not_taken_for_its_first_table(run, tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(save(tmp_path, "a.csv", "text,label\n" + "some text,a\n" * 30_000))
    with pytest.raises(UserError, match="tar archive"):
        run(train=str(tmp_path / "a.tar.gz"))
