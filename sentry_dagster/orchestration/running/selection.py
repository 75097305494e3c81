"""From a selection to the assets and checks of one run."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.text import count
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.check_names import ALWAYS, ours_among
from sentry_dagster.orchestration.results import POLICY


@dataclass(frozen=True)
class RunOptions:
    """What to run, wherever it is run."""

    select: str | None
    checks_only: bool
    location: str | None
    partition: str | None
    run_config: Mapping[str, Any]
    tags: Mapping[str, str]


@dataclass(frozen=True)
class RunSelection:
    assets: set[dg.AssetKey]
    checks: set[dg.AssetCheckKey]
    protected: set[dg.AssetKey]
    """The assets whose `policy` check must report."""

    @property
    def description(self) -> str:
        checking = f"the checks of {count(len(self.protected), 'protected table')}"
        return f"{count(len(self.assets), 'asset')} and {checking}" if self.assets else checking


def plan(
    options: RunOptions,
    specs: Iterable[dg.AssetSpec],
    materializable: Collection[dg.AssetKey],
    checks: Collection[dg.AssetCheckKey],
) -> RunSelection:
    """Choose the assets and checks to run, and refuse a selection that checks no protected table.

    Unlike Dagster's own selections, this includes the checks of a table that is an external asset.
    """
    protected = {
        check.asset_key
        for check in checks
        if check.name == POLICY
        and all(dg.AssetCheckKey(check.asset_key, n) in checks for n in ALWAYS)
    }
    if not protected:
        raise ConfigError("No check would run: no table is protected there. Is `protect` used?")
    selected = (
        {*materializable, *protected}
        if options.select is None
        else _selected(options.select, specs)
    )
    if not selected & protected:
        raise ConfigError(
            f"No check would run: '{options.select}' selects no protected table. Take in what is "
            f"upstream, as in '+key:name', or select one, like {min(protected).to_user_string()}."
        )
    if options.checks_only:
        chosen = {c for key in selected & protected for c in ours_among(checks, key).values()}
        return RunSelection(set(), chosen, selected & protected)
    assets = selected & set(materializable)
    checked = assets | (selected & protected)
    return RunSelection(
        assets, {check for check in checks if check.asset_key in checked}, selected & protected
    )


def _selected(text: str, specs: Iterable[dg.AssetSpec]) -> set[dg.AssetKey]:
    """Resolve Dagster's selection syntax to asset keys, including those of external assets.

    Dagster leaves external assets out, so the text is resolved against materializable placeholders.
    """
    with internals.quietly():
        placeholders = [
            dg.AssetSpec(
                spec.key,
                deps=[dep.asset_key for dep in spec.deps if dep.asset_key != spec.key],
                group_name=spec.group_name,
                owners=spec.owners,
                tags=spec.tags,
            )
            for spec in specs
        ]
        assets = [dg.multi_asset(name="assets", specs=placeholders, can_subset=True)(lambda: None)]
        parts = [part.strip() for part in ([text] if '"' in text else text.split(","))]
        try:
            return {k for p in parts for k in dg.AssetSelection.from_string(p).resolve(assets)}
        except Exception as error:  # noqa: BLE001  # Its parser raises errors of no common kind.
            cause = " ".join(str(error).split())
            raise ConfigError(f"The selection '{text}' cannot be used: {cause}") from None
