"""The `lookup` analyzer's lemmatizer: simplemma's dictionaries."""

from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import xxhash

from es_features.analysis import english
from es_features.analysis.words import Rules
from es_features.errors import UserError
from es_features.kernels.caches import cache_folder

_NO_DICTIONARY = ("zh", "ja", "ko", "th", "vi", "none")
# Swahili negates a verb in several places, and its dictionary drops them all.
_HARMFUL = ("sw",)
# Token rules 1 identify the dictionaries by simplemma's release, and later rules by their content.
# Any release with this digest has the same dictionaries as the first that was supported.
_FIRST_RELEASE, _FIRST_DIGEST = "simplemma 2.0.0", "7b93e68a2f5bf5d9"


def identity(rules: Rules) -> str:
    if rules.version == 1:
        return _release()
    return f"simplemma {_digest(rules.language)}" if _is_used(rules) else "none"


def lemmas(words: list[str], rules: Rules) -> dict[str, str]:
    """The lemmas of those words that the dictionary knows."""
    if not _is_used(rules):
        return {}
    language = rules.language
    if rules.version > 1 and language == "en":
        table = _english()
        return {word: table[word] for word in filter(table.__contains__, words)}
    if rules.keeps_case:  # Only an initial capital marks a noun, so "WAREN" is read as "waren".
        asked = [word if word.istitle() else word.lower() for word in words]
    else:
        asked = words
    strategy = _strategy(language)
    return {
        word: lemma
        for word, form in zip(words, asked, strict=True)
        if (lemma := strategy.get_lemma(form, language))
    }


def _is_used(rules: Rules) -> bool:
    if rules.language in _NO_DICTIONARY or (rules.version > 1 and rules.language in _HARMFUL):
        return False
    if rules.language not in _files():
        raise UserError(
            f"The lookup analyzer has no dictionary for analysis.language={rules.language!r}. Use "
            f"'none' to keep words as they are, or one of: {' '.join(_files())}."
        )
    return True


@cache
def _files() -> dict[str, Path]:
    """Each language's dictionary file. Importing simplemma is slow, and is not needed for this."""
    spec: Any = find_spec("simplemma")
    folder = Path(spec.origin).parent / "strategies/dictionaries/data"
    return {file.stem: file for file in sorted(folder.glob("*.plzma"))}


@cache
def _digest(*languages: str) -> str:
    digest = xxhash.xxh3_64()
    for language in languages:
        digest.update(_files()[language].read_bytes())
    return digest.hexdigest()


def _release() -> str:
    if _digest(*_files()) == _FIRST_DIGEST:
        return _FIRST_RELEASE
    from importlib.metadata import version

    return f"simplemma {version('simplemma')}"


@cache
def _english() -> dict[str, str]:
    """Every inflected form's lemma. The table is cached on disk, which is faster than simplemma."""
    import orjson

    rules = xxhash.xxh3_64_hexdigest(Path(english.__file__).read_bytes())
    folder = cache_folder()
    file = folder and folder / f"english-{_digest('en')}-{rules}.json"
    with suppress(OSError, ValueError):
        if file:
            return cast(dict[str, str], orjson.loads(file.read_bytes()))
    from simplemma.strategies import DefaultDictionaryFactory

    table = english.lemmas(dict(DefaultDictionaryFactory().get_dictionary("en")))
    with suppress(OSError):
        if file:
            file.write_bytes(orjson.dumps(table))  # A partial file fails to parse, and is rebuilt.
    return table


@cache
def _strategy(language: str) -> Any:
    from simplemma import strategies

    # A trie is built once and kept on disk. With no place for it, unpacking is the quicker way.
    if folder := cache_folder():
        tries = folder / f"simplemma-{_digest(language)}"
        factory: Any = strategies.TrieDictionaryFactory(disk_cache_dir=str(tries))
    else:
        factory = strategies.DefaultDictionaryFactory()
    return strategies.DictionaryLookupStrategy(factory)
