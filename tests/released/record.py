"""Record what a release stores and answers, for test_released.py.

Run it with that release installed: python record.py ARCHIVE.zip
"""

import csv
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from es_features import load_model

PHRASES = {
    "good": ["can't fault it 👍🏽", "playing nicely", "isn't worse", "<b>well</b> crafted 👩‍💻"],
    "bad": ["doesn't work 😮‍💨", "cancelled my order", "got worse<br />again", "<Error> won’t go"],
    "mixed": [
        "so-so &amp; slow",
        "I'd say it's fixed",
        "made in the US 🇺🇸",
        "size <big or n=3> ok",
        "مَقْبُول בְּסֵדֶר",
    ],
}
NEW = [
    "Playing nicely, I can't fault it 👍🏽",
    "It got WORSE<br/>again and doesn't work 😮‍💨",
    "<Error> cancelled &amp; won’t go, a terrible thing",
    "it's fixed 🇺🇸 <TimeoutError> we love it",
    "مَقْبُول בְּסֵדֶר and مقبول בסדר",
    "",
]
# The name of each model, its training file and its setting.
MODELS = {
    "three": ("three.csv", "model.kind=auto"),
    "linear": ("two.csv", "model.C=30"),
    "baseline": ("two.csv", "model.kind=afinn-sum"),
    "tags": ("tags.csv", "data.task=multilabel"),
    "numbers": ("numbers.csv", "data.task=regression"),
}


def write(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def reviews(path, classes, spell=str):
    rng, labels = random.Random(0), classes * 20
    moods = {"good": "love", "bad": "terrible", "mixed": "kettle"}
    words = ["the", "lamp", "was", "our", "thing", "today"]
    texts = [
        " ".join([*rng.sample(PHRASES[label], 2), *rng.sample([*words, moods[label]], 3)])
        for label in labels
    ]
    write(path, text=texts, label=list(map(spell, labels)))


def record(root):
    def run(*arguments):
        command = [sys.executable, "-m", "es_features", *arguments]
        return subprocess.check_output(command, cwd=root, text=True)

    reviews(root / "two.csv", ["good", "bad"])
    reviews(root / "three.csv", list(PHRASES))
    reviews(root / "tags.csv", list(PHRASES), lambda name: name.replace("mixed", "good,bad"))
    reviews(root / "numbers.csv", list(PHRASES), {"good": 5, "bad": 1, "mixed": 3.5}.get)
    write(root / "new.csv", text=NEW)
    small = ["--set=features.max_n=3", "--set=features.min_df=3"]
    run("run", "--train=two.csv", "--out=out", *small)
    run("report", "out")
    run("transform", "out", "new.csv", "--out=matrix")
    for name, (data, setting) in MODELS.items():
        run("run", f"--train={data}", "--out=scratch", f"--set={setting}", *small)
        (root / "scratch/model").rename(root / name)
        shutil.rmtree(root / "scratch")
    for name in ("three", "tags", "numbers"):
        (root / f"{name}.csv").unlink()
    answers = {"texts": NEW, "search": run("search", "playing nicely", "--out=out")}
    for name in ["out", *MODELS]:
        model = load_model(root / name)
        labels = model.predict(NEW)
        answers[name] = {
            "predict": run("predict", name, "new.csv"),
            "labels": labels if isinstance(labels, list) else labels.tolist(),
        }
        if name != "numbers":
            answers[name]["probabilities"] = model.predict_proba(NEW).tolist()
    (root / "answers.json").write_text(json.dumps(answers, indent=1))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        record(Path(folder))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
