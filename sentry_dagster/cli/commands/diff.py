from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from sentry_dagster.cli.options import ConfigOption, Format, FormatOption, OutputOption, RowsOption
from sentry_dagster.cli.output import progress, show
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.diff import Tolerance
from sentry_dagster.model.text import count

if TYPE_CHECKING:
    from sentry_dagster.project import Project

_SIDE = (
    "A table's name or a Delta folder, with @vN for a version; a Parquet or CSV path; or "
    "postgresql://HOST/DATABASE#schema.table."
)


def command(
    base: Annotated[str, typer.Argument(metavar="BASE", help=_SIDE)],
    candidate: Annotated[
        str, typer.Argument(metavar="CANDIDATE", help="The same, for the new side.")
    ],
    key: Annotated[
        list[str] | None,
        typer.Option("--key", "-k", metavar="K", help="A key column. Repeat it for each part."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="C", help="A column or field not to compare.")
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(metavar="C=ABS", help="Numbers this close are equal: amount=0.01, or 0.5%."),
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Compare across a rename.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Leave out the rows where this is false.")
    ] = None,
    segment_by: Annotated[
        list[str] | None,
        typer.Option(metavar="C", help="Look for a concentration here. Default: in any column."),
    ] = None,
    sample_pct: Annotated[
        float | None, typer.Option(metavar="N", help="Pair only this percentage of the keys.")
    ] = None,
    max_samples: Annotated[
        int | None, typer.Option(metavar="N", help="Rows to show. 0 shows no value. Default: 5.")
    ] = None,
    memory_limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Spill to disk beyond this. Default: 4GB.")
    ] = None,
    rows: RowsOption = None,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 1 if anything differs, as git does.")
    ] = False,
    csv: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="What a CSV side leaves open: dates=dmy, decimal=, encoding=, separator=, null=.",
        ),
    ] = None,
    transfer_limit: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The most to copy out of a warehouse. Default: 5GB."),
    ] = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Show what differs between two tables, or two versions of one.

    `sentry-dagster diff lake/orders@v3 lake/orders --key order_id`

    Paths need no configuration. A named table brings its settings from sentry.yml, and a flag
    replaces that setting. Without --exit-code, the exit code is 0 whatever is found.
    """
    from sentry_dagster.cli.ticker import ticking
    from sentry_dagster.features.table_diff.workflow import diff
    from sentry_dagster.reports.diff import diff_document

    def project() -> "Project":
        from sentry_dagster.config.load import load_config
        from sentry_dagster.wiring import open_project

        return stack.enter_context(closing(open_project(load_config(config))))

    bounds = _pairs("--tolerance", "amount=0.01", tolerance)
    with ExitStack() as stack, ticking("Comparing"):
        result = diff(
            base,
            candidate,
            project=project,
            keys=key or (),
            ignore=ignore or (),
            tolerance={name: _tolerance(name, text) for name, text in bounds.items()},
            renames=_pairs("--rename", "cost=price", rename),
            where=where,
            segment_by=segment_by or (),
            sample_pct=sample_pct,
            max_samples=max_samples,
            memory_limit=_size(memory_limit) if memory_limit else None,
            rows=rows,
            csv=_pairs("--csv", "dates=dmy", csv),
            transfer_limit=_size(transfer_limit) if transfer_limit else None,
        )
    if rows and result.rows:
        progress(f"Wrote {count(result.rows.differing, 'row')} to {rows}")
    show(result, diff_document(result), format, output)
    if exit_code and (result.moved or result.not_compared):
        raise typer.Exit(1)


def _pairs(flag: str, example: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = text.rpartition("=")
        if not (name and value):
            raise ConfigError(f"{flag} {text!r} needs two parts. Write it like {flag} {example}.")
        if pairs.setdefault(name, value) != value:
            raise ConfigError(f"{flag} is given twice for '{name}'. Keep one.")
    return pairs


def _tolerance(name: str, text: str) -> Tolerance:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ConfigError(
            f"--tolerance {name}={text}: write a number, like 0.01 or 0.5%."
        ) from None
    return Tolerance(rel=number / 100) if text.endswith("%") else Tolerance(number)


def _size(text: str) -> int:
    from sentry_dagster.config.base import parse_size

    return parse_size(text)
