"""Declared tables: the plan that would bring each to its declaration, and running it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sentry_dagster.errors import ConfigError, ReadError, RefusedError, SentryError
from sentry_dagster.features.declared.approval import retire_approval
from sentry_dagster.features.declared.catalogs import open_catalog
from sentry_dagster.features.declared.catalogs.base import Catalog
from sentry_dagster.features.declared.ddl import statement
from sentry_dagster.features.declared.declaration import Table
from sentry_dagster.features.declared.loading import as_tables, load_declarations
from sentry_dagster.features.declared.model import FAULTS, Plan, TablePlan, TableState
from sentry_dagster.features.declared.order import Parents, ancestors, in_order
from sentry_dagster.features.declared.planner import Planner, parents_of
from sentry_dagster.features.declared.python_source import declaration_source
from sentry_dagster.features.declared.review import reviewed
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import count, listing
from sentry_dagster.project import Project

Declarations = str | Table | Iterable[Table]
"""`MODULE:ATTR`, or the tables themselves."""


def plan(project: Project, declarations: Declarations) -> Plan:
    """What `apply` would do. No table is changed; a plan that waits for a person is recorded."""
    return _Sync(project, declarations).run(execute=False)


def apply(project: Project, declarations: Declarations) -> Plan:
    """Plan every table, then run the plans that are valid and that the policy lets through."""
    return _Sync(project, declarations).run(execute=True)


def declare(project: Project, names: Sequence[str]) -> str:
    """The source of a module that declares existing tables as they are."""
    catalogs, states = _Catalogs(project), []
    for name in dict.fromkeys(map(TableName, names)):
        state = catalogs.of(name).read(name)
        if state is None:
            raise ConfigError(f"There is no table {name}. Check its name, and `backend`.")
        if state.kind not in ("table", "streaming table"):
            raise RefusedError(f"{name} is a {state.kind}. Only Delta tables can be declared.")
        states.append(state)
    return declaration_source(states)


class _Catalogs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._opened: dict[object, Catalog] = {}

    def of(self, table: str) -> Catalog:
        backend = self._project.backend(table)
        catalog = self._opened.get(backend) or open_catalog(backend)
        if catalog is None:
            raise ConfigError(
                f"{table} is on the {self._project.config.backend(table).type} backend. Declared "
                "tables need delta, databricks or spark; this one can have a contract."
            )
        return self._opened.setdefault(backend, catalog)


class _Sync:
    def __init__(self, project: Project, declarations: Declarations) -> None:
        if isinstance(declarations, str):
            tables = load_declarations(declarations, Path.cwd(), project.config.folder)
        else:
            tables = as_tables(declarations, "The argument")
        self._project = project
        self._tables: dict[str, Table] = {table.name: table for table in tables}
        self._parents: Parents = parents_of(tables)
        self._catalogs = _Catalogs(project)
        self._unread: dict[str, str] = {}
        self._planner = Planner(tables, self._read())

    def run(self, *, execute: bool) -> Plan:
        """Plan every table and then, with `execute`, apply the plans with parents first."""
        plans = {name: self._plan(self._tables[name]) for name in in_order(self._parents)}
        for name in plans:
            plans[name] = self._unless_blocked(plans[name], plans)
            if execute and plans[name].status == "planned":
                plans[name] = self._execute(plans[name])
        return Plan(tuple(plans.values()), executed=execute)

    def _read(self) -> dict[str, TableState]:
        live = {}
        for name in sorted(set(self._tables).union(*self._parents.values())):
            try:
                if state := self._catalogs.of(name).read(TableName(name)):
                    live[name] = state
            except ReadError as error:
                self._unread[name] = str(error)
        return live

    def _plan(self, table: Table) -> TablePlan:
        if table.name in self._unread:
            return TablePlan(table.name, "failed", error=self._unread[table.name])
        if parent := min(self._unread.keys() & self._parents[table.name], default=None):
            error = f"Its parent {parent} could not be read: {self._unread[parent]}"
            return TablePlan(table.name, "blocked", error=error)
        catalog, change = self._catalogs.of(table.name), self._planner.transition(table)
        planned = self._planner.plan(change)
        try:
            unsupported = [catalog.refusal(step, change.start) for step in planned.steps]
        except ReadError as error:
            return TablePlan(table.name, "failed", error=str(error))
        if refusals := tuple(dict.fromkeys([*filter(None, unsupported), *planned.refusals])):
            return replace(planned, status="refused", steps=(), refusals=refusals)
        if not planned.steps:
            return planned
        steps = (
            replace(step, sql=statement(step, change.wanted, change.start.kind))
            for step in planned.steps
        )
        notes = (*planned.notes, *filter(None, [catalog.note]))
        try:
            return reviewed(
                self._project, replace(planned, steps=tuple(steps), notes=notes), change
            )
        except ReadError as error:
            return TablePlan(table.name, "failed", error=str(error))

    def _unless_blocked(self, planned: TablePlan, plans: dict[str, TablePlan]) -> TablePlan:
        above = ancestors(planned.table, self._parents) & plans.keys()
        faulty = sorted(name for name in above if plans[name].status in FAULTS)
        if planned.status != "planned" or not faulty:
            return planned
        causes = listing([f"{name} ({plans[name].status})" for name in faulty])
        return replace(planned, status="blocked", error=f"It waits for {causes}.")

    def _execute(self, planned: TablePlan) -> TablePlan:
        """Run a table's steps, each as its own commit. Stop at the first failure, and record which
        it was.
        """
        catalog, steps = self._catalogs.of(planned.table), list(planned.steps)
        self._project.progress(f"Applying {count(len(steps), 'step')} to {planned.table}")
        for index, step in enumerate(steps):
            try:
                catalog.run(step, self._tables[planned.table].state)
            except SentryError as error:
                why = f"Step {index + 1} of {len(steps)} ({step.kind}) failed: {error}"
                return replace(planned, status="failed", steps=tuple(steps), error=why)
            steps[index] = replace(step, applied=True)
        retire_approval(self._project, planned)
        return replace(planned, status="applied", steps=tuple(steps))
