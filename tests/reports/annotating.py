"""A real `annotate` server, and invented tickets for it."""

import csv
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

TEAMS = {
    "billing": ["charged twice", "wrong invoice", "refund for one order"],
    "access": ["cannot sign in", "password reset", "account is locked"],
    "shipping": ["parcel is late", "wrong address", "tracking shows nothing"],
}


def write_tickets(folder, count=300, suffix=""):
    """Writes tickets.csv, with no labels, and returns the team of each id."""
    rng = random.Random(0)
    teams = {f"T-{i}": rng.choice(list(TEAMS)) for i in range(count)}
    with (folder / "tickets.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["id", "text"])
        for i, (id_, team) in enumerate(teams.items()):
            text = f"Hello, {rng.choice(TEAMS[team])} since w{i} {suffix}"
            csv.writer(file).writerow([id_, text])
    return teams


def saved(folder):
    """The label that labels.csv gives each id."""
    with (folder / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        return {row["id"]: row["label"] for row in csv.DictReader(file) if row["label"]}


@contextmanager
def annotating(folder, *options, port=0, **env):
    """A client, whose `server` is the process. That is killed at the end, with no time to tidy."""
    command = [sys.executable, "-m", "es_features", "annotate", "--train", "tickets.csv"]
    command += ["--set=data.labels=labels.csv", f"--port={port}", *options]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | env, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            lines = []
            while "Serving on" not in (line := server.stderr.readline()):
                assert line, "".join(lines)
                lines.append(line)
            with httpx.Client(base_url=line.split()[-1], timeout=60) as client:
                client.server = server
                yield client
        finally:
            server.kill()


def label_next(client, label_of):
    """Labels one document, and returns it with the server's reply."""
    document = client.post("/next", json={}).json()
    body = {"key": document["key"], "label": label_of(document["id"])}
    return document, client.post("/label", json=body)


def progress_once(client, is_ready=lambda progress: progress["fresh"]):
    for _ in range(600):
        if is_ready(progress := client.get("/progress").json()):
            return progress
        time.sleep(0.1)
    raise AssertionError(progress)
