"""Recognises data checks in Python: what an `assert`, or an `if` that raises, says of a
DataFrame.
"""

import ast
from collections.abc import Callable

from sentry_dagster.code_analysis.facts import Assertion, AssertionKind
from sentry_dagster.code_analysis.predicates import assertions_in
from sentry_dagster.code_analysis.values import Measure, Value, columns_of

_OPPOSITE = {"Eq": "NotEq", "Gt": "LtE", "Lt": "GtE", "In": "NotIn"}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
_MIRRORED = {"Gt": "Lt", "Lt": "Gt", "GtE": "LtE", "LtE": "GtE"}
_IS_ZERO = (("Eq", 0), ("LtE", 0), ("Lt", 1))


def note_check(
    test: ast.expr, is_true: bool, evaluate: Callable[[ast.expr], Value], line: int, origin: str
) -> None:
    """Record what a condition asserts about a DataFrame, such as that a column has no NULLs.

    `is_true` is the value that `test` must have for the program to continue: True for an `assert`,
    and False for an `if` that raises. A condition that is not recognised records nothing.
    """

    def assertion(kind: AssertionKind, measure: Measure, columns: tuple[str, ...] = ()) -> None:
        measure.frame.assertions.append(Assertion(kind, columns, line, origin))

    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        note_check(test.operand, not is_true, evaluate, line, origin)
        return
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if is_true else ast.Or):
        for part in test.values:
            note_check(part, is_true, evaluate, line, origin)
        return
    left, operator, right = _comparison(test, is_true, evaluate)
    if not isinstance(left, Measure):
        return
    if isinstance(right, Measure):
        both = {left.of, right.of} == {"distinct", "rows"} and left.frame is right.frame
        if both and operator == "Eq":
            assertion("unique", left, left.columns or right.columns)
    elif left.of == "columns" and operator == "In":
        for column in columns_of(right):
            assertion("has_column", left, (column,))
    elif (operator, right) in _IS_ZERO:
        if left.of == "repeats":
            assertion("unique", left, left.columns)
        if left.filtered:
            subject, condition = left.filtered
            subject.assertions.extend(assertions_in(condition, False, line, origin))
    elif left.of == "rows" and (least := _least(operator, right)):
        kind: AssertionKind = "not_empty" if least == 1 else "row_count"
        left.frame.assertions.append(Assertion(kind, (), line, origin, settings=(("min", least),)))


def _least(operator: str, number: Value) -> int:
    """Return the fewest rows for which `count OPERATOR number` is true, or 0 if that is unknown."""
    if not isinstance(number, int):
        return 0
    return max({"Gt": number + 1, "GtE": number, "NotEq": int(number == 0)}.get(operator, 0), 0)


def _comparison(
    test: ast.expr, is_true: bool, evaluate: Callable[[ast.expr], Value]
) -> tuple[Value, str, Value]:
    """Rewrite a condition as `(measure, operator, value)`, with the measure on the left.

    When `is_true` is False the operator is negated, so the result always describes what is true if
    the program continues.
    """
    right: Value
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        left, right = evaluate(test.left), evaluate(test.comparators[0])
        operator = type(test.ops[0]).__name__
        if not isinstance(left, Measure):
            left, operator, right = right, _MIRRORED.get(operator, operator), left
    else:
        left, right = evaluate(test), 0
        operator = "Eq" if isinstance(left, Measure) and left.negated else "NotEq"
    return left, operator if is_true else _OPPOSITE.get(operator, ""), right
