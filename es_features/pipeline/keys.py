"""Each stage's key: a digest of its input's key and of the settings that decide its output."""

from typing import Any

from es_features.corpus.settings import DataSettings
from es_features.job import Job
from es_features.models.settings import TRAINER_VERSION
from es_features.skipgrams.settings import FeatureSettings, Weighting
from es_features.store import folder

#: Raise it when the same input would be read differently: stored indexes are then stale.
READER_VERSION = 3

# These settings are always part of a key. Any other is part of it only when it differs from its
# default, so that adding a setting in a new release leaves stored keys valid.
_READING = {
    "text",
    "label",
    "rating",
    "rating_scale",
    "id",
    "group",
    "encoding",
    "test_share",
    "seed",
}
NOT_READING = {"train", "test", "unlabeled", "labels", "classes", "max_document_chars"}
MINING = {"max_n", "max_slop", "min_df", "drop_redundant", "max_features"}


def data_key(data: DataSettings, analysis: dict[str, Any], documents: Any = None) -> str:
    """A digest of the documents (by default, the files of `data`) and of how they are read."""
    from es_features.corpus.fingerprint import fingerprint

    reading = data.model_dump(include=_READING)
    reading |= data.model_dump(exclude=NOT_READING, exclude_defaults=True)
    return folder.digest(documents or fingerprint(data), reading, analysis)


def versioned(data_key: str, version: int = READER_VERSION) -> str:
    """The key combined with the reader's version. Keys of version 1 did not include it."""
    return folder.digest(data_key, version) if version > 1 else data_key


def index_key(job: Job, data: DataSettings) -> str:
    from es_features.analysis.analyzer import Analyzer

    return versioned(data_key(data, Analyzer(job.analysis).identity()))


def content_key(index: dict[str, Any]) -> str:
    """The digest in an index's meta that covers its texts, splits and lemmas, but no labels."""
    return str(index.get("content", index["key"]))


def labels_key(job: Job, index: dict[str, Any]) -> list[str]:
    """Digests that change whenever the labels that training reads could change."""
    if not job.data.labels:
        return _own_labels_key(index)
    from es_features.corpus.overlay import labels_digest

    return [*_own_labels_key(index), labels_digest(job.data) or "missing"]


def _own_labels_key(index: dict[str, Any]) -> list[str]:
    """A digest of the documents' own labels. Before format 3, the scores' key covered them."""
    return [index["key"]] if "content" in index else []


def scores_key(job: Job, content_key: str) -> str:
    mining = job.features.model_dump(include=MINING, exclude_none=True)
    return folder.digest(content_key, mining, job.matcher)


def export_key(job: Job, scores_key: str, index: dict[str, Any]) -> str:
    settings = job.features.weighting, job.features.libsvm
    return folder.digest(scores_key, *settings, *_own_labels_key(index))


def model_key(job: Job, scores_key: str, index: dict[str, Any]) -> str:
    settings = job.model.model_dump(), model_weighting(job), insists_on_default_max_n(job)
    if job.model.encoder:
        from es_features.analysis.encoder import revision_here

        scores_key += str(revision_here(job.model.encoder))
    return folder.digest(
        scores_key, *settings, TRAINER_VERSION, job.data.classes, *labels_key(job, index)
    )


def model_weighting(job: Job) -> Weighting:
    """The default model weighs columns itself. The linear model uses the export's weighting."""
    if job.model.kind != "linear":
        return "score"
    if "weighting" in job.features.model_fields_set or not folder.exists(job.out / "features"):
        return job.features.weighting
    exported: Weighting = folder.Folder(job.out / "features").meta["weighting"]
    return exported


def insists_on_default_max_n(job: Job) -> bool:
    """Whether the job explicitly sets max_n to its default value.

    That matters because, with max_n unset, the default model may choose shorter grams.
    """
    features = job.features
    return "max_n" in features.model_fields_set and features.max_n == FeatureSettings().max_n
