"""Small inputs, and the index that is built from them."""

import polars as pl

from es_features.job import Job
from es_features.pipeline.index import index
from es_features.store.index import LocalIndex


def texts(count):
    return [f"review {number}" for number in range(count)]


def save(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder / name)


def indexed(folder, needs_labels=False, **data):
    """A split that is given as columns is saved as CSV, or as Parquet if it holds lists."""
    for split, columns in data.items():
        if isinstance(columns, dict):
            frame = pl.DataFrame(columns)
            nested = any(kind.is_nested() for kind in frame.dtypes)
            data[split] = str(folder / f"{split}.{'parquet' if nested else 'csv'}")
            (frame.write_parquet if nested else frame.write_csv)(data[split])
    index(Job.checked(out=folder / "out", data=data), needs_labels=needs_labels)
    return LocalIndex(folder / "out" / "index")
