"""An encoder's vectors, kept beside the index so that a second run encodes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from es_features.analysis.encoder import Encoder
from es_features.store import folder


@contextmanager
def caching(encoder: Encoder, path: Path) -> Iterator[Encoder]:
    """Give the encoder the vectors in `path`, and store its new ones even if the run is stopped."""
    key = folder.digest(encoder.revision)
    with suppress(folder.DamagedError):  # they are then encoded again
        if folder.exists(path) and (stored := folder.Folder(path, "vectors")).key == key:
            hashes = stored.array("hashes", np.uint64).tolist()
            vectors = stored.array("vectors", np.float32).reshape(len(hashes), -1)
            encoder.known.update(zip(hashes, vectors, strict=True))
    size = len(encoder.known)
    try:
        yield encoder
    finally:
        if len(encoder.known) > size:
            with folder.writing(path, "vectors", key) as draft:
                draft.meta |= {"encoder": encoder.name, "texts": len(encoder.known)}
                draft.append("hashes", list(encoder.known), np.uint64)
                draft.append("vectors", list(encoder.known.values()), np.float32)
