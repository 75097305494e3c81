"""Applies the heuristics to an inventory, and merges the results with the last scan's findings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from sentry_dagster.code_analysis.facts import TableUse
from sentry_dagster.code_analysis.secrets import hide_secrets
from sentry_dagster.config.scan import ScanSettings
from sentry_dagster.features.scan.heuristics import (
    HEURISTICS,
    Heuristic,
    Hit,
    credentials_in_code,
    gold_direct_write,
)
from sentry_dagster.features.scan.inventory import Inventory
from sentry_dagster.features.scan.model import Asset, Finding, Gap
from sentry_dagster.features.scan.schedules import matching
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.text import listing

Protected = Callable[[TableUse], list[str]]
"""A function that returns the protected tables which a write may go to."""


class SourceResults:
    """The results of the heuristics for one source, with credentials hidden in every name and
    message.
    """

    def __init__(
        self,
        source: str,
        inventory: Inventory,
        settings: ScanSettings,
        protected: Protected,
        at: datetime,
    ) -> None:
        self._inventory = inventory
        self._protected = protected
        self._at = at
        self._secrets = {s.value for script in inventory.scripts.values() for s in script.secrets}
        self.source = hide_secrets(source)
        self.not_judged: dict[str, str] = {}
        self.waived = 0
        self.assets: dict[str, list[Asset]] = {}
        for heuristic in HEURISTICS:
            if inventory.type not in heuristic.sources or heuristic.name in settings.disable:
                continue
            if any(gap.collection == "everything" for gap in inventory.gaps):
                self.not_judged[heuristic.name] = "the source could not be read"
            elif obstacle := heuristic.obstacle(inventory):
                self.not_judged[heuristic.name] = obstacle
            else:
                hits = dict.fromkeys(heuristic.find(inventory, settings))
                kept = [hit for hit in hits if not self._is_waived(heuristic, hit)]
                self.waived += len(hits) - len(kept)
                self.assets[heuristic.name] = self._assets(kept)

    def clean(self, text: str) -> str:
        return hide_secrets(text.encode(errors="replace").decode(), self._secrets)

    @cached_property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(
            replace(gap, reason=self.clean(gap.reason), name=gap.name and self.clean(gap.name))
            for gap in dict.fromkeys(self._inventory.gaps)
        )

    def incomplete(self) -> tuple[str, ...]:
        unread = {gap.collection for gap in self.gaps if not gap.unparsed}
        return tuple(
            heuristic.name
            for heuristic in HEURISTICS
            if heuristic.name in (*self.assets, *self.not_judged)
            and unread & {"everything", *map(self._inventory.collection, heuristic.kinds)}
        )

    def findings(self, earlier: Iterable[Finding] = ()) -> list[Finding]:
        """Return this scan's findings, and those of the `earlier` findings that are now
        resolved.
        """
        active = {old.heuristic: old for old in earlier if old.status != "resolved"}
        found = []
        for heuristic in HEURISTICS:
            old = active.get(heuristic.name)
            seen = self.assets.get(heuristic.name, [])
            assets = sorted([*seen, *self._carried(heuristic, old, seen)], key=_most_urgent)
            if assets:
                base = old or self._new(heuristic)
                last_seen = self._at if seen else base.last_seen
                found.append(replace(base.with_assets(assets), last_seen=last_seen))
            elif old:
                found.append(replace(old, status="resolved"))
        return found

    def _new(self, heuristic: Heuristic) -> Finding:
        name, at = heuristic.name, self._at
        id = fingerprint(self.source, name)[:8]
        return Finding(
            id,
            name,
            self.source,
            heuristic.title,
            heuristic.remedy,
            heuristic.verdict,
            0,
            (),
            at,
            at,
        )

    def _carried(self, heuristic: Heuristic, old: Finding | None, seen: list[Asset]) -> list[Asset]:
        """Return the assets of an earlier finding that this scan could not examine, so they stay
        open.
        """
        gaps = [g for g in self.gaps if not (g.unparsed and heuristic.find is credentials_in_code)]
        # A table's layer depends on the default catalog and schema, which come from jobs and
        # pipelines.
        unexamined = heuristic.name in self.not_judged or (
            heuristic.find is gold_direct_write
            and any(g.collection in ("jobs", "pipelines") and not g.unparsed for g in gaps)
        )
        again = {(asset.kind, asset.name, asset.file) for asset in seen}
        return [
            replace(asset, carried=True)
            for asset in (old.assets if old else ())
            if (asset.kind, asset.name, asset.file) not in again
            and (unexamined or any(self._hides(gap, asset) for gap in gaps))
        ]

    def _hides(self, gap: Gap, asset: Asset) -> bool:
        """Return whether something unread may explain why an earlier asset was not found again.

        When a bundle is unreadable its jobs are unknown, so it may explain any missing bundle job.
        """
        collection = self._inventory.collection(asset.kind)
        if (asset.kind, asset.name, asset.file) in self._read:
            return (gap.collection, gap.name) == (collection, asset.name)
        return gap.covers(collection, asset.name) or bool(asset.file and gap.collection == "jobs")

    @cached_property
    def _read(self) -> set[tuple[str, str, str | None]]:
        jobs = ((job.kind, job.name, job.file) for job in self._inventory.jobs)
        return {*jobs, *((kind, name, None) for kind, name in self._inventory.scripts)}

    def _is_waived(self, heuristic: Heuristic, hit: Hit) -> bool:
        script = self._inventory.scripts.get(
            ("file", hit.file) if hit.file else (hit.kind, hit.name)
        )
        return bool(script and {"*", heuristic.name} & script.waivers.get(hit.line, frozenset()))

    def _assets(self, hits: Sequence[Hit]) -> list[Asset]:
        groups: dict[tuple[str, str, str | None], list[Hit]] = defaultdict(list)
        for hit in hits:
            groups[hit.kind, hit.name, hit.file].append(hit)
        return [
            Asset(
                kind,
                self.clean(name),
                tuple(sorted({hit.line for hit in group if hit.line})),
                self.clean(listing(list(dict.fromkeys(h.detail for h in group if h.detail)), 3)),
                file and self.clean(file),
                tuple(
                    sorted(
                        {self.clean(t) for u in self._writes(group[0]) for t in self._protected(u)}
                    )
                ),
            )
            for (kind, name, file), group in groups.items()
        ]

    def _writes(self, hit: Hit) -> list[TableUse]:
        inventory = self._inventory
        jobs = (
            j for j in inventory.jobs if (j.kind, j.name, j.file) == (hit.kind, hit.name, hit.file)
        )
        runs = [pattern for job in jobs for pattern in job.runs]
        scripts = matching(inventory, runs) if runs else []
        scripts += filter(None, [inventory.scripts.get((hit.kind, hit.name))])
        return [use for script in scripts for use in script.writes]


def _most_urgent(asset: Asset) -> tuple[bool, bool, str]:
    return not asset.protected, asset.carried, asset.name
