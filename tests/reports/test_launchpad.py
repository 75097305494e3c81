"""Commands and flags, as they read inside Dagster."""

import pytest
import yaml

from sentry_dagster.reports.markdown import inline
from sentry_dagster.reports.ui.launchpad import Launch, Launchpad, in_dagster, launches

REWORDED = {
    "or add --force if it is right.": "or add the field 'force' if it is right.",
    "with --version N or --partition COLUMN=VALUE.": (
        "with the field 'version' or the field 'partition'."
    ),
    "Use `sentry-dagster rollback`.": "Use the job sentry_rollback.",
    "Run `sentry-dagster check a.b.c`, and approve.": "Run the table's checks, and approve.",
    "Undo: sentry-dagster revert t --version 2 --execute && sentry-dagster revert t --version 1": (
        "Undo: the job sentry_revert (table: t, version: 2), then "
        "the job sentry_revert (table: t, version: 1, dry_run: true)"
    ),
    "Edit it: sentry-dagster contract update": "Edit it: sentry-dagster contract update",
    "git fetch --force-with-lease --total": "git fetch --force-with-lease --total",
}


@pytest.mark.parametrize("message", REWORDED)
def test_a_message_names_jobs_and_fields(message):
    assert in_dagster(message) == REWORDED[message]


def test_a_config_keeps_its_values_whatever_they_look_like():
    [launch] = launches("sentry-dagster revert '`a: b`.c.d' --partition 'day=1e5 #' --execute")
    config = yaml.safe_load(launch.run_config)["ops"]["revert"]["config"]
    assert config == {"table": "`a: b`.c.d", "partition": {"day": "1e5 #"}}
    assert launches("sentry-dagster revert t --partition day=1 --partition day=2") == []


def test_a_link_goes_to_the_jobs_own_location_on_the_configured_site():
    link = Launchpad("https://dagster.example/prod/", "a b").link(
        Launch("rebuild", {"table": "t)"})
    )
    start = "[sentry_rebuild](https://dagster.example/prod/locations/a%20b/jobs/sentry_rebuild/"
    assert (inline(link).startswith(start), inline(link).count(")")) == (True, 1)
