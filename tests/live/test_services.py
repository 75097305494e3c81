"""The limits that the imitations of Slack, Teams and GitHub assume. Each test posts a message."""

import pytest

from sentry_dagster.config.alerts import AlertSettings
from sentry_dagster.features.review.github import GitHub
from sentry_dagster.model.acceptance import Alert
from sentry_dagster.model.assessment import Verdict
from sentry_dagster.outlets.webhooks import send
from tests.live.test_workspace import given

pytestmark = pytest.mark.live


@pytest.mark.parametrize("kind", ["slack", "teams"])
def test_the_longest_alert_is_accepted(kind):
    """`send` raises if the service refuses it."""
    url = given(f"SENTRY_LIVE_{kind.upper()}", "the webhook of a channel for tests")
    long = "売上" * 2000
    about = {"notify": (long,), "stale": (long,), "next_step": "This is a test."}
    alert = Alert("held", "main.sales.orders", 3, "a1", Verdict("block"), long, **about)
    send(AlertSettings(type=kind, url=url), alert)


def test_a_comment_is_edited_in_place(monkeypatch):
    pull = given("SENTRY_LIVE_PULL", "a pull request for tests, like owner/repository#7")
    repository, _, number = pull.partition("#")
    monkeypatch.setenv("GITHUB_REPOSITORY", repository)
    monkeypatch.setenv(
        "GITHUB_TOKEN", given("SENTRY_LIVE_GITHUB_TOKEN", "a token that may comment")
    )
    github = GitHub.from_environment()
    first, second = (
        github.keep_comment(number, text, "live") for text in ("A test.", "x" * 60_000)
    )
    assert first == second
