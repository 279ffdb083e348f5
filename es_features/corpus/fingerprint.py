"""A hash of a job's input, to tell whether what was built from it is still fresh."""

import os

import xxhash

from es_features.corpus import public
from es_features.corpus.archives import Entry
from es_features.corpus.settings import DataSettings
from es_features.corpus.sources import given_paths, naming, sources_of


def fingerprint(settings: DataSettings) -> str:
    """Hash the inputs' content and the names inside folders, but not their paths or times."""
    digest = xxhash.xxh3_128()
    for split, name in given_paths(settings).items():
        digest.update(f"{split}\0".encode())
        if name.startswith(public.PREFIX):  # Pinned by its checksum, so there is no need to fetch.
            digest.update(public.checksum(name).encode())
            continue
        for source in sources_of(name, split, settings.format):
            digest.update(f"{source.split}\0".encode())
            with naming(source.name):
                for file in source.files:
                    digest.update(os.fsencode(file.name) + b"\0" + _content_hash(file.path))
    return digest.hexdigest()


def _content_hash(path: Entry) -> bytes:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(1 << 16):
            digest.update(chunk)
    return digest.digest()
