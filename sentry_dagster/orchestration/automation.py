"""An automation condition that waits for the gate."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import dagster as dg

from sentry_dagster.errors import ConfigError
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.gate import Gate
from sentry_dagster.orchestration.resource import RESOURCE

SENSOR = "sentry_automation"
_gates: WeakKeyDictionary[Any, Gate] = WeakKeyDictionary()


def gate_open() -> dg.AutomationCondition[dg.AssetKey]:
    """True while no protected table upstream of the asset is held, at any distance.

    Put it last, as in `AutomationCondition.eager() & gate_open()`: it then asks the gate only
    about assets that are otherwise due, and the request is made once the hold is cleared.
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
        if not due.is_empty and (reasons := _reasons_to_wait(context)):
            context.log.info(f"{context.key.to_user_string()} waits. {' '.join(reasons)}")
            due = context.get_empty_subset()
        return dg.AutomationResult(context, true_subset=due)


def _reasons_to_wait(context: dg.AutomationContext[dg.AssetKey]) -> list[str]:
    key, gate = context.key, _gate(context)
    try:
        return [
            answer.message for answer in gate.held(gate.unexempted(key, gate.upstream([key])[key]))
        ]
    except dg.Failure as unknown:
        return [unknown.description or ""]
    finally:
        gate.project.close()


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
