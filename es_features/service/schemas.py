"""What requests and answers hold."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from es_features.errors import UserError
from es_features.models.records import Fields, Records
from es_features.service.limits import MAX_TEXTS

Place = tuple[int, int, float]


class Inputs(BaseModel):
    """Either `texts` or `records`."""

    model_config = ConfigDict(extra="forbid")  # A misspelt option must not be ignored.

    texts: list[str] | None = Field(None, max_length=MAX_TEXTS)
    records: list[dict[str, Any]] | None = Field(
        None, max_length=MAX_TEXTS, description="Objects with the `fields` that /model lists"
    )

    def read(self, fields: Fields) -> Records:
        """The documents as a model with these `fields` reads them."""
        if (self.texts is None) == (self.records is None):
            raise UserError("Send either `texts` or `records`.")
        if self.texts is not None:
            if self.texts and fields.keywords:
                names = ", ".join(fields.names)
                raise UserError(f"This model reads the fields {names}. Send them as `records`.")
            return Records(self.texts)
        if not fields.text:
            raise UserError("This model was trained on plain texts, with no fields. Send `texts`.")
        for record in self.records or ():
            for name in fields.names:
                value = record.get(name)
                if any(
                    isinstance(v, list | dict) for v in (value if type(value) is list else [value])
                ):
                    raise UserError(f"The field {name} must be text, a number, or a list of those.")
        return Records.of(self.records, fields)


class Question(Inputs):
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


class FieldNames(BaseModel):
    text: list[str]
    keywords: list[str] = Field(description="Those that count as whole values")


class About(BaseModel):
    name: str = Field(description="Of the model's folder")
    version: str = Field(description="Changes whenever the answers could change")
    date: str = Field(description="When the model was saved, in UTC")
    task: str
    classes: list[Any]
    scale: tuple[float, float] | None = Field(description="The range of a predicted number")
    fields: FieldNames = Field(description="What the model reads of a record")
    features: int
    max_bytes: int = Field(description="Of a request")
