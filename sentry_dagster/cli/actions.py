"""Reporting an outcome to GitHub Actions. A failure to report never changes the exit code."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from sentry_dagster.cli.output import progress
from sentry_dagster.code_analysis.secrets import hide_secrets
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.features.review import github
from sentry_dagster.model.assessment import Assessment
from sentry_dagster.reports.pull_request import (
    failure_markdown,
    pull_request_markdown,
    step_outputs,
)


def announce(
    assessment: Assessment, *, comment: bool = False, pr: str | None = None, key: str = "default"
) -> None:
    """Write the step summary and outputs, and post or update the comment if `comment` is set."""
    markdown = partial(pull_request_markdown, assessment, run=github.run_url())
    _announce(markdown, step_outputs(assessment), comment, pr, key)


def announce_failure(message: str, *, comment: bool, pr: str | None, key: str) -> None:
    markdown = failure_markdown(hide_secrets(message), github.run_url())
    _announce(lambda _: markdown, {"verdict": "error"}, comment, pr, key)


def _announce(
    markdown: Callable[[int], str],
    outputs: Mapping[str, str],
    comment: bool,
    pr: str | None,
    key: str,
) -> None:
    if github.has_summary():
        with _optional("the step summary was not written"):
            github.write_summary(markdown(github.MAX_SUMMARY_BYTES))
    with _optional("the step's outputs were not written"):
        github.write_outputs(outputs)
    if comment:
        with _optional("the comment was not posted"):
            if pr is None:
                raise ConfigError("There is no pull request. Give --pr N.")
            client = github.GitHub.from_environment()
            address = client.keep_comment(pr, markdown(github.MAX_COMMENT_BYTES), key)
            progress(f"Commented: {address}")


@contextmanager
def _optional(loss: str) -> Iterator[None]:
    try:
        yield
    except SentryError as error:
        progress(f"Warning: {loss}. {error}")
