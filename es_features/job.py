"""A job: one TOML file, with the command line's overrides on top."""

import logging
import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field

from es_features.analysis.settings import AnalysisSettings
from es_features.cluster.settings import ClusterSettings, SourceSettings
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError
from es_features.models.settings import ModelSettings
from es_features.settings import Section
from es_features.skipgrams.settings import FeatureSettings
from es_features.studies.settings import StudySettings

# Values that are text, whatever they look like: a column may well be called 2024.
_TEXT_KEYS = {
    "out",
    "train",
    "test",
    "unlabeled",
    "text",
    "keywords",
    "label",
    "labels",
    "rating",
    "id",
    "group",
    "index",
    "weight",
    "separator",
    "query",
    "write_to",
    "encoder",
}
log = logging.getLogger(__name__)


class Job(Section):
    out: Path = Path("out")
    data: DataSettings = Field(default_factory=DataSettings)
    source: SourceSettings = Field(default_factory=SourceSettings)
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    _file: str | None = None

    @property
    def file(self) -> str | None:
        """The TOML file that the job was read from."""
        return self._file

    @property
    def publishes(self) -> bool:
        """Whether the job keeps its lemmas on a cluster. Reading [source] does not imply that."""
        named = "index" in self.cluster.model_fields_set
        return self.cluster.enabled and (named or not self.source.index)

    def with_classes(self, classes: Any) -> "Job":
        """This job with a stored model's `classes` as data.classes, unless it sets its own."""
        data = self.data.model_copy(update={"classes": self.data.classes or classes})
        return self.model_copy(update={"data": data})

    @property
    def matcher(self) -> str:
        if self.features.matcher == "span_near" and not self.publishes:
            raise UserError(
                "features.matcher='span_near' needs a cluster. Set ES_URL and cluster.index."
            )
        return self.features.matcher or ("span_near" if self.publishes else "scan")


def load_job(file: str | None, flags: dict[str, str | None], assignments: list[str]) -> Job:
    """Merge the file, ES_URL, `flags` (by dotted key) and `key=value` pairs. Later ones win."""
    try:
        values = tomllib.loads(Path(file).read_text("utf-8-sig")) if file else {}
    except ValueError as error:
        raise UserError(f"{file} is not valid TOML: {error}") from None
    overrides: dict[str, Any] = dict(flags)
    if flags.get("data.train") and isinstance(values.get("data"), dict):
        # The file's test set belongs to the training set that is being replaced.
        values["data"].pop("test", None)
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError("--set takes section.key=value, such as features.max_n=3.")
        overrides[key.strip()] = _parse(key.strip(), text.strip())
    for key, value in overrides.items():
        section, _, name = key.rpartition(".")
        table = values.setdefault(section, {}) if section else values
        if not isinstance(table, dict):
            raise UserError(f"{section} is not a section, so it has no setting {name}.")
        if value is not None:
            table[name] = value
    job = _with_address(values, overrides)
    job._file = file
    return job


def _with_address(values: dict[str, Any], overrides: dict[str, Any]) -> Job:
    """The job, with the address in ES_URL if it uses a cluster."""
    job, url = Job.checked(**values), os.environ.get("ES_URL")
    if not url or overrides.get("cluster.url") is not None:
        return job
    # ES_URL alone never turns the cluster on: one left over in a shell must not upload documents.
    if job.cluster.enabled or "index" in job.cluster.model_fields_set or job.source.index:
        return Job.checked(**values | {"cluster": values.get("cluster", {}) | {"url": url}})
    log.info("ES_URL is not used, as the job names no cluster.index")
    return job


def _parse(key: str, text: str) -> Any:
    """The text as a TOML value, or else as a string, so that strings need no quotes."""
    if key.rpartition(".")[2] in _TEXT_KEYS and not text.startswith(("[", "{", '"', "'")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        return text
