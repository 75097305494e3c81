"""Gives the cells of a CSV file the types of the other side, or says why a cell cannot have one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sentry_dagster.backends.local.copies import Conversion, Converted, converted
from sentry_dagster.backends.local.digits import TOO_LONG, exact_type
from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.diff.duckdb.spelling import literal
from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.diff.types import STRING, is_nested, is_numeric, is_time
from sentry_dagster.errors import ConfigError, abridged
from sentry_dagster.features.table_diff.conversions import as_json
from sentry_dagster.features.table_diff.csv_side.file import Cells
from sentry_dagster.features.table_diff.csv_side.spellings import (
    BOOLEAN,
    BYTES,
    NUMBER,
    TIME,
    Family,
)
from sentry_dagster.features.table_diff.csv_side.style import CsvStyle
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.schema import FLOATS, Column, DataType, TableSchema
from sentry_dagster.schema.renames import pair_columns

_DATABASE_NULLS = ("NULL", "null", r"\N")
_NULLS = ("", *_DATABASE_NULLS, "Null", "None", "NA", "N/A", "n/a", "#N/A", "NaT", "-")
"""The texts that mean NULL where a number, a time or a boolean is expected."""
_CODE = r"\+.*|-?0\d+([.,]\d*)?"
_DOUBLE = DataType("double")
_GUESSES = (DataType("bigint"), DataType("date"), DataType("boolean"))
"""The types that are tried when both sides are files. Each is widened if the values need it."""


@dataclass(frozen=True)
class _Survey:
    """How one column reads. A line's number is that of the first such cell, or None."""

    family: Family
    misfits: Mapping[str, int | None]
    """For each convention, a line whose cell it cannot read."""
    ambiguous: int | None
    """A line whose cell has different values under the two conventions."""

    @property
    def fitting(self) -> list[str]:
        return [convention for convention, line in self.misfits.items() if line is None]


class CsvValues:
    """The cells of one file, with the queries that find out how they are written."""

    def __init__(self, session: Session, cells: Cells, style: CsvStyle, options: DiffOptions):
        self._session, self._cells, self._style = session, cells, style
        self._rows = f"({cells.copy.select(session)})"
        self._surveys: dict[tuple[int, Family], _Survey] = {}
        self.columns = tuple(Column(name, STRING) for name in cells.names)
        self._side = SidePlan(TableSchema(self.columns), options)

    def guess(self, place: int) -> DataType:
        """Return the type that a column's cells suggest.

        It is text if a type would make different cells equal: beside a code like `007` or `+4930`,
        or a word like `NA` that only may mean NULL.
        """
        cell = _trimmed(place)
        words = _listed([word for word in _NULLS if word and word != self._style.null])
        textual = f"{cell} IN ({words}) OR regexp_full_match({self._cell(place)}, {literal(_CODE)})"
        if self._session.count(f"{self._rows} WHERE {textual}"):
            return STRING
        fitting = (kind for kind in _GUESSES if self._survey(place, _family(kind)).fitting)
        return next(fitting, STRING)

    def typed(self, wanted: Mapping[int, DataType]) -> Source:
        """Read the columns at some places as those types, or as wider ones. The rest stay text."""
        PROGRESS.debug(f"Reading the values of {self._cells.copy.snapshot.label}")
        surveys = {
            place: self._survey(place, family)
            for place, kind in wanted.items()
            if (family := _family(kind)) and self.columns[place] in self._side.columns
        }
        nulls = ["", *filter(None, [self._style.null]), *self._null_words(list(surveys))]
        columns = []
        for place, column in enumerate(self.columns):
            sql = f"CASE WHEN column_{place} NOT IN ({_listed(nulls)}) THEN column_{place} END"
            if survey := surveys.get(place):
                convention = self._convention(place, survey, list(surveys.values()))
                sql = survey.family.read(self._cell(place), convention)
                sql, kind = self._holding(sql, wanted[place])
                column = replace(column, type=kind)
            columns.append((column, sql))
        return Converted(self._cells.copy, columns)

    def _cell(self, place: int) -> str:
        """A cell that is not meant as text: trimmed, and NULL if it is a word for that."""
        cell = _trimmed(place)
        nulls = _listed([*_NULLS, *filter(None, [self._style.null])])
        return f"(CASE WHEN {cell} NOT IN ({nulls}) THEN {cell} END)"

    def _null_words(self, places: list[int]) -> list[str]:
        """Return a database's words for NULL that the file uses where they cannot be text."""
        cells = ", ".join([*(f"column_{place}" for place in places), "''"])
        used = ", ".join(f"bool_or({literal(word)} IN ({cells}))" for word in _DATABASE_NULLS)
        found = self._session.row(f"SELECT {used} FROM {self._rows}")
        return [word for word, is_used in zip(_DATABASE_NULLS, found, strict=True) if is_used]

    def _survey(self, place: int, family: Family | None) -> _Survey:
        assert family
        if (place, family) not in self._surveys:
            chosen = getattr(self._style, family.setting, None)
            conventions = [chosen] if chosen else family.conventions
            line = f"min(column_{len(self.columns)}) AS line"
            cells = f"SELECT {self._cell(place)} AS cell, {line} FROM {self._rows} GROUP BY 1"
            values = [f"{family.read('cell', c)} AS value_{i}" for i, c in enumerate(conventions)]
            tests = [f"value_{i} IS NULL" for i in range(len(conventions))]
            tests.append(f"value_0 <> value_{len(conventions) - 1}")
            *misfits, ambiguous = self._session.row(
                f"SELECT {', '.join(f'min(line) FILTER ({test})' for test in tests)}"
                f" FROM (SELECT line, {', '.join(values)} FROM ({cells}) WHERE cell IS NOT NULL)"
            )
            found = dict(zip(conventions, misfits, strict=True))
            self._surveys[place, family] = _Survey(family, found, ambiguous)
        return self._surveys[place, family]

    def _convention(self, place: int, survey: _Survey, others: list[_Survey]) -> str:
        """Choose by the column's own cells, and if they leave it open by the file's other ones."""
        family = survey.family
        if not survey.fitting:
            line = max(filter(None, survey.misfits.values()))
            mixed = len(set(survey.misfits.values())) > 1
            like = " written like those above it" if mixed else ""
            raise ConfigError(
                f"{self._locate(place, line)} is not {family.noun}{like}. Correct it, say that it "
                "means NULL with --csv null=TEXT, or leave the column out with --ignore."
            )
        if len(survey.fitting) == 1 or survey.ambiguous is None:
            return survey.fitting[0]
        proven = {s.fitting[0] for s in others if s.family is family and len(s.fitting) == 1}
        if len(proven) == 1:
            return proven.pop()
        # Where commas separate the cells, a point is a decimal point.
        plain = family is NUMBER and self._cells.separator == "," and not proven
        if plain and not self._session.count(f"{self._rows} WHERE column_{place} LIKE '%,%'"):
            return "."
        choices = " or ".join(f"--csv {family.setting}={c}" for c in family.conventions)
        raise ConfigError(
            f"{self._locate(place, survey.ambiguous)} can be read in two ways, and nothing else in "
            f"the file says which is meant. Give {choices}"
        )

    def _holding(self, sql: str, kind: DataType) -> Conversion:
        """Read as the wanted type, or as a wider one if it would round a value or drop a time."""
        values = f"SELECT {sql} FROM {self._rows}"

        def loses(test: str) -> bool:
            return bool(self._session.count(f"({values}) found(value) WHERE {test}"))

        if kind.name in FLOATS and loses(f"NOT {_spells('value', kind)}"):
            # The other cells keep the value that they have in the wanted type.
            nearest = f"CAST({sql} AS {kind.name})::DOUBLE::VARCHAR"
            sql = f"CASE WHEN {_spells(sql, kind)} THEN {nearest} ELSE {sql} END"
            if kind.name == "float":
                return self._holding(sql, _DOUBLE)
            exact = exact_type(self._session, f"SELECT {sql} FROM {self._rows}")
            return sql, TOO_LONG if exact == _DOUBLE else exact
        if is_numeric(kind) and kind.name not in FLOATS:
            return sql, exact_type(self._session, values, kind)
        if kind.name == "date" and loses("value <> value::DATE"):
            return sql, DataType("timestamp_ntz")
        return sql, kind

    def _locate(self, place: int, line: int) -> str:
        """Name a cell for a message, with its value unless that must be hidden."""
        column, what = self.columns[place], "the value"
        if self._side.options.max_samples and not self._side.is_masked(column):
            this = f"column_{len(self.columns)} = {line}"
            (value,) = self._session.row(f"SELECT column_{place} FROM {self._rows} WHERE {this}")
            what = repr(abridged(value))
        return f"{self._cells.copy.snapshot.label}, line {line}: {what} in '{column.name}'"


def like_table(file: CsvValues, table: Source, renames: Mapping[str, str]) -> tuple[Source, Source]:
    """Type a file like a table, and return both. `renames` maps the file's names to the table's.

    A file cannot tell an empty text from NULL, so in the table they become equal too. Nested values
    are compared as JSON.
    """
    columns = table.schema.columns
    pairs = [
        (file.columns.index(own), columns.index(other))
        for own, other in pair_columns(file.columns, columns, renames)
    ]
    typed = file.typed({own: columns[other].type for own, other in pairs})
    in_file: dict[int, Conversion] = {}
    in_table: dict[int, Conversion] = {}
    for own, other in pairs:
        value = f"column_{other}", columns[other].type
        if is_nested(value[1]) or value[1].name == "variant":
            if both := as_json((f"column_{own}", STRING), value):
                in_file[own], in_table[other] = both
        elif value[1] == STRING:
            in_table[other] = f"nullif(column_{other}, '')", STRING
    return converted(typed, in_file), converted(table, in_table)


def like_each_other(
    old: CsvValues, new: CsvValues, renames: Mapping[str, str]
) -> tuple[Source, Source]:
    """Type two files. A column stays text unless its cells suggest the same type in both."""
    in_old, in_new = {}, {}
    for was, now in pair_columns(old.columns, new.columns, renames):
        before, after = old.columns.index(was), new.columns.index(now)
        if (kind := old.guess(before)) == new.guess(after):
            in_old[before] = in_new[after] = kind
    return old.typed(in_old), new.typed(in_new)


def _family(kind: DataType) -> Family | None:
    if is_numeric(kind):
        return NUMBER
    return TIME if is_time(kind) else {"boolean": BOOLEAN, "binary": BYTES}.get(kind.name)


def _trimmed(place: int) -> str:
    return f"trim(column_{place}, ' \t\r\n\u00a0')"


def _spells(text: str, kind: DataType) -> str:
    """Test whether a number is how a float or a double prints, at its shortest or to more digits.

    The text is beside the nearest such value, so only their significant digits need to match.
    """

    def digits(number: str) -> str:
        return rf"trim(regexp_replace({number}, 'e.*|\D', '', 'g'), '0')"

    nearest, own = f"TRY_CAST({text} AS {kind.name})", digits(text)
    printed = f"printf('%.*e', greatest(length({own}) - 1, 0)::INT, {nearest}::DOUBLE)"
    shortest = digits(f"{nearest}::VARCHAR")
    return f"(CASE WHEN {own} = {shortest} THEN true ELSE {own} = {digits(printed)} END)"


def _listed(texts: list[str]) -> str:
    return ", ".join(map(literal, texts))
