"""What the parts of a config.json are validated with."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from simulator.errors import StmapError

MAX_SIZE = 2**24
TO_ONNX = "export the model to ONNX, and map that file"


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


Size = Annotated[int, Field(ge=1, le=MAX_SIZE), BeforeValidator(_not_boolean)]
Positive = Annotated[float, Field(gt=0, le=1e30), BeforeValidator(_not_boolean)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


_Kind = TypeVar("_Kind", bound=Section)


def validated(kind: type[_Kind], fields: Mapping[str, Any], place: str = "", written: Mapping[str, str] = {}) -> _Kind:
    """`place` leads the name of a bad field in a message, and `written` has the file's own names for the fields."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
    field = str(first["loc"][0])
    name = place + written.get(field, field)
    if first["type"] == "extra_forbidden":
        raise not_understood(name, first["input"])
    cause = first["msg"].removeprefix("Value error, ")
    raise StmapError(f"{name} is {shown(first['input'])}, but {cause[0].lower()}{cause[1:]}; correct it")


def not_understood(name: str, value: object) -> StmapError:
    cause = f"{name[:80]!r} ({shown(value)}) is not understood, and may change the computation"
    return StmapError(f"{cause}; remove it if it does not, or {TO_ONNX}")


def shown(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= 40 else f"{text[:40]}…"
