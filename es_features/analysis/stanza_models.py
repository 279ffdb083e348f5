"""Find, fetch and load Stanza's models."""

import json
import os
import threading
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from es_features.errors import UserError

_ONE_AT_A_TIME = threading.Lock()  # Stanza's lemma cache has no lock of its own


def folder() -> Path:
    if not find_spec("stanza"):
        raise UserError("The Stanza analyzers need an extra. In a clone: pip install '.[stanza]'.")
    if chosen := os.environ.get("STANZA_RESOURCES_DIR"):
        return Path(chosen)
    from stanza.resources.common import DEFAULT_MODEL_DIR

    return Path(DEFAULT_MODEL_DIR)


class _Package(NamedTuple):
    """The processors that we use from a language's default package, and their files."""

    processors: list[str]
    models: list[Path]
    dependencies: list[Path]  # word vectors and character models, which are downloaded last


def _package(models: Path, language: str) -> _Package | None:
    """The language's default package, or None if any of its files is missing."""
    try:
        resources = json.loads((models / "resources.json").read_bytes())
        language = resources[language].get("alias", language)
        default = resources[language]["packages"]["default"]
    except (OSError, ValueError, KeyError):
        return None
    names = [name for name in ("tokenize", "mwt", "pos", "lemma") if name in default]
    # The lemmatizer "identity" keeps each word, and has no file.
    own = [(name, default[name]) for name in names if default[name] != "identity"]
    needed = [
        (dependency["model"], dependency["package"])
        for name, model in own
        for dependency in resources[language].get(name, {}).get(model, {}).get("dependencies", [])
    ]
    files = [[models / language / f"{a}/{b}.pt" for a, b in pairs] for pairs in (own, needed)]
    return _Package(names, *files) if all(map(Path.is_file, chain(*files))) else None


@cache
def _fetched(models: Path, language: str) -> _Package:
    if not _package(models, language):
        _load(models, language, processors="tokenize,pos,lemma", download_method="reuse_resources")
    if not (package := _package(models, language)):
        raise UserError(
            f"{models} has no whole default package for {language!r}. Download it again, or point "
            "STANZA_RESOURCES_DIR at another folder."
        )
    return package


@cache
def identity(models: Path, language: str) -> str:
    """Names the models by their content, downloading them if they are missing."""
    content = b"".join(file.read_bytes() for file in _fetched(models, language).models)
    return f"stanza {xxhash.xxh3_64_hexdigest(content)}"


def process(models: Path, language: str, texts: list[Any], *, split_already: bool) -> Any:
    """Stanza's document for each text. With `split_already`, one document for lists of words."""
    with _ONE_AT_A_TIME:
        nlp = pipeline(models, language, split_already)
        return nlp(texts) if split_already else nlp.bulk_process(texts)


@cache
def pipeline(models: Path, language: str, split_already: bool) -> Any:
    names = [
        name for name in _fetched(models, language).processors if name != "mwt" or not split_already
    ]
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
