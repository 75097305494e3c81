"""An asset for each protected table that nothing in Dagster writes, and a table's metadata."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dagster as dg

from sentry_dagster.errors import SentryError
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.orchestration.coverage import ConfigSource, Coverage
from sentry_dagster.orchestration.freshness import with_freshness_policy
from sentry_dagster.orchestration.gate import Gate
from sentry_dagster.orchestration.guard import guard
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.orchestration.translator import DATA_VERSION, TABLE_NAME, SentryTranslator
from sentry_dagster.project import Project
from sentry_dagster.reports.document import plain
from sentry_dagster.reports.markdown import inline

_IO_MANAGER = "dagster/io_manager_key"

_JUST_CONTEXT = inspect.signature(lambda context: None)


def build_table_assets(
    config: ConfigSource = None,
    *,
    assets: Iterable[Any] = (),
    tables: Iterable[str] | None = None,
    translator: SentryTranslator | None = None,
) -> list[dg.AssetsDefinition]:
    """An asset that records the version of each protected table that `assets` does not write.

    Being materializable, it brings the table's checks into ordinary selections. It takes the place
    of a plain `AssetSpec` with its key, so leave that spec out of the definitions.
    """
    return table_assets(Coverage.of(config, assets, translator, tables))


def table_assets(coverage: Coverage) -> list[dg.AssetsDefinition]:
    return [_asset(t, _spec(coverage, t)) for t in coverage.keys if t in coverage.recorded]


def op_name(key: dg.AssetKey) -> str:
    """Turn an asset key into a valid op name, adding a digest where two keys could collide."""
    name = "__".join(key.path)
    simple = re.sub(r"\W", "_", name, flags=re.ASCII)
    ambiguous = simple != name or name.split("__") != list(key.path)
    return f"{simple}_{fingerprint(key.path)[:6]}" if ambiguous else name


def observation(
    project: Project, assessment: TableAssessment, key: dg.AssetKey
) -> Iterator[dg.AssetObservation]:
    """Yield an observation of the assessed version, with its row count and schema as metadata."""
    if snapshot := assessment.candidate:
        tags = {DATA_VERSION: data_version(snapshot)}
        yield dg.AssetObservation(key, metadata=_metadata(project, assessment), tags=tags)


def version_record(
    project: Project, assessment: TableAssessment, key: dg.AssetKey, description: str
) -> Iterator[dg.AssetMaterialization]:
    """As `observation`, for a version that one of our own jobs has just written."""
    for seen in observation(project, assessment, key):
        yield dg.AssetMaterialization(key, description, seen.metadata, tags=seen.tags)


def _spec(coverage: Coverage, table: TableName) -> dg.AssetSpec:
    key = coverage.keys[table]
    spec = coverage.translator.get_asset_spec(table, key, coverage.config)
    if own := coverage.defined.get(key):
        spec = own.replace_attributes(
            description=own.description or spec.description,
            owners=own.owners or spec.owners,
            kinds=own.kinds or spec.kinds,
            tags={k: v for k, v in {**spec.tags, **own.tags}.items() if "dagster/kind/" not in k},
            metadata={TABLE_NAME: str(table), **own.metadata},
        )
    spec = with_freshness_policy(spec, coverage)
    # The asset stores no value, but needs an I/O manager for readers that take it as an input.
    return spec if _IO_MANAGER in spec.metadata else spec.with_io_manager_key("io_manager")


def takes_context(body: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function a ready-made signature with the single parameter `context`.

    Dagster inspects the signature some fifteen times for each definition. A stored one with no
    annotations makes a location with many tables load sooner.
    """
    vars(body)["__signature__"] = _JUST_CONTEXT
    return body


def _asset(table: TableName, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=f"{op_name(spec.key)}_version", specs=[spec], required_resource_keys={RESOURCE}
    )
    @takes_context
    def version(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
        return _record(getattr(context.resources, RESOURCE).gate, table)

    return guard(version) if spec.deps else version


def _record(gate: Gate, table: TableName) -> dg.MaterializeResult[Any]:
    """Check the table, and return its version and metadata as a materialization.

    An error is recorded in the metadata and not raised, so that the table's checks still run. They
    report the error and decide what is halted.
    """
    try:
        assessment = gate.check(table, settle=True)
    except SentryError as error:
        return dg.MaterializeResult(metadata={"not read": plain(str(error))})
    if assessment.candidate is None:
        return dg.MaterializeResult(metadata={"not read": plain(assessment.error or "")})
    return dg.MaterializeResult(
        metadata=_metadata(gate.project, assessment),
        data_version=dg.DataVersion(data_version(assessment.candidate)),
    )


def data_version(snapshot: Snapshot) -> str:
    """Return Dagster's data version for a snapshot. It changes if the table is recreated."""
    if snapshot.version is None:
        return fingerprint(snapshot.identity, snapshot.digest)[:16]
    return f"v{snapshot.version}-{fingerprint(snapshot.identity)[:8]}"


def _metadata(project: Project, assessment: TableAssessment) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    snapshot, rows = assessment.candidate, assessment.diff.rows if assessment.diff else None
    if rows and not project.config.table(assessment.table).where:
        metadata["dagster/row_count"] = rows.candidate
    if snapshot is None:
        return metadata
    if snapshot.version is not None:
        metadata["table version"] = str(snapshot.version)
    try:
        columns = project.backend(assessment.table).schema(snapshot).columns
    except SentryError as error:
        return {**metadata, "not read": plain(str(error))}
    return {**metadata, "dagster/column_schema": dg.TableSchema(list(map(_column, columns)))}


def _column(column: Column) -> dg.TableColumn:
    """Dagster shows a column's description as Markdown."""
    comment = inline(column.comment) if column.comment else None
    constraints = dg.TableColumnConstraints(column.nullable)
    return dg.TableColumn(column.name, str(column.type), comment, constraints)
