from pathlib import Path
from typing import Annotated

import typer

from sentry_dagster.cli.options import Format, FormatOption, OutputOption
from sentry_dagster.cli.output import progress, show


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where to write the example project.")
    ] = Path("sentry-demo"),
    ui: Annotated[bool, typer.Option("--ui", help="Then open the Dagster UI on the runs.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For --ui.")] = 3000,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Run a worked example on local Delta tables: a bad load is caught, held and undone."""
    from sentry_dagster.demo.folder import write_project
    from sentry_dagster.demo.report import demo_document
    from sentry_dagster.demo.story import play
    from sentry_dagster.demo.ui import serve

    write_project(folder)
    result = play(folder.resolve(), progress)
    show(result, demo_document(result), format, output)
    if ui:
        serve(folder.resolve(), port, progress)
