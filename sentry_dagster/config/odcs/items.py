"""Turns a test of an item in an array or a map into a test of the row that has it."""

from dataclasses import dataclass

from sentry_dagster.config.odcs.quality import (
    ColumnPath,
    Fields,
    UnsupportedError,
    column_sql,
    constant,
)
from sentry_dagster.model.spark_sql import literal, literals

NOT_ON_ITEMS = "in an array or a map, only a rule that every item must meet by itself is run."
_FOR_EACH_ITEM = {"column", "not_null", "in", "min", "max", "matches", "sql", "where", "then"}


@dataclass(frozen=True)
class Place:
    """Where a property is: `name` for people, and `path` in SQL.

    Inside arrays and maps, `path` starts with a variable for one item. `arrays` then has each
    variable with the SQL of its array, outermost first.
    """

    name: str = ""
    path: ColumnPath = ()
    arrays: tuple[tuple[str, str], ...] = ()

    def field(self, name: str) -> "Place":
        return Place(f"{self.name}.{name}" if self.name else name, (*self.path, name), self.arrays)

    def item(self, name: str, array: str = "{}") -> "Place":
        """The place of each item. `array` makes an array of this place's value."""
        variable = f"item_{len(self.arrays)}"
        inner = variable, array.format(column_sql(self.path))
        return Place(f"{self.name}.{name}", (variable,), (*self.arrays, inner))

    def of_row(self, test: Fields | None) -> Fields | None:
        """Return an assertion on the row, which fails if the test does for any item."""
        if test is None or not self.arrays:
            return test
        if not test.keys() <= _FOR_EACH_ITEM:
            raise UnsupportedError(NOT_ON_ITEMS)
        condition = " AND ".join(self._conditions(test))
        if "where" in test:
            condition = f"NOT ({test['where']}) OR {condition}"
        for variable, array in reversed(self.arrays):
            # The size of a NULL array is NULL or, in Spark's legacy mode, -1. Both pass.
            condition = f"size(filter({array}, `{variable}` -> NOT ({condition}))) < 1"
        return {"sql": condition, **({"then": test["then"]} if "then" in test else {})}

    def _conditions(self, test: Fields) -> list[str]:
        item = column_sql(self.path)
        found = [f"({test['sql']})"] if "sql" in test else []
        if test.get("not_null"):
            found.append(f"{item} IS NOT NULL")
        if "in" in test:
            allowed = test["in"] if isinstance(test["in"], list) else [test["in"]]
            found.append(f"{item} IN ({literals(str(v) for v in allowed if v is not None)})")
        signs = {"min": ">=", "max": "<="}
        found += [f"{item} {signs[key]} {constant(test[key])}" for key in signs if key in test]
        if "matches" in test:
            whole = literal(rf"\A(?:{test['matches']})\z")
            found.append(f"regexp_like(CAST({item} AS STRING), {whole})")
        return found
