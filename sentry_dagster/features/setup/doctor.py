"""The `doctor` command, which tests everything that an assessment needs before one depends
on it.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sentry_dagster.acceptance.accepted import current_baseline
from sentry_dagster.backends.capabilities import RunsSparkSql, StoresDeltaFolders
from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.policy import default_policy
from sentry_dagster.diff.plan import plan_diff
from sentry_dagster.errors import RefusedError, SentryError, VersionUnavailableError
from sentry_dagster.features.setup.doctor_databricks import UnityCatalogProbes
from sentry_dagster.features.setup.model import Diagnosis, Probe
from sentry_dagster.model.names import TableName
from sentry_dagster.model.retention import FILES, LOG, retention
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import count, listing
from sentry_dagster.project import Project

_SOON = timedelta(days=2)
_ADVISED_DAYS = 30


def doctor(project: Project, tables: Iterable[str] = ()) -> Diagnosis:
    """Test the ledger, each connection, and each table's grants, settings and retention.

    A fault is reported in the result, not raised. No table is written, though a missing ledger is
    created.
    """
    named = [project.protected(table) for table in tables]
    ledger = _ledger(project)
    usable = ledger.health == "ok"
    names = named or (project.tables() if usable else project.config.protected())
    probes = [ledger, *_policy(project)]
    if not names:
        text = "No table is protected. Add one under `tables:`; a glob needs `table_list`."
        probes.append(Probe(project.config.path.name, "tables", "warn", text))
    main = project.config.backend()
    every = [main, *map(project.config.backend, names)]
    for settings in (s for at, s in enumerate(every) if s not in every[:at]):
        own = [name for name in names if project.config.backend(name) == settings]
        if own or not names or project.config.settings.lineage.type == "databricks":
            probes += _backend(project, settings, own, usable)
    if project.config.settings.lineage.type == "datahub" and names:
        probes.append(_datahub(project, names))
    return Diagnosis(tuple(probes))


def _ledger(project: Project) -> Probe:
    try:
        with project.ledger.leases.acquire(f"doctor {os.getpid()}"):
            label = project.ledger.database.label
    except SentryError as error:
        return Probe("ledger", "write", "fail", str(error))
    local = " Only this machine can see it." if Path(label).is_absolute() else ""
    return Probe("ledger", "write", "ok", f"{label} can be read and written.{local}")


def _policy(project: Project) -> Iterator[Probe]:
    """Name the default rules that a policy with rules of its own does not have, under any name."""
    own = project.config.settings.policy.rules
    missing = [
        rule.name
        for rule in default_policy().rules
        if not any(rule.name == other.name or rule.when == other.when for other in own)
    ]
    if missing:
        text = (
            f"It lacks {count(len(missing), 'default rule')}: {', '.join(missing)}. To add them, "
            "set `include_default: true` in the policy. To decline one, write it with `then: pass`."
        )
        yield Probe("policy", "rules", "warn", text)


def _backend(
    project: Project, settings: BackendSettings, tables: list[TableName], has_ledger: bool
) -> Iterator[Probe]:
    project.progress(f"Connecting to the {settings.type} backend...")
    unity = None
    try:
        backend = project.backend(tables[0] if tables else None)
        if isinstance(backend, RunsSparkSql):
            unity = UnityCatalogProbes(project, backend)
            yield unity.connection()
        else:
            schema = tables[0].parts[:-1] if tables else ()
            backend.tables(TableName.of(*schema or ["main"]))
            yield _location_probe(settings)
    except SentryError as error:
        yield Probe(settings.type, "connection", "fail", str(error))
        return
    for table in tables:
        project.progress(f"Trying {table}...")
        yield from _table(project, table, unity, has_ledger)
    if unity and settings == project.config.backend():
        yield from unity.workspace(tables)


def _location_probe(settings: BackendSettings) -> Probe:
    setting, path = settings.local_path() or ("", None)
    if path and not path.exists():
        text = f"{settings.location} does not exist. Check `backend.{setting}`."
        return Probe(settings.type, "connection", "fail", text)
    return Probe(settings.type, "connection", "ok", "Its tables can be listed.")


def _table(
    project: Project, table: TableName, unity: UnityCatalogProbes | None, has_ledger: bool
) -> Iterator[Probe]:
    backend = project.backend(table)
    try:
        live = backend.snapshot(table)
        if live is None:
            text = "It does not exist, so its readers will wait. Check the name, or write it."
            yield Probe(table, "read", "warn", text)
            return
        if unity:
            unity.select_from(table)
        schema = backend.schema(live)
    except SentryError as error:
        yield unity.unreadable(table, error) if unity else Probe(table, "read", "fail", str(error))
        return
    state = "no versions" if live.version is None else f"version {live.version}"
    yield Probe(table, "read", "ok", f"{count(len(schema.columns), 'column')}, {state}.")
    try:
        options = project.config.table(table).diff_options
        plan = plan_diff(None, schema, options, "databricks" if unity else "duckdb")
        keys = listing([key.name for key in plan.keys])
        yield Probe(table, "settings", "ok", f"Keyed by {keys}." if keys else "It has no key.")
    except SentryError as error:
        yield Probe(table, "settings", "fail", str(error))
    if live.version is not None:
        baseline = current_baseline(project, table, live) if has_ledger else None
        yield _retention(project, live, baseline.accepted if baseline else None)
    if live.version is not None and (obstacle := backend.restore_obstacle(live, live)):
        yield Probe(table, "rollback", "warn", obstacle)
    elif not unity:
        yield from _folder(project, table)
    if unity:
        yield from unity.table(live)


def _retention(project: Project, live: Snapshot, accepted: Snapshot | None) -> Probe:
    """Test whether the version that a rollback would restore can be read, and for how long."""
    target = accepted if accepted and live.follows(accepted) else live
    table, version = TableName(live.table), f"Version {target.version}"

    def longer(days: int) -> tuple[str, ...]:
        # A version needs both its files and its log. A period that is long enough is left alone.
        kept = _properties(project, live)
        short = [name for name in (FILES, LOG) if retention(kept, name) < timedelta(days)]
        listed = ", ".join(f"'{name}' = 'interval {days} days'" for name in short)
        return (f"ALTER TABLE {table.sql} SET TBLPROPERTIES ({listed})",) if short else ()

    try:
        backend = project.backend(table)
        ends = backend.verify_restorable(target)
        written = next((commit.at for commit in backend.history(target, 1)), None)
    except VersionUnavailableError as error:
        text = f"There is nothing to roll back to, and only profiles can be compared. {error}"
        return Probe(table, "retention", "warn", text, longer(_ADVISED_DAYS))
    except RefusedError as error:
        return Probe(table, "retention", "warn", str(error))
    except SentryError as error:
        return Probe(table, "retention", "fail", str(error))
    now = datetime.now(UTC)
    if ends is None:
        return Probe(table, "retention", "ok", f"{version} can be restored after the next write.")
    if ends > now + _SOON:
        return Probe(table, "retention", "ok", f"{version} can be restored until {ends:%Y-%m-%d}.")
    when = f"after {ends:%Y-%m-%d %H:%M} UTC" if ends > now else "once it is replaced"
    text = f"{version} may not be restorable {when}. Keep old versions for longer."
    return Probe(
        table, "retention", "warn", text, longer(_ADVISED_DAYS + (now - (written or now)).days)
    )


def _properties(project: Project, live: Snapshot) -> Mapping[str, str]:
    table = TableName(live.table)
    backend = project.backend(table)
    if isinstance(backend, StoresDeltaFolders):
        return backend.source(live).table.metadata().configuration
    described = backend.describe(table) if isinstance(backend, RunsSparkSql) else None
    return described.properties if described else {}


def _folder(project: Project, table: TableName) -> Iterator[Probe]:
    """Test that a local Delta table is writable. An object store is skipped, as it needs a real
    write.
    """
    backend = project.backend(table)
    if not (isinstance(backend, StoresDeltaFolders) and project.config.backend(table).local_path()):
        return
    log = Path(backend.folder(table).uri, "_delta_log")
    if os.access(log, os.W_OK):
        yield Probe(table, "write", "ok", "Rollback and publish can write it.")
    else:
        yield Probe(table, "write", "warn", f"Rollback and publish need to write in {log}.")


def _datahub(project: Project, tables: list[TableName]) -> Probe:
    try:
        known = project.catalog.describe(tables) if project.catalog else {}
    except SentryError as error:
        return Probe("datahub", "lineage", "fail", str(error))
    if unknown := [str(table) for table in tables if table not in known]:
        text = f"It does not know {listing(unknown)}. Check `platform`, `env` and the instance."
        return Probe("datahub", "lineage", "warn", text)
    return Probe("datahub", "lineage", "ok", "It knows every table.")
