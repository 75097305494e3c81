"""The guard: an asset's step asks the gate before it runs, and looks again afterwards."""

import time
from collections.abc import Callable
from contextlib import closing, nullcontext

import dagster as dg

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.gate import BYPASS_TAG, Gate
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
    """A protected table's `writer` is started before steps that Dagster would run in any order."""
    how = internals.Wrapping(_around, RESOURCE, early=writer, before_inputs=_before_inputs)
    return internals.wrap(asset, how, rename)


def divisible(asset: dg.AssetsDefinition) -> bool:
    """Whether one step can be asked for a part of its assets.

    A required output cannot be left out: Dagster fails the step, or records the asset as made.
    """
    op = asset.node_def
    return (
        asset.can_subset
        and isinstance(op, dg.OpDefinition)
        and not any(output.is_required for output in op.output_defs)
    )


def _before_inputs(context: dg.OpExecutionContext) -> None:
    if keys := internals.step_keys(context):
        step = _Step(context, keys)
        step.wait_for_writers()
        step.admit()


def _around(context: dg.OpExecutionContext, compute: Callable[[], Events]) -> Events:
    keys = internals.step_keys(context)
    if not keys:
        yield from compute()
        return
    step = _Step(context, keys)
    step.wait_for_writers()
    step.gate.look_again(step.gate.opened())  # A write may have landed while the inputs loaded.
    yield from step.in_waves(compute) if divisible(context.assets_def) else step.at_once(compute)


class _Step:
    """A table that the step itself writes is asked about only afterwards, so it can be repaired."""

    def __init__(self, context: dg.OpExecutionContext, keys: Keys) -> None:
        gate: Gate = getattr(context.resources, RESOURCE).gate
        self.context = context
        self.gate = gate
        self.outputs = internals.step_outputs(context)
        self.upstream = gate.upstream(keys)
        self.needs = {key: gate.binding(key, tables) for key, tables in self.upstream.items()}
        self.writes = {key: table for key in keys if (table := gate.table(key))}
        self.unmade = set(keys)

    def wait_for_writers(self) -> None:
        """Dagster orders two assets only if those between them are selected too.

        A step that itself writes a protected table never waits, so no two wait for each other.
        """
        tables = set() if self.writes else set(filter(self.gate.enforces, self._due(self.unmade)))
        selected = (key for asset in internals.run_assets(self.context) for key in asset.keys)
        writers = {key for key in selected if self.gate.table(key) in tables} if tables else set()
        if internals.is_being_made(self.context, writers):
            self.context.log.info(
                "Waiting for the step that is writing a protected table upstream."
            )
            while internals.is_being_made(self.context, writers):
                time.sleep(POLL_SECONDS)

    def admit(self) -> None:
        """Halt a step that could make nothing. One that can make a part loads every input."""
        held = {key for key in self.unmade if self.gate.shut(self._due({key}))}
        if held == self.unmade or not divisible(self.context.assets_def):
            self.gate.require(self._due(held))
        elif held:
            lead = "Inputs are loaded for the whole step, though a part of it will be left out."
            shut = self.gate.shut(self._due(held))
            self.context.log.warning(self.gate.failure(shut, lead).description)

    def at_once(self, compute: Callable[[], Events]) -> Events:
        keys = set(self.unmade)
        self.gate.require(self._due(keys))
        for event in self._watched(compute, keys):
            yield event
            if self._key_of(event) in self.writes:
                self.gate.require(self._due(self.unmade))
        self._done(set(self.outputs.values()))
        self.gate.require(self._due(keys))

    def in_waves(self, compute: Callable[[], Events]) -> Events:
        """Call the function once for each layer between protected tables, leaving out the held."""
        selected, checks = set(self.unmade), set(self.context.selected_asset_check_keys)
        held: Keys = set()
        while self.unmade:
            unwritten = set(filter(self.gate.enforces, self._unwritten()))
            ready = {k for k in self.unmade if not self.upstream[k] & unwritten} or set(self.unmade)
            held |= {key for key in ready if self.gate.shut(self._due({key}))}
            if wave := ready - held:
                waiting = (self.unmade | held) - wave
                due = {check for check in checks if not self._assets_of(check) & waiting}
                checks -= due
                part = internals.narrowed(self.context, wave, due, waiting)
                with nullcontext() if wave == selected else part:
                    yield from self._watched(compute, wave)
            self._done(ready)
        if held:
            self._leave_out(held)

    def _watched(self, compute: Callable[[], Events], keys: Keys) -> Events:
        """The function's events. The second look comes before any result is recorded.

        It is repeated at the end, since a generator goes on reading, and so does an I/O manager
        that is handed a lazy frame.
        """
        tables, looked = self._due(keys), False
        self._note_bypasses(keys)
        with closing(compute()) as events:  # type: ignore[type-var]
            for event in events:
                if not looked and isinstance(event, dg.Output | dg.MaterializeResult):
                    looked = True
                    self.gate.look_again(set(filter(self._readable_midway, tables)))
                if key := self._key_of(event):
                    self._done({key})
                    self.gate.require(self.needs[key])  # Also tables that the step passed over.
                yield event
        self.gate.look_again(tables | self._due(keys))

    def _readable_midway(self, table: TableName) -> bool:
        """A generator, such as a dbt build, may still have a DuckDB file open, which locks it."""
        in_file = self.gate.project.config.backend(table).type == "duckdb"
        return not (in_file and internals.streams(self.context.op_def))

    def _done(self, keys: Keys) -> None:
        for key in keys & self.unmade & self.writes.keys():
            self.gate.forget(self.writes[key])
        self.unmade -= keys

    def _leave_out(self, held: Keys) -> None:
        """A held table that this step wrote has its check still to come, which fails the run."""
        shut = self.gate.shut(self._due(held))
        lead = f"Left out {listing(sorted(key.to_user_string() for key in held), 20)}."
        checks = {key for asset in internals.run_assets(self.context) for key in asset.check_keys}
        reported = {t for k, t in self.writes.items() if dg.AssetCheckKey(k, POLICY) in checks}
        if any(answer.table not in reported for answer in shut):
            raise self.gate.failure(shut, lead)
        self.context.log.error(self.gate.failure(shut, lead).description)

    def _note_bypasses(self, keys: Keys) -> None:
        for key in keys & set(self.outputs.values()):
            used = [f"{t}: {s}" for t, s in self.gate.bypassed.items() if t in self.needs[key]]
            if used:
                internals.add_metadata(self.context, key, {BYPASS_TAG: "\n".join(used)})

    def _due(self, keys: Keys) -> set[TableName]:
        """The tables that these assets wait for, but for those that the step has yet to write."""
        return {table for key in keys for table in self.needs[key]} - self._unwritten()

    def _unwritten(self) -> set[TableName]:
        return {table for key, table in self.writes.items() if key in self.unmade}

    def _assets_of(self, check: dg.AssetCheckKey) -> Keys:
        spec = self.context.assets_def.get_spec_for_check_key(check)
        return {check.asset_key, *(dep.asset_key for dep in spec.additional_deps)}

    def _key_of(self, event: object) -> dg.AssetKey | None:
        if isinstance(event, dg.Output):
            return self.outputs.get(event.output_name)
        if isinstance(event, dg.MaterializeResult):
            key = event.asset_key or next(iter(self.outputs.values()), None)
            return key if key in self.needs else None
        return None
