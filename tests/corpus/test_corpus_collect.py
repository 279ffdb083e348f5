"""Labels, splits, the summary and the fingerprint."""

import polars as pl
import pyarrow.parquet as pq
import pytest

from es_features.corpus.collect import collect
from es_features.corpus.documents import read_documents
from es_features.corpus.fingerprint import fingerprint
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError


@pytest.fixture
def run(tmp_path):
    """Collect inputs given as columns; return the documents and the summary."""

    def run(**options):
        for split, columns in options.items():
            if isinstance(columns, dict):
                options[split] = str(tmp_path / f"{split}.csv")
                pl.DataFrame(columns).write_csv(options[split])
        target = tmp_path / "out" / "documents.parquet"
        summary = collect(DataSettings(**options), target)
        assert list(target.parent.iterdir()) == [target]
        return pl.read_parquet(target), "\n".join(summary.lines())

    return run


def texts(count):
    return [f"review {number}" for number in range(count)]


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
    assert "utf-8, commas, text from 'text', rating from 'stars'" in summary
    assert "5 rows read, 1 neutral dropped, 4 used (1 unlabeled, 1 empty)" in summary
    assert "Labels: neg (2), pos (3)" in summary
    assert "1 test texts are also in train" in summary


def test_spellings_of_a_label_agree_across_files(run):
    frame, summary = run(
        train={"text": texts(5), "label": ["Very good", "1.0", "Spam", "NA", "neutral"]},
        test={"text": texts(3), "label": [" VERY  GOOD.", "1", "odd"]},
    )
    labels = ["very good", "1", "Spam", None, "neutral", "very good", "1", "odd"]
    assert frame["label"].to_list() == labels
    assert "not in train: odd" in summary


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


def test_the_split_is_stratified_ordered_and_repeatable(run, tmp_path):
    train = {"text": texts(25_000), "label": ["a", "a", "a", "b", None] * 5000}
    frame, _ = run(train=train)
    target = tmp_path / "out" / "documents.parquet"
    first = target.read_bytes()
    assert frame["split"].to_list() == ["train"] * 21_000 + ["test"] * 4000
    assert dict(frame[21_000:]["label"].value_counts().rows()) == {"a": 3000, "b": 1000}
    assert all(part["id"].cast(int).is_sorted() for part in frame.partition_by("split"))
    assert (frame["text"] == "review " + frame["id"]).all()
    assert pq.read_metadata(target).num_row_groups == 3
    run(train=train)
    assert target.read_bytes() == first
    assert not run(train=train, seed=1)[0].equals(frame)


def test_copies_and_groups_stay_on_one_side(run):
    copies = [f" REVIEW\t {number}" for number in range(100)]
    frame, _ = run(
        train={
            "text": texts(100) + copies,
            "label": ["a", "b"] * 50 + ["a", None] * 50,
            "film": [number // 4 for number in range(100)] + [None] * 100,
        },
        group="film",
    )
    assert (frame["split"] == "test").sum() == 40
    film = pl.col("id").cast(int) % 100 // 4
    assert frame.select(pl.col("split").n_unique().over(film).max()).item() == 1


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
        ("0_1.txt", "train", "neg", "é train/neg/0_1.txt"),
        ("0_9.txt", "train", "pos", "é train/pos/0_9.txt"),
        ("0_8.txt", "test", "pos", "é test/pos/0_8.txt"),
        ("0_0.txt", "unlabeled", None, "é train/unsup/0_0.txt"),
    ]
    assert "2 files outside the class folders ignored" in summary
    assert run(train=str(imdb / "train"), test=str(imdb / "test"))[0].equals(frame)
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
