"""The policy: rules, their conditions, and the default. docs/policy.md gives their meaning."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from sentry_dagster.config.base import Names, Settings, as_list, problem
from sentry_dagster.config.yaml_file import parse_yaml
from sentry_dagster.model.load import Aspect, LoadSeverity
from sentry_dagster.model.schema import Severity
from sentry_dagster.model.verdict import Context, Verdict

DEFAULT_POLICY = """\
default: pass
notify_owners_on: needs_human
rules:
  - {name: fan-out, when: {duplicate_keys: true}, then: block}

  - {name: diff-failed, when: {diff_error: true}, then: needs_human}
  - {name: breaking-schema, when: {schema_severity: BREAKING}, then: needs_human}
  - {name: rows-removed, when: {removed_pct_gt: 1}, then: needs_human}
  - {name: extreme-load, when: {context: run, load_anomaly: extreme}, then: needs_human}
  - {name: unknown-reach, when: {context: review, lineage_error: true}, then: needs_human}
  - {name: pii, when: {context: review, tag: pii, any_change: true}, then: needs_human}
  - name: certified-downstream
    when: {context: review, downstream_tag: certified, any_change: true}
    then: needs_human

  - {name: schema-warning, when: {schema_severity: WARNING}, then: warn}
  - {name: null-keys, when: {null_keys: true}, then: warn}
  - {name: duplicate-rows, when: {duplicate_rows: true}, then: warn}
  - {name: unknown-lineage, when: {lineage_error: true}, then: warn}
  - {name: rows-changed, when: {changed_pct_gt: 10}, then: warn}
  - {name: unusual-load, when: {context: run, load_anomaly: unusual}, then: warn}
  - {name: total-moved, when: {context: review, sum_change_pct_gt: 5}, then: warn}
  - name: dashboard-downstream
    when: {context: review, downstream_kind: dashboard, any_change: true}
    then: warn
  - name: wide-reach
    when: {context: review, downstream_count_gt: 25, any_change: true}
    then: warn
"""

LOAD_RULES = ("extreme-load", "unusual-load")
"""The default rules on loads."""

PER_COLUMN = (
    *("sum_change_pct_gt", "sum_change_pct_lt", "null_increase_gt", "null_increase_lt"),
    *("any_change", "column_tag"),
    *("column_removed", "column_added", "column_type_changed", "schema_severity", "load_anomaly"),
)
"""The conditions that `column` narrows."""

Threshold = Annotated[float, Field(ge=0)]
Tag = str | Annotated[dict[str, str | bool], Field(min_length=1)]
TagTests = Annotated[
    tuple[Tag, ...],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=Tag | list[Tag]),
]
Aspects = Annotated[
    tuple[Aspect, ...],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=Aspect | list[Aspect]),
]


class When(Settings):
    """A rule's conditions. All of them must match; a list matches when any of its items does."""

    noun: ClassVar[str] = "condition"

    context: Context | None = None
    table: Names | None = Field(None, min_length=1)
    column: str | None = None
    tag: TagTests | None = None
    column_tag: TagTests | None = None
    downstream_tag: TagTests | None = None
    downstream_kind: Names | None = Field(None, min_length=1)
    downstream_count_gt: Threshold | None = None
    downstream_count_lt: Threshold | None = None
    lineage_error: bool | None = None
    diff_error: bool | None = None
    any_change: bool | None = None
    removed_pct_gt: Threshold | None = None
    removed_pct_lt: Threshold | None = None
    added_pct_gt: Threshold | None = None
    added_pct_lt: Threshold | None = None
    changed_pct_gt: Threshold | None = None
    changed_pct_lt: Threshold | None = None
    row_count_change_pct_gt: Threshold | None = None
    row_count_change_pct_lt: Threshold | None = None
    row_count_drop_pct_gt: Threshold | None = None
    row_count_drop_pct_lt: Threshold | None = None
    sum_change_pct_gt: Threshold | None = None
    sum_change_pct_lt: Threshold | None = None
    null_increase_gt: Threshold | None = None
    null_increase_lt: Threshold | None = None
    column_removed: bool | None = None
    column_added: bool | None = None
    column_type_changed: bool | None = None
    schema_severity: (
        Annotated[Severity, BeforeValidator(lambda value: str(value).upper())] | None
    ) = None
    duplicate_keys: bool | None = None
    null_keys: bool | None = None
    duplicate_rows: bool | None = None
    expectation_failures_gt: Threshold | None = None
    expectation_failures_lt: Threshold | None = None
    load_anomaly: LoadSeverity | None = None
    aspect: Aspects | None = None

    @model_validator(mode="after")
    def _meaningful(self) -> Self:
        if not self.model_fields_set:
            raise problem("a rule needs a condition. For every change, use `any_change: true`.")
        if self.column and not self.model_fields_set.intersection(PER_COLUMN):
            raise problem(f"`column` needs one of these beside it: {', '.join(PER_COLUMN)}.")
        if self.aspect and not self.load_anomaly:
            raise problem("`aspect` needs `load_anomaly` beside it.")
        return self


When.never_empty = tuple(When.model_fields)  # Dropping a condition would change its rule.


class Rule(Settings):
    never_empty = ("then",)

    name: str = Field("", description="Shown in reports. Default: its conditions.")
    description: str | None = None
    when: When
    then: Verdict = Verdict.WARN


def _spell(rule: Rule) -> str:
    """Make a name for an unnamed rule from its verdict and conditions.

    Unlike a position in the list, this name stays the same when other rules are added or removed.
    """
    conditions = rule.when.model_dump(mode="json", exclude_none=True)
    said = (name if value is True else f"{name}={value}" for name, value in conditions.items())
    return f"{rule.then} on {', '.join(said)}"


class Policy(Settings):
    """The most severe matching rule sets the verdict, and `default` applies when none matches."""

    never_empty = ("default",)

    default: Verdict = Verdict.PASS
    notify_owners_on: Verdict = Verdict.NEEDS_HUMAN
    rules: tuple[Rule, ...] = ()
    include_default: bool = Field(False, description="Add the default rules not named here.")
    _inherited: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        """Require distinct rule names, because approvals and holds refer to rules by name."""
        rules = [rule.model_copy(update={"name": rule.name or _spell(rule)}) for rule in self.rules]
        seen: set[str] = set()
        for index, rule in enumerate(rules):
            if rule.name in seen:
                raise problem(f"two rules are named '{rule.name}'. Rename one.", "rules", index)
            seen.add(rule.name)
        if self.include_default or "rules" not in self.model_fields_set:
            inherited = [rule for rule in default_policy().rules if rule.name not in seen]
            self._inherited = frozenset(rule.name for rule in inherited)
            rules += inherited
        object.__setattr__(self, "rules", tuple(rules))
        return self

    def without_inherited(self, names: Collection[str]) -> Self:
        """The policy without these default rules, unless it writes them out itself."""
        dropped = self._inherited.intersection(names)
        return self._keeping(rule for rule in self.rules if rule.name not in dropped)

    def without_defaults(self, names: Collection[str]) -> Self:
        """The policy without these default rules, unless it has changed them."""
        dropped = [rule for rule in default_policy().rules if rule.name in names] if names else []
        return self._keeping(rule for rule in self.rules if rule not in dropped)

    def _keeping(self, rules: Iterable[Rule]) -> Self:
        return self.model_copy(update={"rules": tuple(rules)})


@cache
def default_policy() -> Policy:
    policy = Policy.model_validate(parse_yaml(DEFAULT_POLICY, "the default policy").value)
    policy._inherited = frozenset(rule.name for rule in policy.rules)
    return policy
