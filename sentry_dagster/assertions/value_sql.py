"""The queries for `unique` and `references`, whose violations are values and not single rows.

Each collects the offending values in a table, `sentry_values_N`, and reads only its own columns.
N is the claim's `number`, which is its place in the list.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.plan import AssertionPlan
from sentry_dagster.config.where import parse_where
from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.diff.spark.rows import MOST_FILTERED

BUCKETS = 32
"""Violations are counted in this many groups by hash. See `evaluate` for why."""
HASH_RANGE = 2**28
"""Hashes are cut to this range before they are summed, so that no sum overflows."""


@dataclass(frozen=True)
class ValueQueries:
    """The tables for some claims. With `whole`, rows that both sides share are read too."""

    plan: AssertionPlan
    claims: Sequence[Claim]
    whole: bool
    buckets: Mapping[int, Collection[int]] = field(default_factory=dict)
    """For some claims, the only buckets in which to look for examples."""

    def _view(self, side: SidePlan) -> str:
        return "sentry_new" if side is self.plan.diff.candidate else "sentry_old"

    def _by_value(self, number: int, claim: Claim) -> str:
        """Like `_by_key`, for a claim whose violations are values and not rows."""
        hashed = self._value_hash(number, claim)
        was, became, rows = "0", "1", f"sentry_values_{number}"
        if claim.kind == "unique":
            was, became = (f"greatest({side}_total - 1, 0)" for side in ("base", "candidate"))
            rows = f"sentry_totals_{number}"
        short = self._remainder(hashed, HASH_RANGE)
        return f"""
            SELECT {number} AS number, {self._remainder(hashed, BUCKETS)} AS bucket,
              {was} AS base_rows, {became} AS candidate_rows, {was} * {short} AS base_hashes,
              {became} * {short} AS candidate_hashes, greatest({became} - {was}, 0) AS failed
            FROM {rows}"""

    def _value_tables(self) -> dict[str, str]:
        """Define `sentry_values_N`, the offending values, for each claim that has such a table."""
        tables: dict[str, str] = {}
        for number, claim in enumerate(self.claims):
            if claim.kind == "unique":
                tables |= self._repeated(number, claim)
            elif claim.kind == "referenced":
                tables |= self._orphaned(number, claim)
            elif claim.related:
                tables |= self._missing(number, claim)
        return tables

    def _repeated(self, number: int, claim: Claim) -> dict[str, str]:
        """Find the values that several rows have, and more rows than in the base."""
        plan, names = self.plan, ", ".join(value_names(number, claim))
        moved, totals = f"sentry_moved_{number}", f"sentry_totals_{number}"
        counted = f"""
            SELECT {names}, sum(1 - is_new) AS base_total, sum(is_new) AS candidate_total
            FROM ({self._both_sides(number, claim)}) GROUP BY {names}"""
        tables = {}
        if not self.whole:
            # The rows that the sides share count too, but only for values that gained or lost one.
            tables[moved] = f"SELECT * FROM ({counted}) WHERE base_total <> candidate_total"
            side = plan.diff.candidate
            rows = self._project(number, claim, side, "sentry_whole", plan.scope(side, claim))
            copies = f"""
                SELECT {names}, count(*) AS copies
                FROM ({rows}) scanned SEMI JOIN {moved} USING ({names}) GROUP BY {names}"""
            counted = f"""
                SELECT {names}, coalesce(copies, 0) - candidate_total + base_total AS base_total,
                  coalesce(copies, 0) AS candidate_total
                FROM {moved} LEFT JOIN ({copies}) counted USING ({names})"""
        tables[totals] = f"SELECT * FROM ({counted}) WHERE base_total > 1 OR candidate_total > 1"
        worse = f"candidate_total > greatest(base_total, 1) AND {self._in_buckets(number, claim)}"
        return tables | {f"sentry_values_{number}": f"SELECT {names} FROM {totals} WHERE {worse}"}

    def _missing(self, number: int, claim: Claim) -> dict[str, str]:
        """Find the values in the rows of either side that the parent lacks."""
        side, parent = self.plan.related(claim)
        names, wanted = ", ".join(value_names(number, claim)), f"sentry_wanted_{number}"
        present = self._project(number, claim, side, f"({parent.whole})", related=True)
        return {
            wanted: f"SELECT DISTINCT {names} FROM ({self._both_sides(number, claim)})",
            f"sentry_values_{number}": _without(wanted, present, names),
        }

    def _orphaned(self, number: int, claim: Claim) -> dict[str, str]:
        """Find the values that the child has and the candidate lacks.

        If the base's rows can be read, only the values that it had are considered.
        """
        plan, change, diff = self.plan, self.plan.change, self.plan.diff
        side, child = plan.related(claim)
        names, wanted = ", ".join(value_names(number, claim)), f"sentry_wanted_{number}"
        scope = plan.scope(side, claim)
        if claim.child_where:
            where = parse_where(claim.child_where, claim.dialect)
            scope += f" AND {plan.condition(side, where)} IS NOT FALSE"
        referring = self._project(number, claim, side, f"({child.whole})", scope, related=True)
        present = self._project(number, claim, diff.candidate, f"({change.candidate.whole})")
        texts = "".join(
            f", first(text_{number}_{i}) AS text_{number}_{i}" for i in range(len(claim.operands))
        )
        distinct = f"SELECT {names}{texts} FROM ({{}}) GROUP BY {names}"
        values, gone = f"sentry_values_{number}", f"sentry_gone_{number}"
        if len(plan.sides(claim)) == 1:
            orphans = f"({_without(wanted, present, names)})"
            return {
                wanted: distinct.replace("{}", referring),
                values: f"SELECT * FROM {orphans} WHERE {self._in_buckets(number, claim)}",
            }
        still = f"SELECT {names} FROM ({referring}) scanned SEMI JOIN {gone} USING ({names})"
        return {
            wanted: distinct.replace("{}", self._project(number, claim, diff.base, "sentry_old")),
            gone: _without(wanted, present, names),
            values: f"SELECT * FROM {gone} SEMI JOIN ({still}) referred USING ({names})",
        }

    def _both_sides(self, number: int, claim: Claim) -> str:
        plan, parts = self.plan, []
        for side in plan.sides(claim):
            rows = self._project(number, claim, side, self._view(side), plan.scope(side, claim))
            parts.append(f"SELECT *, {int(side is plan.diff.candidate)} AS is_new FROM ({rows})")
        return " UNION ALL ".join(parts)

    def _project(
        self,
        number: int,
        claim: Claim,
        side: SidePlan,
        rows: str,
        scope: str = "true",
        related: bool = False,
    ) -> str:
        """Select a claim's values from some rows, leaving out the rows in which any is NULL."""
        plan, written = self.plan, claim.related_operands if related else claim.operands
        operands = [plan.operand(side, name) for name in written]
        values = zip(plan.values(side, written, claim), value_names(number, claim), strict=True)
        picked = [f"{sql} AS {name}" for sql, name in values]
        if claim.kind == "referenced":
            texts = (plan.change.dialect.text(operand.sql, operand.type) for operand in operands)
            picked += [f"{sql} AS text_{number}_{i}" for i, sql in enumerate(texts)]
        if len(set(re.findall(r"column_\d+", scope))) > MOST_FILTERED:
            scope = f"({plan.change.dialect.opaque.format(scope)})"
        tests = " AND ".join([scope, *(f"{operand.sql} IS NOT NULL" for operand in operands)])
        return f"SELECT {', '.join(picked)} FROM {rows} WHERE {tests}"

    def _value_hash(self, number: int, claim: Claim) -> str:
        values = zip(value_names(number, claim), self.plan.value_types(claim), strict=True)
        return self.plan.change.dialect.hashed(values)

    def _in_buckets(self, number: int, claim: Claim) -> str:
        bucket = self._remainder(self._value_hash(number, claim), BUCKETS)
        return among(bucket, self.buckets[number]) if number in self.buckets else "true"

    def _remainder(self, hashed: str, divisor: int) -> str:
        return self.plan.change.dialect.remainder.format(hashed, divisor)


def value_names(number: int, claim: Claim) -> list[str]:
    return [f"value_{number}_{i}" for i in range(len(claim.operands))]


def among(sql: str, numbers: Collection[int]) -> str:
    return f"{sql} IN ({', '.join(map(str, sorted(numbers)))})" if numbers else "false"


def _without(wanted: str, present: str, names: str) -> str:
    """Select the rows of the small table `wanted` whose values are not in the query `present`.

    The inner join lets the engine skip the parts of a large table that cannot match.
    """
    found = f"SELECT {names} FROM ({present}) scanned SEMI JOIN {wanted} USING ({names})"
    return f"SELECT * FROM {wanted} ANTI JOIN ({found}) matched USING ({names})"
