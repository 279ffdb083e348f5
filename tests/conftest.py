import csv
import random

import pytest

from es_features.cli import main

GOOD = ["great value", "works well", "not bad at all", "would buy again", "easy to clean"]
BAD = ["waste of time", "waste of my time", "not great", "broke quickly", "had to return it"]
FILLER = "the a it this pan lid film plot was is and very really so , . my our kitchen".split()


def invent(count, seed=0):
    """Invented reviews. The order of words decides some: "not great" against "great value"."""
    rng = random.Random(seed)
    labels = ["neg", "pos"] * (count // 2)

    def review(label):
        parts = rng.choices(FILLER, k=rng.randint(4, 14))
        parts += rng.sample(GOOD if label == "pos" else BAD, 2)
        rng.shuffle(parts)
        return " ".join(parts)

    return [review(label) for label in labels], labels


def write_table(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch):
    monkeypatch.delenv("ES_URL", raising=False)


@pytest.fixture(scope="session")
def reviews():
    return invent


@pytest.fixture(scope="session")
def table():
    return write_table


@pytest.fixture(scope="session")
def train_file(tmp_path_factory):
    texts, labels = invent(300)
    return write_table(tmp_path_factory.mktemp("data") / "train.csv", text=texts, label=labels)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, train_file):
    """The output folder of one default run. Tests only read it."""
    out = tmp_path_factory.mktemp("finished")
    assert (
        main(["run", "--train", str(train_file), "--out", str(out), "--set", "cluster.url="]) == 0
    )
    return out


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit code, and returns its output."""

    def run(*arguments, code=0, **settings):
        pairs = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        capsys.readouterr()
        returned = main([*map(str, arguments), *pairs])
        output = capsys.readouterr()
        assert returned == code, output.err
        return output

    return run


@pytest.fixture(scope="session")
def stanza_folder(tmp_path_factory):
    """Throw-away models from Stanza's own trainers. They know the words of SENTENCES only."""
    from tiny_stanza import train

    return train(tmp_path_factory.mktemp("stanza"))


@pytest.fixture
def stanza_models(stanza_folder, monkeypatch):
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(stanza_folder))
    return stanza_folder
