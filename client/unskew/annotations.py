"""Take apart the type of a schema's field, to learn which values it accepts."""

from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, without their constraints. Any other type is its only member."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return alternatives(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    return [annotation]


def main_type(annotation: Any) -> Any:
    """The first member that is not None, such as `int` for `int | None`."""
    return next(each for each in alternatives(annotation) if each is not NoneType)


def item_type(annotation: Any) -> Any:
    """The main type of a list's items, or None if the field is not a list."""
    outer = main_type(annotation)
    return main_type(get_args(outer)[0]) if get_origin(outer) is list else None
