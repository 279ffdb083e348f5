"""The `es-features` command. Results go to stdout, and everything else to stderr."""

import argparse
import atexit
import gc
import logging
import os
import sys
import warnings
from pathlib import Path

from es_features.errors import UserError, printable

_COMMANDS = {
    "run": "index, features and train in one go, skipping what is still fresh",
    "index": "read and lemmatize the documents",
    "features": "mine skip-grams and score them into matrices",
    "train": "fit, test and save a model",
    "predict": "print id,label,probability for new documents",
    "transform": "write the matrix of new documents to --out, with saved columns",
    "explain": "show the skip-grams behind a prediction",
    "search": "list the phrases that a skip-gram matches",
    "report": "write one HTML page about the model",
    "study": "compare feature sets and models, as in the paper",
    "serve": "serve a model over HTTP",
    "status": "show which stages are fresh",
    "clean": "remove this job's indexes and raw scores; matrices and models stay",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="es-features",
        description="Skip-gram features, and small, readable linear models on them.",
        epilog="Start with: es-features run --train reviews.csv",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        add = commands.add_parser(name, help=summary, description=summary).add_argument
        if name in ("predict", "transform", "explain", "serve"):
            add("directory", metavar="DIR", type=Path, help="a job's output folder, or a model's")
        elif name in ("report", "status", "clean"):
            add("directory", metavar="DIR", type=Path, nargs="?", help="the same as --out")
        if name in ("predict", "transform"):
            add("file", metavar="FILE", nargs="?", help="- for stdin; none for the cluster's index")
        elif name == "explain":
            add("text", metavar="TEXT", help="a document, or - to read one from stdin")
            add("--html", action="store_true", help="print HTML")
        elif name == "search":
            add("phrase", metavar="PHRASE", help='such as "waste time"')
            add("--slop", type=int, default=2, help="tokens that a match may skip (default: 2)")
            add("--top", type=int, default=20, help="phrases to list (default: 20)")
        elif name == "features":
            add("--dry-run", action="store_true", help="estimate the work, and match nothing")
        elif name == "serve":
            add("--host", default="127.0.0.1", help="beyond loopback, set ES_FEATURES_TOKEN")
            add("--port", type=int, default=8000)
        if name not in ("explain", "serve"):
            add("--job", metavar="FILE", help="a TOML file of settings")
            add("--out", metavar="DIR", required=name == "transform", help="the output folder")
            add("--set", metavar="SECTION.KEY=VALUE", action="append", default=[], help="a setting")
        if name not in ("explain", "serve", "predict", "transform"):
            add("--train", metavar="FILE", help="the documents: a file or a folder of classes")
            add("--test", metavar="FILE", help="documents to test on (default: 20%% of --train)")
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    # The libraries that load next make many objects and no garbage: spare the collector's visits.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("es_features")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        from es_features import commands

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
