"""The guard: the code around an asset's step that checks the gate before and after it runs."""

import time
from collections.abc import Callable
from contextlib import closing, nullcontext

import dagster as dg

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.acceptance import Clearance
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.gate import BYPASS_TAG, SLICE, Gate
from sentry_dagster.orchestration.internals import Events
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.orchestration.results import POLICY

Keys = set[dg.AssetKey]
POLL_SECONDS = 2


def guarded(asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """Halt an asset while any protected table upstream of it is held.

    `protect` does this to every asset. By hand, it goes above the asset's own decorator, and the
    definitions need a `SentryResource` under the key `sentry`.

    Example:
        .. code-block:: python

            @guarded
            @dg.asset(deps=[["main", "sales", "orders"]])
            def revenue() -> None: ...
    """
    if not isinstance(asset, dg.AssetsDefinition) or not asset.is_materializable:
        raise ConfigError(
            f"@guarded takes a materializable asset, not {getattr(asset, '__name__', asset)}. "
            "Put it above @asset, @multi_asset, @graph_asset or @dbt_assets."
        )
    return guard(asset)


def guard(
    asset: dg.AssetsDefinition, *, writer: bool = False, rename: bool = False
) -> dg.AssetsDefinition:
    """Return a guarded copy of the asset.

    Set `writer` for an asset that writes a protected table. It is then started before other steps
    that Dagster could run in any order, so that they are judged on the version it writes.
    """
    how = internals.Wrapping(_around, RESOURCE, early=writer, before_inputs=_before_inputs)
    return internals.wrap(asset, how, rename)


def subsettable(asset: dg.AssetsDefinition) -> bool:
    """Whether the asset's op can be called for only some of its assets.

    That needs `can_subset`, and also that no output is required. If a required output is left out,
    Dagster fails the step or records the asset as materialized.
    """
    op = asset.node_def
    return (
        asset.can_subset
        and isinstance(op, dg.OpDefinition)
        and not any(output.is_required for output in op.output_defs)
    )


def _before_inputs(context: dg.OpExecutionContext) -> None:
    """Check the gate before the step loads its inputs, so that it never loads held data."""
    if keys := internals.step_keys(context):
        step = _GuardedStep(context, keys)
        step.wait_for_writers()
        step.check_before_inputs()


def _around(context: dg.OpExecutionContext, compute: Callable[[], Events]) -> Events:
    """Run the step's function under the gate. An op that feeds no selected asset just runs."""
    keys = internals.step_keys(context)
    if not keys:
        yield from compute()
        return
    step = _GuardedStep(context, keys)
    step.wait_for_writers()
    step.gate.recheck(step.gate.cleared(), keys)  # A write may have landed as the inputs loaded.
    yield from (
        step.run_in_layers(compute) if subsettable(context.assets_def) else step.run_whole(compute)
    )


class _GuardedStep:
    """One step's assets, the protected tables upstream of each, and which are still to be made.

    The gate is not asked about a table that the step itself writes until the step has written it.
    Otherwise a held table's writer could never run to repair it.
    """

    def __init__(self, context: dg.OpExecutionContext, keys: Keys) -> None:
        gate: Gate = getattr(context.resources, RESOURCE).gate
        self.context = context
        self.gate = gate
        self.outputs = internals.step_outputs(context)
        self.upstream = gate.upstream(keys)
        self.needs = {key: gate.unexempted(key, tables) for key, tables in self.upstream.items()}
        self.writes = {key: table for key in keys if (table := gate.table(key))}
        self.remaining = set(keys)

    def wait_for_writers(self) -> None:
        """Wait while another step of this run is writing a protected table upstream.

        Dagster orders two assets only if the assets between them are selected too, so a reader can
        start while the writer is still running. A step that itself writes a protected table never
        waits, so two steps cannot wait for each other.
        """
        required = set() if self.writes else self._required_tables(self.remaining)
        tables = set(filter(self.gate.enforces, required))
        selected = (key for asset in internals.run_assets(self.context) for key in asset.keys)
        writers = {key for key in selected if self.gate.table(key) in tables} if tables else set()
        if internals.is_being_made(self.context, writers):
            self.context.log.info(
                "Waiting for the step that is writing a protected table upstream."
            )
            while internals.is_being_made(self.context, writers):
                time.sleep(POLL_SECONDS)

    def check_before_inputs(self) -> None:
        """Fail the step now unless it can make at least some of its assets.

        A subsettable step that goes on still loads every input, which is logged as a warning.
        """
        halted = self._halted(self.remaining)
        if halted == self.remaining or not subsettable(self.context.assets_def):
            self._require(halted)
        elif halted:
            lead = "Inputs are loaded for the whole step, though a part of it will be left out."
            holds = self._holds(halted)
            self.context.log.warning(self.gate.failure(holds, lead).description)

    def run_whole(self, compute: Callable[[], Events]) -> Events:
        """Call the function once, and check each protected table as soon as it has been written."""
        keys = set(self.remaining)
        self._require(keys)
        for event in self._run_and_recheck(compute, keys):
            yield event
            if self._key_of(event) in self.writes:
                self._require(self.remaining)
        self._mark_finished(set(self.outputs.values()))
        self._require(keys)

    def run_in_layers(self, compute: Callable[[], Events]) -> Events:
        """Call the function once for each layer of assets, leaving out those below a held table.

        A layer is the assets whose protected upstream tables this step has already written or does
        not write. Each table is therefore checked before anything that reads it is made.
        """
        selected, checks = set(self.remaining), set(self.context.selected_asset_check_keys)
        halted: Keys = set()
        while self.remaining:
            unwritten = set(filter(self.gate.enforces, self._unwritten()))
            ready = {k for k in self.remaining if not self.upstream[k] & unwritten}
            ready = ready or set(self.remaining)
            halted |= self._halted(ready)
            if layer := ready - halted:
                waiting = (self.remaining | halted) - layer
                due = {check for check in checks if not self._assets_of(check) & waiting}
                checks -= due
                part = internals.narrowed(self.context, layer, due, waiting)
                with nullcontext() if layer == selected else part:
                    yield from self._run_and_recheck(compute, layer)
            self._mark_finished(ready)
        if halted:
            self._leave_out(halted)

    def _run_and_recheck(self, compute: Callable[[], Events], keys: Keys) -> Events:
        """Yield the function's events, and fail if an upstream table became held while it ran.

        The tables are checked again before the first result is recorded, and once more at the end.
        The last check is needed because a generator can go on reading after its first result, and
        so can an I/O manager that is handed a lazy data frame.
        """
        tables, rechecked = self._required_tables(keys), False
        self._note_exceptions(keys)
        with closing(compute()) as events:  # type: ignore[type-var]
            for event in events:
                if not rechecked and isinstance(event, dg.Output | dg.MaterializeResult):
                    rechecked = True
                    self.gate.recheck(set(filter(self._readable_midway, tables)), keys)
                if key := self._key_of(event):
                    self._mark_finished({key})
                    # That includes any table that the step skipped writing.
                    self.gate.require(self.needs[key], readers={key})
                yield event
        self.gate.recheck(tables | self._required_tables(keys), keys)

    def _readable_midway(self, table: TableName) -> bool:
        """Whether the table can be checked while the step's function has not yet returned.

        A generator, such as a dbt build, may still have a database file open, which locks it.
        """
        in_file = self.gate.project.config.backend(table).locked_by_writer
        return not (in_file and internals.streams(self.context.op_def))

    def _mark_finished(self, keys: Keys) -> None:
        """Take the assets off `remaining`, and drop the gate's answers for tables they wrote."""
        for key in keys & self.remaining & self.writes.keys():
            self.gate.forget(self.writes[key])
        self.remaining -= keys

    def _leave_out(self, halted: Keys) -> None:
        """Report the assets that were not made because a table upstream is held.

        The step fails, unless it wrote every such table itself and the run includes their policy
        checks. Those checks then fail the run, and they would be skipped if this step failed.
        """
        holds = self._holds(halted)
        lead = f"Left out {listing(sorted(key.to_user_string() for key in halted), 20)}."
        checks = {key for asset in internals.run_assets(self.context) for key in asset.check_keys}
        reported = {t for k, t in self.writes.items() if dg.AssetCheckKey(k, POLICY) in checks}
        if any(answer.table not in reported for answer in holds):
            raise self.gate.failure(holds, lead)
        self.context.log.error(self.gate.failure(holds, lead).description)

    def _note_exceptions(self, keys: Keys) -> None:
        """Record on each materialization the bypasses and the clear slices that let it run."""
        for key in keys & set(self.outputs.values()):
            used = [f"{t}: {s}" for t, s in self.gate.bypassed.items() if t in self.needs[key]]
            if used:
                internals.add_metadata(self.context, key, {BYPASS_TAG: "\n".join(used)})
            if reasons := self.gate.let_through(key):
                internals.add_metadata(self.context, key, {SLICE: "\n".join(reasons)})

    def _halted(self, keys: Keys) -> Keys:
        self.gate.ask(self._required_tables(keys))
        return {key for key in keys if self._holds({key})}

    def _holds(self, keys: Keys) -> list[Clearance]:
        return self.gate.held(self._required_tables(keys), keys)

    def _require(self, keys: Keys) -> None:
        self.gate.require(self._required_tables(keys), readers=keys)

    def _required_tables(self, keys: Keys) -> set[TableName]:
        """Return the tables that these assets need open, except any the step has yet to write."""
        return {table for key in keys for table in self.needs[key]} - self._unwritten()

    def _unwritten(self) -> set[TableName]:
        return {table for key, table in self.writes.items() if key in self.remaining}

    def _assets_of(self, check: dg.AssetCheckKey) -> Keys:
        spec = self.context.assets_def.get_spec_for_check_key(check)
        return {check.asset_key, *(dep.asset_key for dep in spec.additional_deps)}

    def _key_of(self, event: object) -> dg.AssetKey | None:
        """Return the asset that an event materializes, or None for any other event."""
        if isinstance(event, dg.Output):
            return self.outputs.get(event.output_name)
        if isinstance(event, dg.MaterializeResult):
            key = event.asset_key or next(iter(self.outputs.values()), None)
            return key if key in self.needs else None
        return None
