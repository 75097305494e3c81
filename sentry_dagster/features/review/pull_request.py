"""Reviewing a branch: find the tables it touches, and judge them by the rules of its base."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from sentry_dagster.code_analysis.files import Change, join
from sentry_dagster.code_analysis.secrets import hide_secrets
from sentry_dagster.config.load import Config, load_config
from sentry_dagster.config.yaml_file import read_text
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.features.review.changes.git import Repository
from sentry_dagster.features.review.changes.touched import Touched, touched_tables
from sentry_dagster.features.review.workflow import conclude, review
from sentry_dagster.model.assessment import Assessment
from sentry_dagster.model.text import count, listing
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.project import Project

_MOST_LISTED = 20


def review_branch(
    project: Project,
    base: str,
    tables: Iterable[str] = (),
    *,
    candidates: Mapping[str, str] = MappingProxyType({}),
    pr: str | None = None,
    commit: str | None = None,
    base_policy: bool = True,
    bundle_target: str | None = None,
) -> Assessment:
    """Assess the tables that the working tree changed since it left `base`, and any named.

    With `base_policy`, sentry.yml and the policy are those of `base`, so a branch cannot relax
    the rules that judge it. `commit` is what an approval will cover, by default HEAD.
    """
    own = project.config
    repository = Repository(own.folder)
    change, folder = repository.change(base), repository.path_of(own.folder) or ""
    trusted, base_error = _config_at_base(own, repository, change)
    config = trusted if base_policy and trusted else own
    with ExitStack() as stack:
        if config is not own:
            project = stack.enter_context(closing(project.with_config(config)))
        touched = touched_tables(_targeted(config, bundle_target), project.tables(), change, folder)
        rules, notes = change_findings(trusted or _strict(own), change, touched, folder)
        if base_error:
            notes.insert(0, f"Judged by this branch's own settings: {base_error}")
        elif config is not own:
            notes.insert(0, f"Judged by the settings and policy of {base}, not of this branch.")
        # An approval applies to a commit, so none may apply while there are uncommitted edits.
        commit = None if change.uncommitted - change.untracked else commit or change.head
        if chosen := [*tables, *candidates, *touched.tables]:
            return review(
                project,
                chosen,
                candidates=candidates,
                pr=pr,
                commit=commit,
                rules=rules,
                notes=notes,
            )
        return conclude(project, (), commit=commit, rules=rules, notes=notes)


def change_findings(
    config: Config, change: Change, touched: Touched, folder: str = ""
) -> tuple[list[FiredRule], list[str]]:
    """Return the fired rules and notes that concern the whole change and not one table.

    The rules flag an edit to the policy or settings, and code that could not be traced.
    """
    ci, rules = config.settings.ci, []
    if edited := sorted(set(_own_files(config, folder)) & (change.paths - change.untracked)):
        reason = f"this change edits {listing(edited)}, which decides how changes are judged"
        rules.append(FiredRule("policy-changed", ci.on_policy_change, reason))
    verdict = min(ci.on_unresolved, Verdict.WARN) if touched.everything else ci.on_unresolved
    # These lines quote paths from the code, and a storage path may have a key in it.
    for line in touched.unresolved[:_MOST_LISTED]:
        rules.append(FiredRule("unresolved", verdict, hide_secrets(line)))
    return rules, list(map(hide_secrets, _notes(change, touched)))


def _notes(change: Change, touched: Touched) -> Iterator[str]:
    for line in touched.unresolved[_MOST_LISTED:]:
        yield f"Also unresolved: {line}"
    if touched.unresolved:
        yield (
            "Unresolved code may write tables that were not assessed. List its files under the "
            "`paths` of each table that it writes, or under `ci.unrelated` if it writes none; or "
            "set `ci.bundle_variables` or `dbt_manifest`."
        )
    by_reason: dict[tuple[str, ...], list[str]] = {}
    for table, reasons in touched.tables.items():
        by_reason.setdefault(reasons, []).append(table)
    for reasons, tables in by_reason.items():
        yield f"Assessed {listing(tables, _MOST_LISTED)} because of {'; '.join(reasons[:3])}."
    if not touched.tables:
        yield f"{count(len(change.paths), 'file')} changed, none traced to a protected table."
    for lead, names in [
        ("Also affected, but not protected", touched.unprotected),
        ("Also affected, with names that are partly unknown and match none", touched.partial),
        ("No file is known to write these, so give them `paths`", touched.untraced),
    ]:
        if names:
            yield f"{lead}: {listing(list(names), _MOST_LISTED)}."


def _own_files(config: Config, folder: str) -> Iterator[str]:
    for path in filter(None, [config.path, config.policy_path, config.settings.table_list]):
        yield join(folder, os.path.relpath(path, config.folder))
        yield join(folder, os.path.relpath(path.resolve(), config.folder.resolve()))


def _config_at_base(
    own: Config, repository: Repository, change: Change
) -> tuple[Config | None, str | None]:
    """Load the configuration as it is on the base branch, or return why that failed.

    Files that are not in git are read from disk.
    """
    files = repository.files(change.base)

    def read(path: Path) -> str:
        inside = repository.path_of(path)
        if inside in files.paths:
            return files.read(inside or "")
        if inside in change.after.paths:
            raise ConfigError(f"{inside} is not in it.")
        return read_text(path)

    try:
        config = load_config(own.path, read=read)
    except SentryError as error:
        return None, f"those of the base cannot be used. {error}"
    return (own if config == own else config), None


def _strict(config: Config) -> Config:
    """Force `on_policy_change` to `needs_human`, so that a branch cannot exempt its own
    settings.
    """
    return _with_ci(config, on_policy_change=Verdict.NEEDS_HUMAN)


def _targeted(config: Config, target: str | None) -> Config:
    return _with_ci(config, bundle_target=target) if target else config


def _with_ci(config: Config, **settings: object) -> Config:
    ci = config.settings.ci.model_copy(update=settings)
    return replace(config, settings=config.settings.model_copy(update={"ci": ci}))
