"""Evaluates Python expressions as far as is possible without running them."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap

from sentry_dagster.code_analysis.handover import ExternalCall
from sentry_dagster.code_analysis.lakeflow import (
    decorator_of,
    define_dataset,
    is_lakeflow,
    lakeflow_call,
)
from sentry_dagster.code_analysis.predicates import combined
from sentry_dagster.code_analysis.session import Frame, Session, hole, joined
from sentry_dagster.code_analysis.spark import attribute, is_effectful_method, spark_call
from sentry_dagster.code_analysis.values import (
    OTHER_KEYS,
    Call,
    Column,
    Function,
    RowTest,
    Scope,
    Unknown,
    Value,
    Writer,
    Written,
    either,
    interpolated,
    owner_and_name,
    plain_call,
    text_of,
    update,
    written,
)

MAX_STEPS = 500_000
MAX_ITEMS = 1_000


class TooLongError(Exception):
    """Raised when analysing a file takes more than `MAX_STEPS`, far more than real code needs."""


class Expressions(ABC):
    def __init__(self, session: Session) -> None:
        self.session = session
        self.scope: Scope = ChainMap()
        self.lines: tuple[int, ...] = ()
        self.external_names: set[str] = set()
        self.external_calls: dict[ExternalCall, None] = {}
        self.passed_on: set[Function] = set()
        """The functions that are used as values, and so may be called under another name."""
        self.first_defaults = session.catalog, session.schema
        self._steps = 0

    @abstractmethod
    def follow(self, function: Function, call: Call | None) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    def line(self, node: ast.expr | ast.stmt) -> int:
        return self.lines[node.lineno - 1]

    def items(self, node: ast.expr) -> list[Value]:
        """Return the items that a loop iterates over, or one `Unknown` if they are not known.

        An empty list counts as unknown, because code that was not analysed may have filled it.
        """
        value = self.value(node)
        return list(value) if isinstance(value, list | dict) and value else [Unknown()]

    def value(self, node: ast.expr) -> Value:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise TooLongError
        match node:
            case ast.Constant(str() as text):
                return self._text(text, node)
            case ast.Constant(constant):
                return constant
            case ast.JoinedStr(parts):
                values = [self.value(part) for part in parts]
                return self._text("".join(map(text_of, values)), node)
            case ast.FormattedValue(inner) | ast.Await(inner):
                return self.value(inner)
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute(inner, name):
                owner = self.value(inner)
                self.external_names.add(name)
                if isinstance(owner, dict):
                    return owner.get(name, Unknown(name))
                return attribute(owner, name, self.session)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._spread(items)
            case ast.Dict(keys, items):
                return self._dict(keys, items)
            case ast.Subscript(inner, key):
                return _item(self.value(inner), self.value(key))
            case ast.BinOp(left, operator, right):
                return self._combine(self.value(left), operator, self.value(right), node)
            case ast.Compare(left, [sign], [right]):
                return _compared(self.value(left), sign, self.value(right))
            case ast.UnaryOp(ast.Invert() | ast.USub() as unary, inner):
                return _unary(unary, self.value(inner))
            case ast.IfExp(test, body, orelse):
                self.value(test)
                return either("value", self.value(body), self.value(orelse))
            case ast.Lambda():
                function = Function(node, self.scope, self.lines)
                self.follow(function, None)
                return function
            case ast.NamedExpr(target, inner):
                self.assign(target, result := self.value(inner))
                return result
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return self._comprehension(item, loops)
            case ast.SetComp(item, loops) | ast.DictComp(_, item, loops):
                self._comprehension(item, loops)
                return Unknown()
            case ast.Call():
                return self._call(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.value(child)
        return Unknown()

    def _name(self, name: str) -> Value:
        value = self.scope.get(name, Unknown(name))
        if isinstance(value, Unknown):
            self.external_names.add(value.path.rpartition(".")[2])
        elif isinstance(value, Function):
            self.passed_on.add(value)
        return value

    def _text(self, text: str, node: ast.expr) -> Value:
        return written(text, self.lines[node.lineno - 1 : node.end_lineno])

    def _spread(self, nodes: list[ast.expr]) -> list[Value]:
        found: list[Value] = []
        for node in nodes:
            found += self.items(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
        return _bounded(found)

    def _dict(self, keys: list[ast.expr | None], items: list[ast.expr]) -> Value:
        found: dict[str, Value] = {}
        for key, item in zip(keys, map(self.value, items), strict=True):
            update(found, {text_of(self.value(key)): item} if key else item)
        return found

    def _comprehension(self, item: ast.expr, loops: list[ast.comprehension]) -> list[Value]:
        (loop, *inner), outer, found = loops, self.scope, list[Value]()
        self.scope = outer.new_child()
        try:
            for value in self.items(loop.iter):
                self.assign(loop.target, value)
                self._spread(loop.ifs)
                found += self._comprehension(item, inner) if inner else [self.value(item)]
        finally:
            self.scope = outer
        return [*found, Unknown()] if loop.ifs else found

    def _combine(self, left: Value, operator: ast.operator, right: Value, node: ast.expr) -> Value:
        match left, operator, right:
            case list(), ast.Add(), list():
                return _bounded(left + right)
            case (str(), ast.Add(), _) | (_, ast.Add(), str()):
                sides = (side.lines if isinstance(side, Written) else () for side in (left, right))
                lines = tuple(dict.fromkeys(line for side in sides for line in side))
                return written(text_of(left) + text_of(right), lines or (self.line(node),))
            case str(), ast.Mod(), _:
                return self._text(interpolated(left, right), node)
        return combined(left, operator, right) or Unknown()

    def _call(self, node: ast.Call) -> Value:
        callee: Value
        if isinstance(node.func, ast.Attribute):
            owner, name = self.value(node.func.value), node.func.attr
            callee = owner.get(name) if isinstance(owner, dict) else None
        else:
            if isinstance(node.func, ast.Name):
                callee = self.scope.get(node.func.id, Unknown(node.func.id))
            else:
                callee = self.value(node.func)
            owner, name = owner_and_name(callee)
        line = self.lines[(node.func.end_lineno or node.lineno) - 1]
        call = Call(owner, name, line, self._spread(node.args), self._keywords(node.keywords))
        if not isinstance(callee, Function):
            self._note_external(call, node)
        return self._apply(callee, call)

    def is_module(self, value: Value) -> bool:
        return isinstance(value, Unknown) and value.path in self.session.imports

    def _note_external(self, call: Call, node: ast.Call) -> None:
        """Record a call that may be of another file's function, with its arguments if possible."""
        module = call.owner.path if isinstance(call.owner, Unknown) else None
        direct = module == "" or self.is_module(call.owner)
        if direct:
            now = self.session.catalog, self.session.schema
            defaults = None if now == self.first_defaults else now
            self.external_calls[ExternalCall.of(module or "", call, defaults)] = None
        spread = any(isinstance(argument, ast.Starred) for argument in node.args)
        if not direct or spread or OTHER_KEYS in call.keywords:
            self.external_names.add(call.name)

    def _keywords(self, keywords: list[ast.keyword]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for keyword in keywords:
            value = self.value(keyword.value)
            spread = keyword.arg is None and isinstance(value, dict)
            found |= value if spread and isinstance(value, dict) else {keyword.arg or "**": value}
        return {name: value for name, value in found.items() if value is not None}

    def _apply(self, callee: Value, call: Call) -> Value:
        owner, first = call.owner, call.argument(0)
        self._steps += len(first) // 20 if isinstance(first, str) else 0
        if isinstance(callee, Function):
            result = self.follow(callee, call)
            return joined(call.frames) if isinstance(result, Unknown) and call.frames else result
        if isinstance(first, Function):
            if isinstance(owner, Writer) and call.name == "foreachBatch":
                self.follow(first, Call(None, "", call.line, [owner.frame]))
                return owner
            if isinstance(owner, Frame) and call.name == "transform":
                return self._apply(
                    first, Call(None, "", call.line, [owner, *call.args[1:]], call.keywords)
                )
        if decorator := decorator_of(callee, call):
            name, rows = hole("name"), None
            if isinstance(first, Function):
                name = getattr(first.node, "name", name)
                rows = self.follow(first, Call(None, "", call.line))
            define_dataset(name, [decorator], rows, self.session)
            return first
        if is_lakeflow(call):
            return lakeflow_call(call, self.session)
        if _changes_in_place(call):
            return None
        self._follow_callbacks(call)
        result = plain_call(call)
        return spark_call(call, self.session) if result is None else result

    def _follow_callbacks(self, call: Call) -> None:
        """Analyse functions that are passed as arguments, since whatever receives them may call
        them.

        For `submit` and `map` the callback's arguments are known. Otherwise it is analysed with
        unknown arguments.
        """
        first, rest = call.argument(0), call.args[1:]
        callable_first = isinstance(first, Function) or is_effectful_method(first)
        if callable_first and call.name == "submit":
            self._apply(first, Call(*owner_and_name(first), call.line, rest, call.keywords))
        elif callable_first and call.name == "map" and len(rest) == 1:
            for item in rest[0] if isinstance(rest[0], list) and rest[0] else [Unknown()]:
                self._apply(first, Call(*owner_and_name(first), call.line, [item]))
        else:
            for value in (*call.args, *call.keywords.values()):
                if isinstance(value, Function):
                    self.follow(value, None)
                elif is_effectful_method(value):
                    self.session.opaque.append(call.line)


def _changes_in_place(call: Call) -> bool:
    """If the call mutates a list or dict, such as `append`, apply it and return True."""
    owner, first = call.owner, call.argument(0)
    if isinstance(owner, list) and call.name in ("append", "extend", "add"):
        added = first if call.name == "extend" and isinstance(first, list) else [first]
        owner[:] = _bounded(owner + added)
    elif isinstance(owner, list) and call.name == "insert":
        owner.insert(first if isinstance(first, int) else len(owner), call.argument(1))
    elif isinstance(owner, dict) and call.name == "update":
        for other in (*call.args, call.keywords):
            update(owner, other)
    else:
        return False
    return True


def _compared(left: Value, sign: ast.cmpop, right: Value) -> Value:
    """Evaluate a comparison. `> 1` is kept even for an unknown value, as it may find repeats."""
    repeats = isinstance(sign, ast.Gt) and right == 1
    return combined(left, sign, right) or (f"{hole('value')} > 1" if repeats else Unknown())


def _unary(operator: ast.unaryop, value: Value) -> Value:
    if isinstance(operator, ast.Invert):
        return RowTest(f"NOT ({value.sql})") if isinstance(value, RowTest) else Unknown()
    return -value if isinstance(value, int | float) else Unknown()


def _bounded(items: list[Value]) -> list[Value]:
    return items if len(items) <= MAX_ITEMS else [*items[:MAX_ITEMS], Unknown()]


def _item(owner: Value, key: Value) -> Value:
    if isinstance(owner, list) and isinstance(key, int) and 0 <= key < len(owner):
        return owner[key]
    if isinstance(owner, Frame):
        return Column(key) if isinstance(key, str) else Frame(owner.sources)
    unknown = Unknown(key if isinstance(key, str) and key.isidentifier() else "value")
    return owner.get(text_of(key), unknown) if isinstance(owner, dict) else unknown
