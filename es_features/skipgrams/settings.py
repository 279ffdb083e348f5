"""The `[features]` section of a job, which is also what the estimators accept."""

from typing import Annotated, Literal

from pydantic import Field

from es_features.settings import Section

MAX_N = 8
MAX_SLOP = 4
# With min_df="auto", a gram of more lemmas than this must be in two documents. In a small corpus,
# long grams that are in just one would make up nine columns in ten, and predict nothing.
SHORT_N = 2

Weighting = Literal["idf", "score"]
MinDf = (
    Annotated[int, Field(ge=1, strict=True)]  # documents
    | Annotated[float, Field(gt=0, le=1, strict=True)]  # a share of them
    | Literal["auto"]
)
#: The remedy that ends an error about too many columns.
SHRINK = "Raise min_df, or lower max_n or max_slop."


class FeatureSettings(Section):
    max_n: int = Field(5, ge=1, le=MAX_N)
    max_slop: int = Field(2, ge=0, le=MAX_SLOP)
    min_df: MinDf = "auto"
    max_features: int | None = Field(None, ge=1)  # columns, by highest df
    drop_redundant: bool = True
    weighting: Weighting = "idf"
    matcher: Literal["scan", "span_near"] | None = None  # span_near on a cluster, else scan
    libsvm: bool = False
