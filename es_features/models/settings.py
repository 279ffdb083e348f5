"""The `[model]` section of a job."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from es_features.settings import Section

Baseline = Literal["afinn-sum", "afinn-bag", "afinn-tfidf", "ndsi"]
BASELINES: tuple[Baseline, ...] = get_args(Baseline)
#: Raise it when the same rows and settings would give another model: stored ones are then stale.
TRAINER_VERSION = 3
_LINEAR_KEYS = {"loss", "C", "l1_ratio"}


class ModelSettings(Section):
    kind: Literal["auto", "linear"] | Baseline = "auto"
    max_features: int | None = Field(None, ge=1)
    loss: Literal["logistic", "squared_hinge"] = "logistic"
    C: float = Field(4.0, gt=0)
    l1_ratio: float = Field(0.1, ge=0, le=1)
    class_weight: Literal["balanced"] | dict[Any, Annotated[float, Field(ge=0)]] | None = None
    encoder: str | None = Field(None, min_length=1)  # a sentence-transformers model, or its folder
    keep_encoder: bool = False  # as a block of the model, and not only as a teacher
    submission: bool = False  # write Kaggle's id,sentiment file for the test documents

    @model_validator(mode="before")
    @classmethod
    def _imply_linear(cls, values: Any) -> Any:
        if isinstance(values, dict) and _LINEAR_KEYS & set(values):
            return {"kind": "linear", **values}
        return values

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.kind != "linear" and (keys := _LINEAR_KEYS & self.model_fields_set):
            raise ValueError(f"model.{min(keys)} only applies to model.kind='linear'")
        if self.kind != "auto" and self.max_features:
            raise ValueError("model.max_features only applies to model.kind='auto'")
        if self.kind != "auto" and self.encoder:
            raise ValueError("model.encoder only applies to model.kind='auto'")
        if self.keep_encoder and not self.encoder:
            raise ValueError("model.keep_encoder needs model.encoder")
        if self.kind in BASELINES and self.class_weight:
            raise ValueError("model.class_weight does not apply to a baseline")
        return self
