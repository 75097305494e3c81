from typing import Annotated

import typer

from sentry_dagster.cli.options import ConfigOption, Format, FormatOption, TablesArgument
from sentry_dagster.cli.output import progress, show
from sentry_dagster.cli.project import opened
from sentry_dagster.errors import ConfigError


def command(
    tables: TablesArgument = None,
    interval: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Between rounds. Default: sensors.drift.interval, 30s."),
    ] = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Check each table whenever it has new data, until interrupted. It needs no Dagster.

    It honours `check_interval` and `settle_for`, and sends the alerts.
    """
    import time
    from datetime import UTC, datetime

    from sentry_dagster.acceptance.watch import Watch
    from sentry_dagster.config.base import parse_duration
    from sentry_dagster.model.assessment import Assessment
    from sentry_dagster.model.text import count
    from sentry_dagster.reports.running import watched_document

    with opened(config) as sentry:
        default = sentry.project.config.settings.sensors.drift.interval
        seconds = (default if interval is None else parse_duration(interval)).total_seconds()
        if not seconds:
            raise ConfigError("--interval should be longer than 0. Write it like 30s or 5m.")
        watch = Watch(sentry.project, tables or ())
        progress(f"Watching {count(len(watch.tables), 'table')} every {seconds:g} s. Ctrl-C stops.")
        while True:
            for table in watch.round():
                document = watched_document(table, datetime.now(UTC))
                show(Assessment(table.id, "run", (table,)), document, format)
            sentry.close()  # Left open, it could keep a warehouse awake or a file locked.
            time.sleep(seconds)
