"""The `es-features` command. Results go to stdout, and everything else to stderr."""

import argparse
import atexit
import gc
import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from es_features.errors import UserError, printable

Argument = tuple[str, dict[str, Any]]


def _argument(name: str, metavar: str | None, about: str, **options: Any) -> Argument:
    """An argument for argparse. With no `metavar`, it is a switch that takes no value."""
    return name, {"help": about, **options} | (
        {"metavar": metavar} if metavar else {"action": "store_true"}
    )


class Command(NamedTuple):
    """A command's help and arguments. The function of the same name in `commands` runs it."""

    summary: str
    arguments: list[Argument]
    #: The sections and keys that the command uses, or checks against stored work. `--set` refuses
    #: all others, except that `index`, `features` and `train` accept each other's. A job file may
    #: hold any setting.
    settings: str = ""


_SAVED = _argument("directory", "DIR", "a job's output folder, or a model's", type=Path)
_DIR = _argument("directory", "DIR", "the same as --out", type=Path, nargs="?")
_FILE = _argument(
    "file", "FILE", "- reads stdin; leave it out to read source.index or cluster.index", nargs="?"
)
_OUT = _argument("--out", "DIR", "the output folder")
_OUTPUT = _argument("--output", "FILE", "write a .csv, .jsonl, .parquet or .xlsx", type=Path)
_MIN_PROBABILITY = _argument("--min-probability", "P", "give no label below this", type=float)
_PART = _argument("--part", "K/N", "be worker K of N that share source.index")
_READ = [
    _argument("--train", "FILE", "the documents: a file or a folder of classes"),
    _argument("--test", "FILE", "documents to test on (default: folds of --train)"),
    _OUT,
]
_CHECK = [
    _argument("--train", "FILE", "stop unless the stored work has these training documents"),
    _argument("--test", "FILE", "stop unless the stored work has these test documents"),
    _OUT,
]
_ADDRESS = [
    _argument("--host", "HOST", "beyond loopback, set ES_FEATURES_TOKEN", default="127.0.0.1"),
    _argument("--port", "PORT", "default: 8000", type=int, default=8000),
]
_JOB = [
    _argument("--job", "FILE", "a TOML file of settings"),
    _argument("--set", "SECTION.KEY=VALUE", "a setting", action="append", default=[]),
]

_STORED = "out data analysis cluster"
_MINED = "features.max_n features.max_slop features.min_df features.drop_redundant"
_SCORED = f"{_STORED} {_MINED} features.max_features features.matcher"
_CHOOSING = f"{_STORED} {_MINED} model.encoder"
_LABELED = (
    "text id label rating rating_scale missing decimal task format separator columns "
    "encoding max_document_chars"
)
_EVERY_STAGE = f"{_STORED} source features model"

COMMANDS = {
    "run": Command(
        "index, features and train in one go, skipping what is still fresh", _READ, _EVERY_STAGE
    ),
    "index": Command("read and lemmatize the documents", _READ, f"{_STORED} source"),
    "features": Command(
        "mine skip-grams and score them into matrices",
        [*_READ, _argument("--dry-run", None, "estimate the work, and match nothing")],
        f"{_STORED} source features",
    ),
    "train": Command("fit, test and save a model", _CHECK, f"{_STORED} features model"),
    "predict": Command(
        "print id,label,probability for new documents",
        [
            _SAVED,
            _FILE,
            _argument("--top", "K", "also give the runners-up, K labels in all", type=int),
            _MIN_PROBABILITY,
            _OUTPUT,
            _PART,
            _argument("--out", "DIR", "with cluster.index: the checkpoint is kept beside it"),
        ],
        "out data source cluster features.matcher",
    ),
    "label": Command(
        "write a saved model's labels into source.index",
        [
            _SAVED,
            _MIN_PROBABILITY,
            _argument("--all", None, "also check labelled documents, whose text may have changed"),
            _argument("--follow", None, "keep labelling new documents, until stopped"),
            _PART,
            _argument("--dry-run", None, "count, show a few labels, and write nothing"),
        ],
        "source cluster data.text",
    ),
    "evaluate": Command(
        "test a saved model on labeled documents",
        [
            _SAVED,
            _argument("file", "FILE", "- reads stdin; leave it out for source.index", nargs="?"),
            _argument("--against", "OTHER", "compare with the model in this folder", type=Path),
            _argument("--json", None, "print the keys of metrics.json"),
        ],
        "source cluster " + " ".join(f"data.{key}" for key in _LABELED.split()),
    ),
    "audit": Command(
        "list the training rows that are most probably mislabelled",
        [
            _DIR,
            _argument("--top", "N", "rows to list (default: 100)", type=int, default=100),
            _OUTPUT,
            *_CHECK,
        ],
        _SCORED,
    ),
    "suggest": Command(
        "list the unlabeled documents that are most worth labelling next",
        [
            _DIR,
            _argument("--count", "N", "documents to list (default: 50)", type=int, default=50),
            _OUTPUT,
            *_CHECK,
        ],
        _CHOOSING,
    ),
    "annotate": Command(
        "serve a page for labelling, which writes to data.labels",
        [_DIR, *_READ, *_ADDRESS],
        f"{_CHOOSING} source",
    ),
    "transform": Command(
        "write the matrix of new documents to --out, with saved columns",
        [_SAVED, _FILE, _argument("--out", "DIR", "a new folder", required=True), _PART],
        "data source cluster features.matcher",
    ),
    "explain": Command(
        "show the passages behind a prediction",
        [
            _SAVED,
            _argument("text", "TEXT", "a text, a record as JSON, or - to read one from stdin"),
            _argument("--html", None, "print HTML"),
        ],
    ),
    "search": Command(
        "list the phrases that a skip-gram matches",
        [
            _argument("phrase", "PHRASE", 'such as "waste time"'),
            _argument("--slop", "N", "tokens to skip at most (default: 2)", type=int, default=2),
            _argument("--top", "N", "phrases to list (default: 20)", type=int, default=20),
            *_CHECK,
        ],
        _STORED,
    ),
    "report": Command("write one HTML page about the model", [_DIR, *_CHECK], _SCORED),
    "study": Command(
        "compare feature sets and models, as in the paper",
        _READ,
        f"{_STORED} source {_MINED} features.weighting study",
    ),
    "serve": Command(
        "serve a model over HTTP",
        [
            _SAVED,
            *_ADDRESS,
            _argument("--watch", None, "take up the model in DIR whenever it is replaced"),
        ],
    ),
    "status": Command("show which stages are fresh", [_DIR, *_READ], f"{_STORED} features model"),
    "clean": Command(
        "remove this job's indexes and raw scores; matrices and models stay",
        [_DIR, *_CHECK],
        "out data cluster",
    ),
}


class _Version(argparse.Action):
    """Prints the version. argparse's own action would need it looked up on every run."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version(parser.prog))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="es-features",
        description="Skip-gram features, and small, readable linear models on them.",
        epilog="Start with: es-features run --train reviews.csv",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, arguments, settings) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(settings=settings.split())
        for argument, options in arguments + (_JOB if settings else []):
            command.add_argument(argument, **options)
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    # The libraries that load next create many objects and no garbage, so collect it less often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Pydantic's search for plugins would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    log = logging.getLogger("es_features")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        from es_features.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: log.warning("warning: %s", message)
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        log.error("Stopped. Finished stages are kept.")
        return 130
    except BrokenPipeError:  # as in `predict | head`; Python would complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, UnicodeError) as error:
        log.error("error: %s", printable(str(error)))
        return 1
    except OSError as error:
        log.error("error: %s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except MemoryError:
        log.error("error: Out of memory. Raise features.min_df, or lower features.max_n.")
        return 1
    return 0
