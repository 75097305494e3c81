"""Parses a contract with the standard's own models, keeping the line of each part."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from sentry_dagster.config.yaml_file import Node, parse_yaml, read_text
from sentry_dagster.errors import ConfigError, missing_extra, suggest
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from open_data_contract_standard.model import (
        OpenDataContractStandard,
        SchemaObject,
        SchemaProperty,
    )

Location = tuple[str | int, ...]
"""The keys and indexes that lead to a part of the file."""

_LOCK_ENDINGS = ("lock.json", "snapshot.json")
_MOST_ERRORS = 20


@dataclass(frozen=True, eq=False)
class ContractFile:
    path: Path
    model: "OpenDataContractStandard"
    document: Node

    @property
    def objects(self) -> "list[SchemaObject]":
        return self.model.schema_ or []

    def origin(self, at: Location) -> str:
        """Name a part's place, like `orders.odcs.yaml:12`."""
        return f"{self.path.name}:{self.document.line_of(at)}"

    def index_of(self, table: TableName, chosen: str = "") -> int:
        """Find the object that describes a table: the `chosen` one, the one of its name, or the
        only one.
        """
        if chosen:
            found = [i for i, o in enumerate(self.objects) if chosen.lower() in aliases(o)]
        else:
            found = self.named_like(table) or [0][: len(self.objects) == 1]
        if len(found) == 1:
            return found[0]
        names = [physical_name(each) for each in self.objects]
        if not names:
            raise ConfigError(f"{self.path} describes no table. Add one under `schema:`.")
        raise ConfigError(
            f"{self.path} has {'more than one' if found else 'no'} object for {chosen or table}. "
            f"{suggest(chosen or table.parts[-1], names)} "
            f"Name the object like `contract: {self.path.name}#{names[0]}`."
        )

    def named_like(self, table: TableName) -> list[int]:
        """Return the objects whose `physicalName`, or failing that `name`, ends the table's."""
        endings = {".".join(table.parts[start:]) for start in range(len(table.parts))}
        objects = list(enumerate(self.objects))
        return [i for i, o in objects if (o.physicalName or "").lower() in endings] or [
            i for i, o in objects if (o.name or "").lower() in endings
        ]


def physical_name(element: "SchemaObject | SchemaProperty") -> str:
    """The name of the table or column that an element describes."""
    return element.physicalName or element.name or ""


def aliases(element: "SchemaObject | SchemaProperty") -> set[str]:
    """Every name by which the contract may refer to an element, in lower case."""
    return {name.lower() for name in (element.id, element.name, element.physicalName) if name}


def split_reference(reference: str, folder: Path) -> tuple[Path, str]:
    """Split `FILE#OBJECT`, unless a file has that whole name."""
    file, _, chosen = reference.rpartition("#")
    whole = folder / Path(reference).expanduser()
    return (
        (folder / Path(file).expanduser(), chosen) if file and not whole.exists() else (whole, "")
    )


def read_contract(path: Path) -> ContractFile | None:
    """Read a file in the standard's format, or return None if it is missing or is a lock file.

    The result is cached until the file changes.
    """
    if path.name.endswith(_LOCK_ENDINGS) or not path.is_file():
        return None
    state = path.stat()
    found = _read(path, state.st_mtime_ns, state.st_size)
    if isinstance(found, str):
        raise ConfigError(found)
    return found


@lru_cache(1024)
def _read(path: Path, *_state: int) -> ContractFile | str | None:
    """Return an error as its message, so that it is cached too."""
    try:
        if path.suffix.lower() not in (".yaml", ".yml") and not _mentions_its_kind(path):
            return None
        text = read_text(path)
        return (
            None
            if text.lstrip().startswith("{") and "DataContract" not in text
            else _parse(text, path)
        )
    except ConfigError as error:
        return str(error)


def _mentions_its_kind(path: Path) -> bool:
    try:
        return bool(re.search(r"""\bkind["']?\s*:\s*["']?DataContract\b""", read_text(path)))
    except ConfigError:
        return False  # It is taken for a lock file, whose reader reports the error.


def _parse(text: str, path: Path) -> ContractFile:
    document = parse_yaml(text, path)
    fields = document.value if isinstance(document.value, dict) else {}
    if fields.get("kind") != "DataContract":
        raise ConfigError(
            f"{path}:{document.line_of(['kind'])}: this is neither a lock file nor an Open Data "
            "Contract Standard file, which has `kind: DataContract`. Check the path, or write a "
            "lock file with `sentry-dagster contract init`."
        )
    if not re.match(r"v?3\b", str(fields.get("apiVersion"))):
        raise ConfigError(
            f"{path}:{document.line_of(['apiVersion'])}: only version 3 of the Open Data Contract "
            "Standard is read. Write the contract with `apiVersion: v3.1.0`."
        )
    try:
        from open_data_contract_standard.model import OpenDataContractStandard, SchemaObject
    except ImportError:
        raise missing_extra("odcs", f"Reading {path}") from None
    try:
        # Unknown keys are kept, so that a misspelt rule can be reported.
        model = OpenDataContractStandard.model_validate(fields, extra="allow")
    except ValidationError as error:
        lines = {document.line_of(e["loc"]): e for e in reversed(error.errors())}
        messages = [
            f"{path}:{line}: {_where(document, e['loc'])}: {_plainly(e['type'], e['msg'])}"
            for line, e in sorted(lines.items())
        ]
        raise ConfigError("\n".join(messages[:_MOST_ERRORS])) from None
    if model.slaProperties and not model.schema_:
        model.schema_ = [SchemaObject()]  # Service levels alone apply to any table.
    return ContractFile(path, model, document)


def _where(document: Node, location: Location) -> str:
    """Spell a location without the names of the alternatives of a union, which pydantic adds."""
    parts = []
    for part in location:
        if part in document.children:
            parts.append(str(part))
            document = document.children[part]
    return ".".join(parts)


def _plainly(kind: str, message: str) -> str:
    if kind in ("model_type", "dict_type"):
        return "should be a mapping of `key: value` lines."
    return f"{message.removeprefix('Input ')}."


def unknown_keys(part: BaseModel) -> Iterator[tuple[str, str]]:
    """Yield each key of a part that the standard does not have, with a suggestion."""
    known = [field.alias or name for name, field in type(part).model_fields.items()]
    for key in part.model_extra or ():
        yield key, f"the standard has no such key. {suggest(key, known).partition(' Choose')[0]}"
