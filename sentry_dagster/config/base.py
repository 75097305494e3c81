"""What every section of the configuration shares: strict keys, and errors that give the line."""

import os
import re
from collections.abc import Callable, Container
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from sentry_dagster.config.yaml_file import Node
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.names import TableName

T = TypeVar("T")
S = TypeVar("S", bound="Settings")

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_DAYS = 36500
_LONGEST_NAME, _LONGEST_PATH = 255, 2048
_MOST_BYTES = 10**18
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}


def problem(message: str, *below: str | int) -> PydanticCustomError:
    """Build the error for a validator to raise.

    `below` is the path from the validated value to the faulty part, used to find its line.
    """
    return PydanticCustomError("sentry", "{message}", {"message": message, "below": below})


class Settings(BaseModel):
    """A section of the configuration.

    A key left empty is as good as left out, but for those in `never_empty`, where that could let
    through what its author meant to stop.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )
    noun: ClassVar[str] = "key"
    aliases: ClassVar[dict[str, str]] = {}
    never_empty: ClassVar[Container[str]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        # A field has an alias where its key is a word that Python reserves, such as `assert`.
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key, value in data.items():
            if key not in known and key not in cls.aliases:
                raise problem(f"unknown {cls.noun} '{key}'. {suggest(key, known)}", key)
            if cls.aliases.get(key) in data:
                raise problem(f"'{key}' and '{cls.aliases[key]}' mean the same. Keep one.", key)
            if value in (None, "") and key in cls.never_empty:
                raise problem(f"the {cls.noun} '{key}' has no value. Give one, or remove it.", key)
        return {cls.aliases.get(k, k): value for k, value in data.items() if value is not None}


def validate(kind: type[S], document: Node, source: object, folder: Path) -> S:
    """The settings in a parsed file, with its paths taken from `folder`."""
    try:
        return kind.model_validate(document.value or {}, context={"folder": folder})
    except ValidationError as error:
        lines = dict.fromkeys(_explain(e, document, source) for e in error.errors())
        raise ConfigError("\n".join(list(lines)[:20])) from None


def _explain(error: ErrorDetails, document: Node, source: object) -> str:
    context = error.get("ctx", {})
    path = [*error["loc"], *context.get("below", ())]
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("enum", "literal_error", "union_tag_invalid"):
        given = str(context.get("tag", error["input"]))
        valid = re.findall(r"'([^']*)'", context.get("expected") or context["expected_tags"])
        message = f"unknown value '{given}'. {suggest(given, valid)}"
        path += ["type"] if "tag" in context else []
    elif error["type"] in ("model_type", "dict_type", "union_tag_not_found"):
        message = "should be a mapping of `key: value` lines."
    elif error["type"] == "missing":
        message = "is required. Add it."
    for value, written in document.at(path).variables():  # Their values may be secret.
        message = message.replace(repr(value), repr(written)).replace(f"'{value}'", f"'{written}'")
    where = ".".join(str(part) for part in error["loc"])
    return f"{source}:{document.line_of(path)}: {where + ': ' if where else ''}{message}"


def checked(convert: Callable[[str], T]) -> Callable[[str], T]:
    """Make a parser that raises `ConfigError` into a validator, so its error gets a line."""

    def run(value: str) -> T:
        try:
            return convert(value)
        except ConfigError as error:
            # The message must be whole, so that a secret in it can be found and replaced.
            raise problem(error.args[0]) from None

    return run


def parse_duration(text: str) -> timedelta:
    """`90s`, `15m`, `1h30m`, `7d`, or a number of seconds."""
    compact = text.strip().lower().replace(" ", "")
    if not re.fullmatch(r"\d{1,9}(\.\d+)?|(\d{1,6}(\.\d+)?[smhd])+", compact):
        raise ConfigError(f"'{text}' is not a duration. Write it like 90s, 15m, 2h or 7d.")
    parts = re.findall(r"([\d.]+)([smhd]?)", compact)
    seconds = sum(float(n) * _SECONDS[unit or "s"] for n, unit in parts)
    if seconds > _MOST_DAYS * _SECONDS["d"]:
        raise ConfigError(f"'{text}' is too long. The limit is {_MOST_DAYS}d.")
    return timedelta(seconds=seconds)


def parse_size(text: str) -> int:
    """`500MB`, `2 TB`, or a number of bytes."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*([kmgt]?b|)", text.strip().lower())
    if not match:
        raise ConfigError(f"'{text}' is not a size. Write it like 500MB or 2TB.")
    if (size := int(float(match[1]) * _BYTES[match[2]])) > _MOST_BYTES:
        raise ConfigError(f"'{text}' is too large. The limit is {_MOST_BYTES // 10**12:,}TB.")
    return size


def _duration(value: object) -> object:
    return value if isinstance(value, timedelta) else checked(parse_duration)(str(value))


def as_list(value: object) -> object:
    """Wrap a single item in a list, so that users may leave out the brackets."""
    return value if isinstance(value, list | tuple) else [value]


def possible_path(text: str) -> str:
    """Reject a path, or a glob of paths, that no file system allows."""
    if "\0" in text:
        raise problem("a path cannot have a NUL character. Remove it.")
    if len(os.fsencode(text)) > _LONGEST_PATH or any(map(is_too_long, re.split(r"[/\\]", text))):
        raise problem(
            f"is too long for a path, which has at most {_LONGEST_PATH:,} bytes, and "
            f"{_LONGEST_NAME} in each name. Shorten it."
        )
    return text


def is_too_long(name: str) -> bool:
    """Whether no file or folder can have this name."""
    return len(os.fsencode(name)) > _LONGEST_NAME


def _table_name(text: str) -> TableName:
    name = TableName(text)
    if max(map(len, name.parts)) > _LONGEST_NAME:
        raise ConfigError(f"a part of a name has at most {_LONGEST_NAME} characters. Shorten it.")
    return name


def from_folder(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path against the folder of the file that is being validated."""
    possible_path(str(path))
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / os.path.expanduser(path)  # noqa: PTH111 (`~nobody` stays a name)


def _password_is_whole(url: SecretStr) -> SecretStr:
    """Reject a URL whose password has an unescaped @.

    The rest of the password would be read as the host name, and shown in error messages.
    """
    if re.match(r"[^:]*://[^:/]*:[^@]*@([^=]*|[^?]*)@", url.get_secret_value()):
        raise problem("has an @ in its password. Write that as %40.")
    return url


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})

Names = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Duration = Annotated[timedelta, BeforeValidator(_duration), _TEXT_OR_NUMBER]
Size = Annotated[int, BeforeValidator(lambda v: checked(parse_size)(str(v))), _TEXT_OR_NUMBER]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_password_is_whole)]
Name = Annotated[str, AfterValidator(checked(_table_name))]
PathText = Annotated[str, AfterValidator(possible_path)]
"""A path or a glob that is kept as it was written."""
PathTexts = Annotated[
    tuple[PathText, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])
]
LocalPath = Annotated[Path, AfterValidator(from_folder)]
"""A path, relative to the file that names it."""
