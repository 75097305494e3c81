"""A case, and short ways to write one."""

from dataclasses import dataclass, field

from sentry_dagster.model.diff import DiffOptions


@dataclass(frozen=True)
class Case:
    name: str
    base: str
    candidate: str
    rows: tuple
    also: dict = field(default_factory=dict)
    keys: tuple = ("id",)
    settings: dict = field(default_factory=dict)

    @property
    def options(self):
        return DiffOptions(keys=self.keys, **self.settings)

    def check(self, diff):
        rows = diff.rows
        assert (rows.added, rows.removed, rows.changed, rows.unchanged) == self.rows
        assert part_of(diff.to_dict(), self.also) == self.also


def part_of(found, expected):
    """What was found, cut down to the fields that are expected."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: part_of(found.get(key, "missing"), inner) for key, inner in expected.items()}
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return list(map(part_of, found, expected))
    return found


def values(columns, rows):
    return f"select * from (values {rows}) t({columns})"


def column(kind, *cells):
    """A table of `id`, counting from 1, and `v`, with each cell cast to that type."""
    return values("id, v", ", ".join(f"({i}, ({c})::{kind})" for i, c in enumerate(cells, 1)))


def edit(name, kind, *pairs, rows, becomes=None, also=None, **settings):
    """A case of one column, from the (before, after) of each row."""
    before, after = zip(*pairs, strict=True)
    sides = column(kind, *before), column(becomes or kind, *after)
    return Case(name, *sides, rows, also or {}, settings=settings)
