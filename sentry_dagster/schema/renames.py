"""Matches the columns of two schemas: by name, by a declared rename, or by guessing at a rename."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from sentry_dagster.model.schema import Column, Dialect, SchemaChange, Severity
from sentry_dagster.schema.grades import grade_type

RENAME_HINT = "If so, declare it under `renames`."

Confidence = Literal["high", "medium", "low"]
_CONFIDENCES: tuple[Confidence, ...] = ("high", "medium", "low")


def fold(name: str, dialect: Dialect) -> str:
    """Normalise a name's letter case for comparison. Only in PostgreSQL are `Id` and `id`
    different.
    """
    return name if dialect == "postgresql" else name.lower()


def pair_columns(
    base: Sequence[Column],
    candidate: Sequence[Column],
    renames: Mapping[str, str],
    dialect: Dialect = "delta",
) -> list[tuple[Column, Column]]:
    """Return `(old, new)` for each column that both schemas have, in the candidate's order.

    A declared rename applies only when the old name is in the base alone and the new name is in the
    candidate alone. It is therefore harmless to leave it in the configuration afterwards.
    """
    old = {fold(column.name, dialect): column for column in base}
    new = {fold(column.name, dialect): column for column in candidate}
    for before, after in renames.items():
        before, after = fold(before, dialect), fold(after, dialect)
        if before in old and before not in new and after in new and after not in old:
            old[after] = old.pop(before)
    return [(old[name], column) for name, column in new.items() if name in old]


def guess_renames(
    removed: Mapping[int, Column], added: Mapping[int, Column], prefix: str, dialect: Dialect
) -> Iterator[SchemaChange]:
    """Yield a `possible_rename` for each removed column that resembles an added one.

    `removed` and `added` are keyed by position. The likeliest pairs are taken first, and each
    column is used once.
    """
    guesses = sorted(
        (_CONFIDENCES.index(confidence), not _alike(old.name, new.name), abs(i - j), i, j)
        for i, old in removed.items()
        for j, new in added.items()
        if (confidence := _confidence(old, new, abs(i - j), dialect))
    )
    gone, come = dict(removed), dict(added)
    for rank, _, _, i, j in guesses:
        if i in gone and j in come:
            before, after = prefix + gone.pop(i).name, prefix + come.pop(j).name
            yield SchemaChange(
                "possible_rename",
                before,
                Severity.WARNING,
                before,
                after,
                f"{before} may have been renamed to {after} ({_CONFIDENCES[rank]} confidence). "
                + RENAME_HINT,
                _CONFIDENCES[rank],
            )


def _confidence(old: Column, new: Column, distance: int, dialect: Dialect) -> Confidence | None:
    if str(old.type) != str(new.type):
        return None if grade_type(old.type, new.type, dialect) is Severity.BREAKING else "low"
    if distance > 2:
        return "low"
    return "high" if _alike(old.name, new.name) else "medium"


def _alike(old: str, new: str) -> bool:
    old, new = old.lower(), new.lower()
    return old in new or new in old or old[:3] == new[:3] or old[-3:] == new[-3:]
