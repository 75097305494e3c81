"""Values to and from JSON. A value's fields are its JSON fields, so fields are only ever added."""

import hashlib
import json
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_core import to_jsonable_python

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

FORMAT = 1
"""The `format` field of every JSON report."""


def dump(value: object) -> Any:
    """The value as dicts, lists and scalars that `json` can write."""
    return to_jsonable_python(value, inf_nan_mode="null")


def load(kind: type[T], data: object) -> T:
    """The inverse of `dump`."""
    value: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    return value


def to_json(value: object) -> bytes:
    """The value as compact JSON, without the fields that have their defaults."""
    return _adapter(type(value)).dump_json(value, exclude_defaults=True)  # type: ignore[arg-type]


def from_json(kind: type[T], text: bytes) -> T:
    value: T = _adapter(kind).validate_json(text)  # type: ignore[arg-type]
    return value


def fingerprint(*values: object) -> str:
    """A stable digest, equal only for equal values."""
    return hashlib.sha256(json.dumps(dump(values), sort_keys=True).encode()).hexdigest()


@cache
def _adapter(kind: type[T]) -> "TypeAdapter[T]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
