"""Interprets Python statement by statement, tracking what is known of each variable.

Nothing is run. Every branch of an `if` is analysed, a loop over a known list is analysed once for
each item, and a function of the same file is analysed with the arguments of each call.
So is a function that another file calls, once the whole file has been read.
"""

import ast
import re
import textwrap
import warnings
from collections import ChainMap
from collections.abc import Iterable

from sentry_dagster.code_analysis import lakeflow
from sentry_dagster.code_analysis.cells import Cell
from sentry_dagster.code_analysis.checks import note_check
from sentry_dagster.code_analysis.expressions import Expressions, TooLongError
from sentry_dagster.code_analysis.facts import Note
from sentry_dagster.code_analysis.handover import ExternalCall, Handover, detached
from sentry_dagster.code_analysis.session import Session
from sentry_dagster.code_analysis.spark import is_effectful_method, record_possible_write
from sentry_dagster.code_analysis.values import (
    Call,
    Function,
    Unknown,
    Value,
    either,
    owner_and_name,
    text_of,
)

MAX_CALL_DEPTH = 8

_LINE_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?(?:%[A-Za-z]|![^=]|pip install ).*$", re.M)
_TIMED = re.compile(r"%(?:time|timeit|prun|memit) +")
_SQL_MAGIC = re.compile(r"^([ \t]*(?:\w+ *= *)?)%sql +(.*)$", re.M)
_RUN = re.compile(r"\s*%run\s+(.+)")
_KNOWN_API_PATH = re.compile(
    r"\.(read|readStream|parse_args|getOrCreate|widgets|conf|notebook)\b|\.(sql|alias)$"
    r"|DeltaTable|^(dlt|dp|pyspark\.pipelines)(\.|$)"
)


class Python(Expressions):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._uncalled: dict[ast.AST, Function] = {}
        self.called: dict[str, list[Function]] = {}
        self.aliases: set[tuple[str, str]] = set()
        self.variables_set: set[tuple[str, str]] = set()
        self.attributes_set: set[tuple[str, str]] = set()
        self._deferred: set[ast.AST] = set()
        self._stack: list[tuple[ast.AST, list[Value]]] = []
        self._returned: list[Value] = []
        self._open_branches = 0

    def read(self, cell: Cell) -> None:
        self.lines = cell.lines
        try:
            self._block(self._parse(cell).body)
        except SyntaxError as error:
            line = cell.lines[min(error.lineno or 1, len(cell.lines)) - 1]
            self.session.unparsed.append(Note(line, "not valid Python"))
        except (RecursionError, MemoryError, TooLongError):
            self.session.unparsed.append(Note(cell.lines[0], "Python too involved to follow"))

    def functions(self) -> dict[str, Function]:
        return {name: value for name, value in self.scope.items() if isinstance(value, Function)}

    def finish(self, handover: Handover) -> None:
        """Analyse the functions that other files call, or may call.

        Those that no file is seen to call, or that one only mentions, get unknown arguments.
        """
        for name, text in handover.assigned:
            if isinstance(self.scope.get(name), str):
                self.scope[name] = either(name, self.scope[name], text)
        functions = self.functions()
        for external in handover.calls:
            if function := functions.get(external.name):
                self._follow_external(function, external)
        for name in sorted(handover.mentioned):
            named = [functions[name]] if name in functions else []
            self._uncalled |= {f.node: f for f in (*self.called.get(name, ()), *named)}
        while self._uncalled:
            self._follow_safely(self._uncalled.pop(next(reversed(self._uncalled))), None)

    def _follow_external(self, function: Function, external: ExternalCall) -> None:
        """Analyse another file's call, under the default catalog and schema of the caller."""
        session = self.session
        own = session.catalog, session.schema
        if external.defaults:
            session.use_one_of([external.defaults, *([own] if own != self.first_defaults else [])])
        self._follow_safely(function, detached(external.call))
        session.catalog, session.schema = own
        if function in self.passed_on:
            self._follow_safely(function, None)

    def _follow_safely(self, function: Function, call: Call | None) -> None:
        try:
            self.follow(function, call)
        except (RecursionError, TooLongError):
            line = function.lines[function.node.lineno - 1]
            self.session.unparsed.append(Note(line, "Python too involved to follow"))

    def _parse(self, cell: Cell) -> ast.Module:
        text = cell.text.replace("\0", " ").encode(errors="replace").decode()
        with warnings.catch_warnings(action="ignore"):
            try:
                return ast.parse(text)
            except SyntaxError:
                for line, row in cell.rows:
                    if run := _RUN.match(row):
                        self.session.run_magic(run[1], line)
                text = _SQL_MAGIC.sub(lambda m: f"{m[1]}spark.sql({m[2]!r})", _TIMED.sub("", text))
                return ast.parse(textwrap.dedent(_LINE_MAGIC.sub(r"\1pass", text)))

    def follow(self, function: Function, call: Call | None) -> Value:
        node = function.node
        given = [*call.args, *call.keywords.values()] if call else []
        texts: list[Value] = [value for value in given if isinstance(value, str)]
        if (node, texts) in self._stack:
            return Unknown()
        if len(self._stack) >= MAX_CALL_DEPTH or any(node is outer for outer, _ in self._stack):
            if node not in self._deferred:
                self._deferred.add(node)
                self._uncalled[node] = function
            return Unknown()
        if node in self._uncalled and node not in self._deferred:
            del self._uncalled[node]
            if call:
                self.called.setdefault(getattr(node, "name", ""), []).append(function)
        outer = self.scope, self.lines, self._returned
        self.scope, self.lines, self._returned = function.scope.new_child(), function.lines, []
        self._stack.append((node, texts))
        try:
            self.scope.update(self._arguments(node.args, call))
            if isinstance(node, ast.Lambda):
                return self.value(node.body)
            self._block(node.body)
            result, *others = self._returned or [Unknown()]
            for other in others:
                result = either(node.name, result, other)
            return result
        finally:
            self._stack.pop()
            self.scope, self.lines, self._returned = outer

    def _arguments(self, spec: ast.arguments, call: Call | None) -> dict[str, Value]:
        positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        keyword = [arg.arg for arg in spec.kwonlyargs]
        found: dict[str, Value] = {name: Unknown(name) for name in (*positional, *keyword)}
        if call and "**" not in call.keywords:
            defaults = [
                *zip(reversed(positional), reversed(spec.defaults), strict=False),
                *zip(keyword, spec.kw_defaults, strict=True),
            ]
            found |= {name: self.value(default) for name, default in defaults if default}
        if call:
            found |= dict(zip(positional, call.args, strict=False)) | call.keywords
        return found

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, operator, value):
                self.assign(
                    target, self.value(ast.copy_location(ast.BinOp(target, operator, value), node))
                )
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define(node)
            case ast.ClassDef(name=name, body=body):
                self.scope[name] = self._branch(body)
            case ast.Return(ast.expr() as value):
                self._returned.append(self.value(value))
            case ast.Assert(test):
                note_check(test, True, self.value, self.line(node), "assert")
            case ast.If(test, body, orelse):
                if isinstance(body[-1], ast.Raise):
                    note_check(test, False, self.value, self.line(node), "raise")
                else:
                    self.value(test)
                self._one_of(body, orelse)
            case ast.For(target, items, body, orelse) | ast.AsyncFor(target, items, body, orelse):
                for item in self.items(items):
                    if isinstance(item, Unknown):
                        self._forget_assigned(body)
                    self.assign(target, item)
                    self._block(body)
                self._block(orelse)
            case ast.With(entered, body) | ast.AsyncWith(entered, body):
                for each in entered:
                    self.value(each.context_expr)
                    if each.optional_vars:
                        self.assign(each.optional_vars, Unknown())
                self._block(body)
            case ast.While(_, body):
                self._forget_assigned(body)
                self._children(node)
            case ast.Global(names) | ast.Nonlocal(names):
                for outer in self.scope.maps[1:]:
                    outer.update(
                        {n: Unknown(n) for n in names if isinstance(outer.get(n), str | int)}
                    )
            case ast.Try(body, handlers, orelse, finalbody):
                self._one_of([*body, *orelse], *(handler.body for handler in handlers))
                self._block(finalbody)
            case ast.Match(subject, cases):
                self.value(subject)
                self._one_of([], *(case.body for case in cases))
            case _:
                self._children(node)

    def _forget_assigned(self, body: list[ast.stmt]) -> None:
        """Mark the text and number variables that a loop body assigns as unknown.

        A loop of unknown length is analysed only once, so the first iteration's values cannot be
        trusted.
        """
        for node in (node for statement in body for node in ast.walk(statement)):
            name = node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else ""
            if isinstance(self.scope.get(name), str | int):
                self.scope[name] = Unknown(name)

    def _children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                self._statement(child)
            elif isinstance(child, ast.expr):
                self.value(child)
            else:
                self._children(child)

    def _branch(self, body: list[ast.stmt]) -> dict[str, Value]:
        """Analyse statements in a temporary scope, and return the variables that they assigned."""
        outer, assigned = self.scope, dict[str, Value]()
        self.scope = ChainMap(assigned, *outer.maps)
        self._open_branches += 1
        try:
            self._block(body)
            return dict(assigned)
        finally:
            self.scope = outer
            self._open_branches -= 1
            # Functions defined in the branch must see later assignments too.
            assigned.clear()

    def _one_of(self, *bodies: list[ast.stmt]) -> None:
        session, arms, defaults = self.session, [], []
        start = session.catalog, session.schema
        for body in bodies:
            session.catalog, session.schema = start
            arm = self._branch(body)
            if not (body and isinstance(body[-1], ast.Raise)):
                arms.append(arm)
                defaults.append((session.catalog, session.schema))
        session.use_one_of(defaults or [start])
        for name in {name for arm in arms for name in arm}:
            seen = (ChainMap(arm, self.scope) for arm in arms)
            result, *others = (scope[name] for scope in seen if name in scope)
            for other in others:
                result = result if result == other else either(name, result, other)
            self.scope[name] = result

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        base = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
        self.session.imports += [base] if base.strip(".") else []
        for alias in node.names:
            path = f"{base}.{alias.name}" if base.strip(".") else base + alias.name
            self.session.imports += [path] if alias.name != "*" else []
            if base and alias.asname:
                self.aliases.add((alias.asname, alias.name))
            if alias.name == "*" and base in lakeflow.MODULES:
                self.scope.update({name: Unknown(f"{base}.{name}") for name in lakeflow.NAMES})
            elif base or alias.asname:
                self.scope[alias.asname or alias.name] = Unknown(path)

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function = self.scope[node.name] = Function(node, self.scope, self.lines)
        self._uncalled[node] = function
        decorators = []
        for decorator in node.decorator_list:
            value = self.value(decorator)
            if isinstance(value, Unknown):
                value = Call(*owner_and_name(value), self.line(decorator))
            if isinstance(value, Call) and lakeflow.is_lakeflow(value):
                decorators.append(value)
        if decorators:
            result = self.follow(function, Call(None, node.name, self.line(node)))
            lakeflow.define_dataset(node.name, decorators, result, self.session)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if not self._stack:
                    self.variables_set.add((name, text_of(value)))
                # An unknown value is named after its variable, unless its dotted path identifies an
                # API that matters here, such as `spark.read`.
                anonymous = isinstance(value, Unknown) and not _KNOWN_API_PATH.search(value.path)
                self.scope[name] = (
                    Unknown(name) if anonymous and not is_effectful_method(value) else value
                )
            case ast.Tuple(targets) | ast.List(targets):
                known = value if isinstance(value, list) and len(value) == len(targets) else None
                for index, part in enumerate(targets):
                    self.assign(part, known[index] if known else Unknown())
            case ast.Subscript(owner, key):
                self._store(self.value(owner), text_of(self.value(key)), value, target)
            case ast.Attribute(owner, name):
                if self.is_module(items := self.value(owner)):
                    self.attributes_set.add((name, text_of(value)))
                self._store(items, name, value, target)

    def _store(self, items: Value, key: str, value: Value, target: ast.expr) -> None:
        """Apply `items[key] = value`.

        All branches of an `if` share one dict object, so inside a branch an existing entry is
        merged with the new value and not overwritten.
        """
        if isinstance(items, dict):
            replaced = self._open_branches and key in items
            items[key] = either(key, items[key], value) if replaced else value
        elif isinstance(items, list):
            items[:] = [either("item", item, value) for item in items]
        else:
            record_possible_write(value, self.line(target), self.session)
