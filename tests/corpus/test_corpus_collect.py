"""Splits, weights, folders, the summary and the fingerprint."""

import shutil
import zipfile

import polars as pl
import pytest
from corpus_files import indexed, save, texts

from es_features.analysis.analyzer import Analyzer
from es_features.corpus.documents import read_documents
from es_features.corpus.fingerprint import fingerprint
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError
from es_features.store.index import LocalIndex


def test_every_row_is_accounted_for(run):
    frame, summary = run(
        train={"text": ["Bad  film", "meh", " ", "who knows", "fine"], "stars": [1, 3, 5, None, 4]},
        test={"text": ["bad film", "new"], "stars": [2, 4]},
        unlabeled={"text": ["extra"], "stars": ["junk"]},
    )
    assert frame.schema == dict.fromkeys(["id", "split", "label", "group", "text"], pl.String)
    assert frame.drop("group", "text").rows() == [
        ("0", "train", "neg"),
        ("2", "train", "pos"),
        ("3", "train", None),
        ("4", "train", "pos"),
        ("0", "test", "neg"),
        ("1", "test", "pos"),
        ("0", "unlabeled", None),
    ]
    assert "commas, text from 'text', rating from 'stars'" in summary
    assert "5 rows read, 1 neutral dropped, 4 used (1 unlabeled, 1 empty)" in summary
    assert "Labels: neg (2), pos (3)" in summary
    assert "1 test texts are also in train" in summary


def test_without_labels_everything_is_train(run):
    assert run(train={"text": texts(10)})[0]["split"].to_list() == ["train"] * 10


@pytest.fixture
def imdb(tmp_path):
    for name in [
        *(
            "README",
            "imdb.vocab",
            "train/labeledBow.feat",
            "train/urls_pos.txt",
            "train/pos/.DS_Store",
        ),
        *("train/neg/0_1.txt", "train/pos/0_9.txt", "train/unsup/0_0.txt", "test/pos/0_8.txt"),
    ]:
        (tmp_path / "acl" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "acl" / name).write_text(f"é {name}", encoding="utf-8")
    return tmp_path / "acl"


def test_an_imdb_root_brings_its_splits(run, imdb):
    frame, summary = run(train=str(imdb))
    assert frame.drop("group").rows() == [
        ("train/neg/0_1.txt", "train", "neg", "é train/neg/0_1.txt"),
        ("train/pos/0_9.txt", "train", "pos", "é train/pos/0_9.txt"),
        ("test/pos/0_8.txt", "test", "pos", "é test/pos/0_8.txt"),
        ("train/unsup/0_0.txt", "unlabeled", None, "é train/unsup/0_0.txt"),
    ]
    assert "4 other files ignored" in summary
    assert (
        run(train=str(imdb / "train"), test=str(imdb / "test"))[0]
        .drop("id")
        .equals(frame.drop("id"))
    )
    assert pl.concat(read_documents(str(imdb), DataSettings())).height == 4


def test_the_fingerprint_follows_content_and_classes(imdb):
    before = fingerprint(DataSettings(train=str(imdb)))
    moved = imdb.rename(imdb.with_name("moved"))
    settings = DataSettings(train=str(moved))
    assert fingerprint(settings) == before
    (moved / "test/pos").rename(moved / "test/neg")
    relabelled = fingerprint(settings)
    (moved / "test/neg/0_8.txt").write_text("edited")
    assert len({before, relabelled, fingerprint(settings)}) == 3


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (None, "--train"),
        ("gone.csv", "gone.csv: No such"),
        ("-", "a file"),
        ("public:x", "public:demo"),
    ],
)
def test_missing_input(run, train, cause):
    with pytest.raises(UserError, match=cause):
        fingerprint(DataSettings(train=train))
    with pytest.raises(UserError, match=cause):
        run(train=train)


def test_tokens_follow_their_documents(tmp_path, monkeypatch):
    monkeypatch.setattr("es_features.store.index._BATCH_TOKENS", 16)
    words = [f"{number} " * (number % 5) for number in range(100)]
    train = {"text": words, "label": ["a", "b", None, None] * 25}
    index = indexed(tmp_path, train=train, test={"text": words[::3]})
    found = [" ".join(index.all_tokens.document(row)) for row in range(len(index.all_tokens))]
    assert found == [text.strip() for text in index.documents.collect()["text"]]
    assert index.size("train") < 100  # the unlabeled copies of test texts are left out


def test_unlabeled_copies_of_test_texts_are_left_out(run, tmp_path):
    frame, summary = run(
        train={
            "text": ["one", "two", "<b>Three</b>", "four", "<p>"],
            "label": ["a", "b", None, None, None],
        },
        test={"text": ["ONE<br>", "three", ""], "label": ["a", "b", "a"]},
        unlabeled={"text": ["three", "two"]},
    )
    assert frame["text"].to_list() == ["one", "two", "four", "<p>", "ONE<br>", "three", "", "two"]
    assert "Left out 2 unlabeled" in summary
    assert LocalIndex(tmp_path / "out" / "index").meta["overlap"] == 1


def test_weights(tmp_path):
    train = {"text": texts(3), "label": ["a", "b", None], "w": ["2", "0,5", None]}
    rows = indexed(tmp_path, train=train, test={"text": ["new"]}, weight="w").rows()
    assert rows.columns[-2:] == ["length", "weight"]
    assert rows["weight"].to_list() == [2, 0.5, 1, 1]
    assert "weight" not in indexed(tmp_path, train=train).rows().columns


@pytest.mark.parametrize(
    ("weight", "cause"),
    [("-1", "-1 is negative"), (None, "'1' has no weight"), ("inf", "not a number"), ("0", "is 0")],
)
def test_bad_weights_are_refused(run, weight, cause):
    with pytest.raises(UserError, match=f"train.csv: .*{cause}.*data.weight"):
        run(train={"text": texts(2), "label": ["a", "b"], "w": ["0", weight]}, weight="w")


@pytest.mark.parametrize(
    ("column", "cause"), [("kind", "no labels.* 'text', 'kind'"), ("label", "only the label 'a'")]
)
def test_too_few_labels_stop_a_run_before_analysis(tmp_path, monkeypatch, column, cause):
    train = {"text": texts(2), column: ["a", "a"]}
    assert indexed(tmp_path, train=train).size("train")
    monkeypatch.delattr(Analyzer, "batches")
    with pytest.raises(UserError, match=cause):
        indexed(tmp_path, train=train, needs_labels=True)


def test_the_test_file_is_read_as_training_was(tmp_path):
    index = indexed(
        tmp_path,
        train={"doc id": ["x", "y"], "comment": texts(2), "intent": ["a", "b"]},
        test={"review": ["pending"], "comment": ["fine"], "intent": ["a"], "stars": [5]},
    )
    assert index.documents.collect().row(-1) == ("0", "test", "a", None, "fine")
    assert (index.meta["text"], index.meta["id"]) == (["comment"], "doc id")
    bare = indexed(tmp_path, train=save(tmp_path, "a.csv", "a,b\n"), columns=["label", "text"])
    assert bare.meta["text"] is None


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("Training/a/0.txt Training/b/0.txt testing/a/0.txt", "train:a train:b test:a"),
        ("news-train/a/0 news-train/b/0 val/b/0", "train:a train:b test:b"),
        ("train/a/0 dev/b/0 test/a/0", "train:b train:a test:a"),
        ("billing/0.txt training/0.txt", "train:billing train:training"),
        ("a.csv b.csv README.md _SUCCESS", "train:x train:x"),
        ("train-0-of-2.csv train-1-of-2.csv test.csv sample.csv", "train:x train:x test:x"),
        ("a/0.jsonl b/0.jsonl", "train:a train:b"),
    ],
)
def test_folders(run, tmp_path, files, expected, packed):
    for name in files.split():
        forms = {"csv": f"text,label\n{name},x\n", "jsonl": f'{{"text": "{name}"}}'}
        save(tmp_path / "set", name, forms.get(name.rpartition(".")[2], name))
    train = str(tmp_path / "set")
    frame, _ = run(
        train=shutil.make_archive(train, "zip", tmp_path, "set") if packed else train, test_share=0
    )
    assert (frame["split"] + ":" + frame["label"]).to_list() == expected.split()
    assert frame["id"].is_unique().all()


@pytest.mark.parametrize("files", ["training/0.txt test/0.txt billing/0.txt", "a.csv b.txt"])
def test_unclear_folders_are_refused(run, tmp_path, files):
    for name in files.split():
        save(tmp_path / "set", name, name)
    with pytest.raises(UserError, match=r"data\.format"):
        run(train=str(tmp_path / "set"))
    assert run(train=str(tmp_path / "set"), format="files")[0].height == len(files.split())


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    "name", ["license_requests.csv", "readme_first.csv", "_2024.csv", "licenses/a.csv", "b.csv"]
)
def test_an_archive_loses_no_table(run, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("LICENSE.txt", "Use it freely.")
        archive.writestr(name, "text,label\none,a\n")
        archive.writestr("b.csv", "text,label\ntwo,b\n")
    frame, summary = run(train=str(tmp_path / "a.zip"))
    assert sorted(frame["text"]) == ["one", "two"]
    assert "1 other files ignored ('LICENSE.txt')" in summary


def test_a_table_beside_the_splits_is_named(run, tmp_path):
    for name in ("train", "test", "more"):
        save(tmp_path, f"set/{name}.csv", f"text,label\n{name},a\n")
    assert "ignored ('more.csv')" in run(train=str(tmp_path / "set"))[1]


def test_an_archive_is_listed_once_however_many_folders_it_has(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(300):
            archive.writestr(f"class {number}/0.txt", "text")
    calls, namelist = [], zipfile.ZipFile.namelist
    monkeypatch.setattr(zipfile.ZipFile, "namelist", lambda z: calls.append(1) or namelist(z))
    assert pl.concat(read_documents(str(tmp_path / "a.zip"), DataSettings())).height == 300
    assert len(calls) == 1
