"""What every request and result is made of."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Device = Literal["auto", "cpu", "cuda"]
LONGEST_TEXT = 1000
# Postgres cannot store a NUL character in text.
Text = Annotated[str, Field(max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$")]
Scalar = bool | int | float | Text
EntityColumn = Annotated[
    Text | Literal[False] | None,
    Field(
        description="The column that identifies a person, whose rows count as one in intervals "
        "and splits. By default a repeated id is found. False treats every row as a person."
    ),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Interval = tuple[float, float]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Result(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Notice(Result):
    code: str
    message: str
