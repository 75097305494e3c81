"""What `init` wrote and proposed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProposedTable:
    table: str
    keys: tuple[str, ...]
    why: str


@dataclass(frozen=True)
class Starter:
    written: tuple[str, ...]
    kept: tuple[str, ...]
    tables: tuple[ProposedTable, ...] = ()
