"""The `[cluster]` and `[source]` sections of a job."""

from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from es_features.settings import Section

Query = str | dict[str, Any]  # Lucene's query string syntax, or the query DSL
_RESERVED = (
    "_id _index _type _source _routing _version _seq_no _primary_term _ignored _field_names "
    "_doc_count _tier _meta _size _nested_path _data_stream_timestamp"
).split()


class ClusterSettings(Section):
    """Where the cluster is, and how much load a job may put on it."""

    model_config = ConfigDict(hide_input_in_errors=True)  # a refused URL may hold a password

    url: str | None = None  # nodes, separated by commas
    cloud_id: str | None = None
    ca_certs: str | None = None
    index: str = Field("es-features", pattern=r"^[a-z0-9][a-z0-9_.-]*$", max_length=200)
    take_over: bool = False  # lets `index` and `clean` treat another job's `index` as their own
    shards: int | None = Field(None, ge=1)  # None leaves it to the cluster
    replicas: int | None = Field(None, ge=0)
    concurrency: int = Field(2, ge=1, le=64)
    queries_per_second: float = Field(1000, gt=0, allow_inf_nan=True)
    timeout: float = Field(60, gt=0)

    @property
    def enabled(self) -> bool:
        return bool(self.url or self.cloud_id)

    @field_validator("url")
    @classmethod
    def _check_nodes(cls, url: str | None) -> str | None:
        return ",".join(_node(node.strip()) for node in url.split(",")) if url else None

    @model_validator(mode="after")
    def _check_one_address(self) -> Self:
        if self.url and self.cloud_id:
            raise ValueError("set cluster.url (or ES_URL) or cluster.cloud_id, not both")
        return self


class SourceSettings(Section):
    """Documents that already live in the cluster."""

    index: str | None = None
    text: str | list[str] = Field("text", min_length=1)
    keywords: str | list[str] | None = None
    label: str | list[str] | None = None
    rating: str | None = None
    group: str | None = None
    weight: str | None = None
    train: Query | None = None  # None is every document outside `test`
    test: Query | None = None
    query: Query | None = None  # the documents that a saved model is applied to; None is all
    write_to: str = Field("es_features", pattern=r"^_?[^\W_][\w-]*(\.[\w-]+)*$")
    accept_external_versions: bool = False  # lets `label` use up a version of another writer's

    @field_validator("write_to")
    @classmethod
    def _is_not_reserved(cls, name: str) -> str:
        if name.partition(".")[0] in _RESERVED:
            raise ValueError("the server reserves that name for itself")
        return name


class WorkerShare(NamedTuple):
    """One of several workers' shares of an index, counted from 1."""

    number: int
    of: int


def _node(url: str) -> str:
    """One node's URL, with its port spelt out as the client requires."""
    if "@" in url or "?" in url:
        raise ValueError(
            "the URL may not hold credentials: set ES_API_KEY, or ES_USERNAME and ES_PASSWORD"
        )
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        if parts.hostname and parts.scheme in ("http", "https"):
            host = parts.netloc if parts.port else f"{parts.netloc}:{port}"
            return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
    except (KeyError, ValueError):
        pass  # their messages would echo the URL
    raise ValueError("each node must look like https://host:9200, with commas between nodes")
