"""Make any number of labeled, review-like documents whose vocabulary grows as real text's does.

A document is a walk through the real training texts of one class. After each word, with
probability one half, the walk jumps to another occurrence of that word. So phrases are real, and
ever new ones form across the jumps. Some uncommon words are swapped for others, so that new pairs
keep coming, and a rare word may get a suffix from a heavy-tailed distribution, so that new words
do too. Lengths are drawn from the real ones.
"""

import numba
import numpy as np
import polars as pl

#: The real texts behind each kind, and by how much their lengths are divided.
KINDS = {
    "short": ("imdb", 12),  # about 23 tokens
    "long": ("imdb", 1),  # about 270
    "intents": ("sets/banking77", 1),
    "korean": ("sets/ko-films", 1),
    "tags": ("sets/clinc150", 1),  # two requests in one text, and the intent of each
    "stars": ("sets/yelp", 4),
}
_BATCH = 10_000
# Set so that words and pairs grow as in real reviews, which `benchmarks.scale` shows.
_COMMON, _SWAP, _COIN, _TAIL = 3000, 0.19, 0.28, 1.7


@numba.njit(cache=True)
def _walk(ids, by_word, starts, size, rng):
    walk, at = np.empty(size, np.int32), rng.integers(0, len(ids))
    for i in range(size):
        word = walk[i] = ids[at]
        if rng.random() < 0.5:
            at = by_word[starts[word] + int(rng.random() * (starts[word + 1] - starts[word]))]
        at = (at + 1) % len(ids)
    return walk


def _generator(texts, rng):
    words = texts.str.replace_all("<br />", " ").str.extract_all(r"[\w']+|[^\w\s]")
    lengths, flat = words.list.len().to_numpy(), words.explode()
    ids = (flat.rank("dense") - 1).to_numpy().astype(np.int32)
    types, counts = flat.unique().sort(), np.bincount(ids)
    index = np.argsort(ids, kind="stable"), np.append(0, counts.cumsum())
    uncommon = ids[counts[ids] < _COMMON]

    def generate(count, shorter):
        sizes = rng.choice(lengths, count) // shorter + 1
        walk = _walk(ids, *index, sizes.sum(), rng)
        swapped = (counts[walk] < _COMMON) & (rng.random(len(walk)) < _SWAP)
        walk[swapped] = rng.choice(uncommon, swapped.sum())
        coined = np.flatnonzero((counts[walk] == 1) & (rng.random(len(walk)) < _COIN))
        suffixes = pl.Series(rng.zipf(_TAIL, len(coined))).cast(pl.String)
        tokens = types.gather(walk).scatter(coined, types.gather(walk[coined]) + suffixes)
        table = pl.DataFrame({"row": np.repeat(np.arange(count), sizes), "word": tokens})
        return table.group_by("row", maintain_order=True).agg(pl.col("word").str.join(" "))["word"]

    return generate


def write(data, path, count, kind="long", most_classes=None):
    """Parquet with `text` and `label`, of one of the `KINDS`."""
    rng, (source, shorter) = np.random.default_rng(0), KINDS[kind]
    real = pl.read_parquet(data / source / "train.parquet").sort("label", maintain_order=True)
    groups = list(real.group_by("label", maintain_order=True))
    most_classes = most_classes or (30 if kind == "tags" else len(groups))
    groups = groups[: min(most_classes, max(2, count // 10))]  # ten rows each, at least
    classes = {str(label): _generator(rows["text"], rng) for (label,), rows in groups}

    def batch(size, seed):
        sizes = np.bincount(np.arange(size) % len(classes))
        parts = [
            pl.DataFrame({"text": make(size, shorter), "label": label})
            for (label, make), size in zip(classes.items(), sizes, strict=True)
        ]
        return pl.concat(parts).sample(fraction=1, shuffle=True, seed=seed)

    def labeled(start):
        rows = batch(min(_BATCH, count - start), start)
        if kind == "tags":
            more = batch(len(rows), start + 1)
            tags = pl.concat_list("label", more["label"]).list.unique().list.sort()
            return rows.select(pl.col("text") + ". " + more["text"], tags)
        return rows.cast({"label": pl.Float64}) if kind == "stars" else rows

    rows = pl.concat(labeled(start) for start in range(0, count, _BATCH))
    rows.write_parquet(path, compression="snappy", row_group_size=_BATCH)
    return path


def kinds_in(data):
    return [kind for kind, (source, _) in KINDS.items() if (data / source).exists()]


def flags(kind):
    """What `run` must be told about a file of this kind."""
    return ["--set", "data.task=regression"] if kind == "stars" else []
