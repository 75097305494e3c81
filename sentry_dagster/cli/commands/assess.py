from enum import StrEnum
from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    FailOnOption,
    Format,
    FormatOption,
    OutputOption,
)
from sentry_dagster.cli.output import progress, show
from sentry_dagster.cli.project import opened
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.model.verdict import Verdict


class RulesFrom(StrEnum):
    BASE = "base"
    HEAD = "head"


def command(
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TABLE]...", help="Default: those of --from-git, or else all."),
    ] = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T",
            help="The build to compare with one TABLE, or TABLE=T for each of several.",
        ),
    ] = None,
    pr: Annotated[
        str | None,
        typer.Option(metavar="N", help="The pull request. Default: that of the GitHub run."),
    ] = None,
    from_git: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Assess the tables changed since this branch left REF."),
    ] = None,
    policy_from: Annotated[
        RulesFrom,
        typer.Option(metavar="SIDE", help="Whose sentry.yml and policy apply: base (REF) or head."),
    ] = RulesFrom.BASE,
    bundle_target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The bundle target that names production's tables."),
    ] = None,
    comment: Annotated[
        bool, typer.Option("--comment", help="Keep one comment on the pull request up to date.")
    ] = False,
    comment_key: Annotated[
        str, typer.Option(metavar="KEY", help="Jobs with different keys keep a comment each.")
    ] = "default",
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
) -> None:
    """Review a change: compare its build of each table with production.

    In CI: `sentry-dagster assess --from-git origin/main --pr 42 --comment`
    """
    from sentry_dagster.cli.actions import announce, announce_failure
    from sentry_dagster.features.review.github import current_pull_request
    from sentry_dagster.features.review.pull_request import review_branch
    from sentry_dagster.features.review.workflow import review
    from sentry_dagster.reports.assessment import assessment_document

    event, named = current_pull_request(), tables or []
    pr = (pr or "").removeprefix("#") or event.number
    try:
        candidates = _candidates(named, candidate or [])
        with opened(config) as sentry:
            project = sentry.project
            if from_git is None:
                result = review(project, named, candidates=candidates, pr=pr, commit=event.commit)
            else:
                progress(f"Finding what changed since {from_git}...")
                result = review_branch(
                    project,
                    from_git,
                    named,
                    candidates=candidates,
                    pr=pr,
                    commit=event.commit,
                    base_policy=policy_from is RulesFrom.BASE,
                    bundle_target=bundle_target,
                )
    except Exception as error:
        known = isinstance(error, SentryError)
        message = str(error) if known else "sentry-dagster crashed. The job's log has the cause."
        announce_failure(message, comment=comment, pr=pr, key=comment_key)
        raise
    announce(result, comment=comment, pr=pr, key=comment_key)
    show(result, assessment_document(result), format, output)
    raise typer.Exit(int(result.reaches(fail_on)))


def _candidates(tables: list[str], given: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given:
        table, equals, candidate = text.rpartition("=")
        if not equals and len(tables) != 1:
            raise ConfigError(
                f"Say which table {text} is a build of: name one TABLE, "
                f"or write --candidate TABLE={text}."
            )
        table = table if equals else tables[0]
        if found.setdefault(table, candidate) != candidate:
            raise ConfigError(f"{table} is given two candidates. Keep one.")
    return found
