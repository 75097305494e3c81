"""What an `assert`, or an `if` that raises, promises of a DataFrame."""

import ast
from collections.abc import Callable

from sentry_dagster.code_analysis.facts import Promise, PromiseKind
from sentry_dagster.code_analysis.values import Measure, Value, columns_of

_OPPOSITE = {"Eq": "NotEq", "Gt": "LtE", "Lt": "GtE", "In": "NotIn"}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
_MIRRORED = {"Gt": "Lt", "Lt": "Gt", "GtE": "LtE", "LtE": "GtE"}
_IS_ZERO = (("Eq", 0), ("LtE", 0), ("Lt", 1))


def note_check(
    test: ast.expr, holds: bool, evaluate: Callable[[ast.expr], Value], line: int, origin: str
) -> None:
    """Attach to its frame what follows from the test being true, or false if not `holds`."""

    def promise(kind: PromiseKind, measure: Measure, columns: tuple[str, ...] = ()) -> None:
        measure.frame.promises.append(Promise(kind, columns, line, origin))

    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        note_check(test.operand, not holds, evaluate, line, origin)
        return
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if holds else ast.Or):
        for part in test.values:
            note_check(part, holds, evaluate, line, origin)
        return
    left, operator, right = _comparison(test, holds, evaluate)
    if not isinstance(left, Measure):
        return
    if isinstance(right, Measure):
        both = {left.of, right.of} == {"distinct", "rows"} and left.frame is right.frame
        if both and operator == "Eq":
            promise("unique", left, left.columns or right.columns)
    elif left.of == "columns" and operator == "In":
        for column in columns_of(right):
            promise("has_column", left, (column,))
    elif (operator, right) in _IS_ZERO:
        if left.of == "repeats":
            promise("unique", left, left.columns)
        for column in left.columns if left.of == "nulls" else ():
            promise("not_null", left, (column,))
    elif left.of == "rows" and (_OPPOSITE.get(operator), right) in _IS_ZERO:
        promise("not_empty", left)


def _comparison(
    test: ast.expr, holds: bool, evaluate: Callable[[ast.expr], Value]
) -> tuple[Value, str, Value]:
    """The test as `measure operator value`, turned so that it is true."""
    right: Value
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        left, right = evaluate(test.left), evaluate(test.comparators[0])
        operator = type(test.ops[0]).__name__
        if not isinstance(left, Measure):
            left, operator, right = right, _MIRRORED.get(operator, operator), left
    else:
        left, right = evaluate(test), 0
        operator = "Eq" if isinstance(left, Measure) and left.negated else "NotEq"
    return left, operator if holds else _OPPOSITE.get(operator, ""), right
