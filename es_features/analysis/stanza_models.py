"""Find, fetch and load Stanza's models."""

import json
import os
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash

from es_features.errors import UserError

_ONE_AT_A_TIME = threading.Lock()  # Stanza's lemma cache has no lock of its own


def folder() -> Path:
    if not find_spec("stanza"):
        raise UserError("The Stanza analyzers need an extra: pip install 'es-features[stanza]'.")
    if chosen := os.environ.get("STANZA_RESOURCES_DIR"):
        return Path(chosen)
    from stanza.resources.common import DEFAULT_MODEL_DIR

    return Path(DEFAULT_MODEL_DIR)


def _files(models: Path, language: str) -> dict[str, Path]:
    """The model of each processor that we use, or nothing if any is missing."""
    try:
        resources = json.loads((models / "resources.json").read_bytes())
        language = resources[language].get("alias", language)
        packages = resources[language]["packages"]["default"]
    except (OSError, ValueError, KeyError):
        return {}
    names = [name for name in ("tokenize", "mwt", "pos", "lemma") if name in packages]
    files = {name: models / language / name / f"{packages[name]}.pt" for name in names}
    return files if all(file.is_file() for file in files.values()) else {}


@cache
def identity(models: Path, language: str) -> str:
    """Names the models by their content, downloading them if they are missing."""
    if not _files(models, language):
        _load(models, language, processors="tokenize,pos,lemma", download_method="reuse_resources")
    content = b"".join(file.read_bytes() for file in _files(models, language).values())
    return f"stanza {xxhash.xxh3_64_hexdigest(content)}"


def process(models: Path, language: str, texts: list[Any], *, split_already: bool) -> Any:
    """One document of sentences that are `split_already`, or else a document for each text."""
    with _ONE_AT_A_TIME:
        nlp = pipeline(models, language, split_already)
        return nlp(texts) if split_already else nlp.bulk_process(texts)


@cache
def pipeline(models: Path, language: str, split_already: bool) -> Any:
    identity(models, language)
    names = [name for name in _files(models, language) if name != "mwt" or not split_already]
    return _load(
        models,
        language,
        processors=",".join(names),
        download_method=None,
        tokenize_pretokenized=split_already,
        # Sentences differ in length, so small batches hold less padding.
        **({} if split_already else {"pos_batch_size": 32}),
    )


def _load(models: Path, language: str, **options: Any) -> Any:
    import stanza

    try:
        return stanza.Pipeline(language, dir=str(models), logging_level="ERROR", **options)
    except Exception as error:  # Stanza passes on whatever requests, torch or json raised
        raise UserError(
            f"Stanza's {language!r} models could not be loaded from, or downloaded to, {models} "
            f"({type(error).__name__}). Where there is a network, run "
            f"`python -c \"import stanza; stanza.download('{language}', 'models')\"`, "
            "and point STANZA_RESOURCES_DIR at that folder."
        ) from error
