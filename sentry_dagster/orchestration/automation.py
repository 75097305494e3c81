"""An automation condition that waits for the gate."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import dagster as dg

from sentry_dagster.acceptance.slices.gate import by_slice
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.gate import Gate
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.orchestration.slices import reader_name

SENSOR = "sentry_automation"
_gates: WeakKeyDictionary[Any, Gate] = WeakKeyDictionary()


def gate_open() -> dg.AutomationCondition[dg.AssetKey]:
    """True while no protected table upstream of the asset is held, at any distance.

    Put it last, as in `AutomationCondition.eager() & gate_open()`: it then asks the gate only
    about assets that are otherwise due, and the request is made once the hold is cleared. Under
    `hold: affected` it is true for each partition whose slices are clear.
    """
    return _GateOpen()


class _GateOpen(dg.AutomationCondition[dg.AssetKey]):
    @property
    def name(self) -> str:
        return "gate_open"

    @property
    def description(self) -> str:
        return "No protected table upstream is held"

    def evaluate(self, context: dg.AutomationContext[dg.AssetKey]) -> Any:
        due = context.candidate_subset
        if not due.is_empty:
            gate = _gate(context)
            try:
                due = _not_waiting(context, gate)
            except dg.Failure as unknown:
                context.log.info(f"{context.key.to_user_string()} waits. {unknown.description}")
                due = context.get_empty_subset()
            finally:
                gate.project.close()
        return dg.AutomationResult(context, true_subset=due)


def _not_waiting(context: dg.AutomationContext[dg.AssetKey], gate: Gate) -> Any:
    """Return those of the due partitions for which the gate is open, and log why others wait."""
    key, due = context.key, context.candidate_subset
    holds = gate.held(gate.unexempted(key, gate.upstream([key])[key]))
    if not holds:
        return due
    tables = [TableName(answer.table) for answer in holds]

    def goes_on(partitions: list[str] | None) -> bool:
        answers = (gate.for_reader(table, key, partitions) for table in tables)
        if shut := next((answer for answer in answers if not answer.open), None):
            context.log.info(f"{reader_name(key, partitions)} waits. {shut.message}")
        return shut is None

    if due.is_partitioned and all(by_slice(gate.project, answer) for answer in holds):
        return internals.filter_partitions(due, lambda partition: goes_on([partition]))
    return due if goes_on(None) else context.get_empty_subset()


def _gate(context: dg.AutomationContext[dg.AssetKey]) -> Gate:
    """Return the tick's gate. Sharing it means that each table is asked about once in a tick."""
    tick, instance = internals.tick_of(context)
    if tick not in _gates:
        assets = internals.location_assets(context.asset_graph)
        bound = (a.resource_defs[RESOURCE] for a in assets if RESOURCE in a.resource_defs)
        if (resource := next(bound, None)) is None:
            raise ConfigError("gate_open() needs its asset to be under protect() or @guarded.")
        with dg.build_resources({RESOURCE: resource}, instance) as resources:
            sentry = getattr(resources, RESOURCE)
            sentry.learn(context.asset_graph)
            _gates[tick] = sentry.gate
    return _gates[tick]


def waiting_assets(specs: Iterable[dg.AssetSpec]) -> list[dg.AssetKey]:
    """The assets whose automation condition has `gate_open` in it."""

    def waits(condition: dg.AutomationCondition[Any]) -> bool:
        return isinstance(condition, _GateOpen) or any(map(waits, condition.children))

    return [s.key for s in specs if s.automation_condition and waits(s.automation_condition)]


def automation_sensor(keys: Sequence[dg.AssetKey]) -> dg.SensorDefinition:
    """Build a sensor that evaluates the assets' automation conditions in the code location.

    Dagster's default sensor runs in the daemon, which cannot evaluate a custom Python condition.
    """
    with internals.quietly():
        return dg.AutomationConditionSensorDefinition(
            SENSOR,
            target=dg.AssetSelection.assets(*keys),
            use_user_code_server=True,
            description="Evaluates the automation conditions that wait for the gate.",
        )
