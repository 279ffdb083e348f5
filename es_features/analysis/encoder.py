"""Sentence encoders, through sentence-transformers. It is imported only when a text is encoded."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash

from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.threads import thread_count
from es_features.progress import progress

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_STEP = 512  # texts between two updates of the progress bar
_SAMPLE = 500  # texts whose tokens are counted, to say what the encoder's limit cuts off
_CHARS_A_TOKEN = 20  # No token is longer on average, so text beyond that would never be read.
log = logging.getLogger(__name__)


class TokenVectors(NamedTuple):
    """Each token's vector and range of characters. The vectors sum to the text's unit vector."""

    vectors: Floats
    starts: Ints
    ends: Ints  # equal to the start for a marker that the encoder added


@dataclass(frozen=True)
class Encoder:
    """One exact revision of a model: a commit on the hub, or a digest of a folder's files."""

    name: str
    revision: str
    #: The vectors that `cached` has given, by the hash of their text.
    known: dict[int, Floats] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, tuple[str, str]]:
        return Encoder, (self.name, self.revision)

    @classmethod
    def named(cls, name: str) -> Self:
        """A folder, or a model on the hub, which is downloaded unless a revision is here."""
        _require_extra()
        name = _full_name(name)
        if (revision := revision_here(name)) is None:
            _load(name, None)
            revision = revision_here(name)
        return cls(name, str(revision))

    @property
    def model(self) -> Any:
        return _load(self.name, self.revision)

    def cached(self, texts: Sequence[str], *, exact: bool = False) -> Floats:
        """Like `encode`, but reuses the `known` vectors. Training does not need `exact` ones."""
        keys = [xxhash.xxh3_64_intdigest(t.encode(errors="replace"), seed=exact) for t in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self.known}
        if new:
            # Texts of similar length need little padding. Ties are broken by the hash, so that the
            # order of the rows cannot change the batches.
            order = sorted(new, key=lambda key: (-len(new[key]), key))
            self._report_limit([new[key] for key in sorted(new)[:_SAMPLE]], len(new))
            with progress("Encoding", len(order)) as bar:
                for start in range(0, len(order), _STEP):
                    step = order[start : start + _STEP]
                    vectors = self.encode([new[key] for key in step], exact=exact)
                    self.known.update(zip(step, vectors, strict=True))
                    bar.update(len(step))
        return np.array([self.known[key] for key in keys], np.float32)

    def encode(self, texts: Sequence[str], *, exact: bool = True) -> Floats:
        """Unit vectors. Unless `exact`, use bfloat16, which is twice as fast, if the CPU has it."""
        model = self.model
        import torch

        abilities = torch.cpu.get_capabilities()
        halved = not exact and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            found = model.encode(self._readable(texts), show_progress_bar=False)
        vectors: Floats = found / np.linalg.norm(found, axis=1, keepdims=True).clip(1e-12)
        return vectors

    def token_vectors(self, text: str) -> TokenVectors | None:
        """None unless this encoder's vector is the mean of its tokens' vectors."""
        model, (text,) = self.model, self._readable([text])
        if not getattr(model.tokenizer, "is_fast", False):  # Only fast tokenizers give positions.
            return None
        found = model.encode(text, output_value=None, show_progress_bar=False)
        tokens, whole = (found[k].cpu().numpy() for k in ("token_embeddings", "sentence_embedding"))
        cut = {"truncation": True, "max_length": model.max_seq_length}
        places = model.tokenizer(text, return_offsets_mapping=True, **cut)["offset_mapping"]
        tokens = tokens / np.linalg.norm(tokens.sum(axis=0))
        if (len(places), len(whole)) != tokens.shape:
            return None
        is_mean = tokens.sum(axis=0) @ whole > 0.9999 * np.linalg.norm(whole)
        return TokenVectors(tokens, *np.transpose(places)) if is_mean else None

    def _readable(self, texts: Sequence[str]) -> list[str]:
        """The texts cut to the encoder's limit, without lone surrogates, which it would refuse."""
        limit = _CHARS_A_TOKEN * min(self.model.max_seq_length or 10**5, 10**5)
        return [text[:limit].encode(errors="replace").decode() for text in texts]

    def _report_limit(self, sample: list[str], count: int) -> None:
        log.info("encoder: encoding %s texts with %s", f"{count:,}", self.name)
        limit, tokenizer = self.model.max_seq_length, self.model.tokenizer
        if not limit or not callable(tokenizer):
            return
        texts = [text.encode(errors="replace").decode() for text in sample]
        sizes = np.array(list(map(len, tokenizer(texts, verbose=False)["input_ids"])))
        if (long := sizes > limit).mean() >= 0.01:
            log.info(
                "encoder: it reads a text's first %d tokens. About %.0f%% of the texts are longer, "
                "and it misses %.0f%% of those. Skip-grams still read all of each text",
                limit,
                100 * long.mean(),
                100 * (1 - limit / sizes[long].mean()),
            )


def revision_here(name: str) -> str | None:
    """The revision that this machine has, found without the network or torch."""
    if (folder := Path(name := _full_name(name))).is_dir():
        digest = xxhash.xxh3_128()
        for file in sorted(path for path in folder.rglob("[!.]*") if path.is_file()):
            if not any(part.startswith(".") for part in file.relative_to(folder).parts):
                digest.update(file.relative_to(folder).as_posix().encode() + b"\0")
                digest.update(np.memmap(file, mode="r").data if file.stat().st_size else b"")
        return digest.hexdigest()
    if not find_spec("huggingface_hub") or folder.is_absolute():
        return None
    from huggingface_hub import try_to_load_from_cache

    for file_name in ("modules.json", "config.json"):
        if isinstance(found := try_to_load_from_cache(name, file_name), str):
            return Path(found).parent.name
    return None


def _full_name(name: str) -> str:
    if (path := Path(name).expanduser()).is_dir() or name.startswith((".", "/", "~")):
        return str(path.resolve())
    if name.count("/") > 1 or not name.replace("/", "").isascii() or " " in name:
        raise UserError(
            f"The encoder {name!r} is no folder, and no name of a model on the hub. "
            "Correct model.encoder."
        )
    return name if "/" in name else f"sentence-transformers/{name}"


def _require_extra() -> None:
    if not find_spec("sentence_transformers"):
        raise UserError(
            "An encoder needs an extra. In a clone: pip install '.[encoder]'. On Linux that "
            "brings torch with 5 GB of CUDA libraries, unless its CPU build is installed first."
        )


@lru_cache(2)
def _load(name: str, revision: str | None) -> Any:
    _require_extra()
    if is_folder := Path(name).is_absolute():
        if (found := revision_here(name)) is None:
            raise UserError(
                f"The encoder's folder {name} does not exist. Restore it, or correct model.encoder."
            )
        if found != revision:
            raise UserError(
                f"The encoder in {name} has changed since the model was trained with it. "
                "Put the earlier files back, or train again."
            )
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.set_num_threads(min(torch.get_num_threads(), thread_count()))
    # Try the local copy first, so that a revision that was downloaded needs no network.
    for is_local in (True, False) if revision and not is_folder else (is_folder,):
        try:
            return SentenceTransformer(
                name,
                revision=None if is_folder else revision,
                local_files_only=is_local,
                trust_remote_code=False,
            )
        except (OSError, ValueError, TypeError, KeyError) as error:
            reason = str(error).strip() or repr(error)
    if "trust_remote_code" in reason:
        raise UserError(
            f"The encoder {name} needs code of its own, which is never run here. Choose another."
        )
    wanted = f"revision {revision} of " if revision and not is_folder else ""
    raise UserError(f"Could not load {wanted}the encoder {name}: {reason.splitlines()[0]}")
