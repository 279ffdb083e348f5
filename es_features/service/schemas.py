"""What requests and answers hold."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from es_features.service.limits import MAX_TEXTS

Place = tuple[int, int, float]


class Texts(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt option must not be ignored

    texts: list[str] = Field(max_length=MAX_TEXTS)


class Question(Texts):
    top: int | None = Field(None, ge=1, description="List up to this many labels in `top`")
    min_probability: float | None = Field(None, ge=0, le=1, description="No label below this")


class Prediction(BaseModel):
    label: Any
    probability: float | list[float] | None = Field(description="For tags, one for each")


class Answer(Prediction):
    version: str = Field(description="Of the model that answered")
    top: list[Prediction] | None = Field(None, description="Only when it is asked for")


class Reasons(Prediction):
    scale: tuple[float, float] | None = Field(description="The range of a predicted number")
    runners_up: list[tuple[Any, float]] = Field(description="Labels and their probabilities")
    towards: Any = Field(description="The class that positive values speak for")
    against: Any
    decision: float
    intercept: float
    contributions: list[tuple[str, float]] = Field(description="Names and values, strongest first")
    highlights: list[Place] = Field(description="Words: start, end (in code points), value")
    passages: list[Place] = Field(description="Up to ten, strongest first")
    rest: float = Field(description="The value of the words in no passage")
    keywords: list[tuple[str, float]] = Field(description="The contributions of keyword fields")
    remarks: list[str]


class Explained(Reasons):
    version: str = Field(description="Of the model that answered")
    others: list[Reasons] = Field(description="For each further tag that is given")
    html: str


class About(BaseModel):
    name: str = Field(description="Of the model's folder")
    version: str = Field(description="Changes whenever the answers could change")
    date: str = Field(description="When the model was saved, in UTC")
    task: str
    classes: list[Any]
    scale: tuple[float, float] | None = Field(description="The range of a predicted number")
    features: int
    max_bytes: int = Field(description="Of a request")
