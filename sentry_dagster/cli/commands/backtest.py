from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TableArgument,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    table: TableArgument,
    limit: Annotated[int, typer.Option(min=1, help="The most commits to replay.")] = 50,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Replay a table's history through the policy. It changes nothing."""
    from sentry_dagster.features.setup.report import backtest_document

    with opened(config) as sentry:
        result = sentry.backtest(table, limit)
    show(result, backtest_document(result), format, output)
