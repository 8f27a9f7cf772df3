"""Turn the fields of a schema into command-line flags, with the schema's help and defaults."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from inspect import Parameter, isclass
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typer import BadParameter, Option

from unskew.annotations import alternatives, item_type, main_type
from unskew_schemas.audit import Sensitive
from unskew_schemas.explain import WhatIf
from unskew_schemas.patterns import Predicate

# Flags that are not spelled like their field. Most are singular because they are repeated.
SPELLINGS = {
    "k": ("-k", "--k"),
    "actions": ("--action",),
    "features": ("--feature",),
    "patterns": ("--pattern",),
    "pattern_columns": ("--pattern-column",),
    "reference": ("--reference", "--privileged"),
}
# How to write the values that are objects in the API and text on the command line.
TEXT_FORMS = {
    Predicate: "Such as 'sex=Male'.",
    WhatIf: "Such as 'a=1 and b>2', or 'a=1 -> b+=5'.",
    Sensitive: "A column, or 'age:25,45' for cut points.",
    timedelta: "Such as 7d.",
}


@dataclass(frozen=True)
class Flag:
    name: str
    field: FieldInfo
    required: bool

    @property
    def is_json(self) -> bool:
        """Whether the field holds objects that have no text form."""
        held = self._value_type
        is_object = get_origin(held) is dict or (isclass(held) and issubclass(held, BaseModel))
        return is_object and held not in TEXT_FORMS

    def parameter(self) -> Parameter:
        """The flag as typer reads it from a function's signature.

        Its default is None, so that only what the user gave is sent. Values are left to the
        service to check, whose messages are the same for every client.
        """
        held, flag = self._value_type, self.name.replace("_", "-")
        typed: Any = held if held in (int, float) else str
        spellings = SPELLINGS.get(self.name, (f"--{flag}",))
        if self._is_list:
            # Lists of numbers stay text too, since a list of values may mix numbers and words.
            typed = list[str]
        elif held is bool:
            typed, spellings = bool, (f"--{flag}/--no-{flag}",)
        metavar = "JSON" if self.is_json else None
        option = Option(*spellings, help=self._help(), metavar=metavar, show_default=False)
        return Parameter(
            self.name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if self.required else None,
            annotation=Annotated[typed if self.required else typed | None, option],
        )

    def value(self, given: Any) -> Any:
        """What the user typed, as the client takes it."""
        if Literal[False] in alternatives(self.field.annotation) and given in ("False", "false"):
            return False
        if not self.is_json:
            return given
        if self._is_list:
            return [json_object(each, self.name) for each in given]
        return json_object(given, self.name)

    @property
    def _is_list(self) -> bool:
        return item_type(self.field.annotation) is not None

    @property
    def _value_type(self) -> Any:
        return item_type(self.field.annotation) or main_type(self.field.annotation)

    def _help(self) -> str:
        held = self._value_type
        sentences = [self._description().replace("`", ""), TEXT_FORMS.get(held)]
        if choices := _choices(held if self._is_list else self.field.annotation):
            sentences.append(f"One of {', '.join(choices)}.")
        if self.is_json and get_origin(held) is not dict:
            sentences.append(f"Its keys include {', '.join(held.model_fields)}.")
        if self._is_list:
            sentences.append("Repeat for several.")
        if not self.field.is_required() and (default := self._default_text()):
            sentences.append(f"By default {default}.")
        return " ".join(" ".join(filter(None, sentences)).split())

    def _description(self) -> str:
        # In `Reference | None`, pydantic leaves the description on the union's member.
        members = map(FieldInfo.from_annotation, get_args(self.field.annotation))
        return next((each.description for each in (self.field, *members) if each.description), "")

    def _default_text(self) -> str:
        default = self.field.get_default(call_default_factory=True)
        match to_jsonable_python(default, exclude_none=True):
            case None:
                return ""
            case bool(is_on):
                return "on" if is_on else "off"
            case list(items):
                return " and ".join(map(str, items))
            case dict(fields):
                return json.dumps(fields) if fields else ""
            case value:
                return str(value)


def flags_of(fields: Mapping[str, FieldInfo]) -> dict[str, Flag]:
    return {name: Flag(name, field, field.is_required()) for name, field in fields.items()}


def json_object(text: str, name: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text), dict):
            return parsed
    raise BadParameter("This is not a JSON object.", param_hint=f"--{name.replace('_', '-')}")


def _choices(annotation: Any) -> list[str]:
    """The words that a field accepts, if it accepts nothing else."""
    if get_origin(main_type(annotation)) is not Literal:
        return []
    literals = (each for each in alternatives(annotation) if get_origin(each) is Literal)
    return [str(choice) for each in literals for choice in get_args(each)]
