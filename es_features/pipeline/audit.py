"""List the training documents whose labels are most probably wrong."""

import polars as pl

from es_features.errors import UserError
from es_features.job import Job
from es_features.models.default.audit import rank_labels
from es_features.pipeline.predictions import label_column, predictions
from es_features.pipeline.training import Stored, current_scores, parse_labels
from es_features.store import folder
from es_features.store.model import model_folder


def audit(job: Job, top: int) -> pl.DataFrame:
    """The `top` most suspect training rows, as `id, label, suggested, probability, text`."""
    if top < 1:
        raise UserError("--top must be at least 1.")
    meta = model_folder(job.out).meta if folder.exists(job.out / "model") else {}
    stored = Stored(job.with_classes(meta.get("named")), current_scores(job))
    stored.texts([], "An audit")  # If the texts are missing, this refuses before the long work.
    chosen = meta.get("trained", {}).get("validation", {})
    ranked, decisions, task = rank_labels(stored.training, stored.targets, chosen)
    rows = stored.rows[ranked]
    given = label_column(task, parse_labels(task, rows["label"]))
    table = predictions(task, decisions).rename({"label": "suggested"})
    table = pl.DataFrame([rows["row"], rows["id"], given]).hstack(table)
    table = table.filter(pl.col("label") != pl.col("suggested")).head(top)
    texts = pl.Series("text", stored.texts(table["row"], "An audit"), pl.String)
    return table.drop("row").with_columns(texts)
