"""The entry point: finds the command, and turns what it raises into an exit code."""

import importlib
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sentry_dagster.cli import commands
from sentry_dagster.cli.output import logged_as_progress, progress
from sentry_dagster.errors import ConfigError, SentryError, abridged

PROGRAM = "sentry-dagster"
_HELP = ["--help", "-h"]
_PANELS = {
    "Start": ("demo", "init", "propose", "doctor"),
    "Judge a change": (
        "diff",
        "assess",
        "check",
        "audit",
        "impact",
        "preview",
        "backtest",
        "learned",
    ),
    "Handle a hold": (
        "status",
        "show",
        "history",
        "revert",
        "rollback",
        "approve",
        "publish",
        "bypass",
    ),
    "Automate": ("gate", "watch", "run", "mcp", "write-back"),
    "Schemas and code": ("contract", "declare", "plan", "apply", "scan"),
}
_PANEL_OF = {name: panel for panel, names in _PANELS.items() for name in names}


class _Commands(Mapping[str, Any]):
    """The modules of `commands`, each imported when it is asked for."""

    def __init__(self) -> None:
        found = [
            module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)
        ]
        self._names = [name for name in dict.fromkeys([*_PANEL_OF, *found]) if name in found]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        module = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
        holder = typer.Typer(rich_markup_mode="markdown")
        panel = _PANEL_OF.get(name, "Upkeep")
        if hasattr(module, "app"):
            holder.add_typer(module.app, name=name, rich_help_panel=panel, no_args_is_help=True)
        else:
            holder.command(name, rich_help_panel=panel)(module.command)
        return _with_plain_flags(typer.main.get_group(holder).commands[name])


def _with_plain_flags(command: Any) -> Any:
    """Keep the help from showing `<bool>` after a flag, as if the flag took a value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=_HELP)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    if isinstance(command, TyperGroup) and not isinstance(command, _Group):
        for subcommand in command.commands.values():
            _with_plain_flags(subcommand)
    return command


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**{**settings, "commands": _Commands()})


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        raise typer.Exit


app = typer.Typer(
    cls=_Group,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": _HELP},
    epilog="Exit codes: 0 below `--fail-on`, 1 at or above it, 2 for an error, 130 if interrupted.",
)


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Change safety for Databricks and Delta tables: what a change did to the data, who is hurt,
    whether it is safe, and how to undo it.

    New here? `sentry-dagster demo` runs a worked example, with no account.
    """


def _require_text(arguments: Sequence[str]) -> None:
    """Refuse an argument with bytes that Python could not decode, since it could not be stored."""
    for argument in arguments:
        if "\0" in argument:
            raise ConfigError(f"{argument!r} has a NUL character. Remove it.")
        if re.search("[\udc80-\udcff]", argument):
            raise ConfigError(f"'{argument}' is not valid text. Set the terminal to UTF-8.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. A crash exits 2, because 1 means a verdict."""
    try:
        _require_text(sys.argv[1:] if arguments is None else arguments)
        with logged_as_progress():
            root = _with_plain_flags(typer.main.get_command(app))
            root.main(arguments, PROGRAM, windows_expand_args=False)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            raise
        return stop.code or 0
    except KeyboardInterrupt:
        return 130
    except SentryError as error:
        progress(f"Error: {error}")
        return 2
    except BaseException as error:  # noqa: BLE001 (a panic in Rust is no `Exception`)
        if isinstance(error, OSError) and error.errno and error.filename:
            path = abridged(str(error.filename))
            progress(f"Error: Cannot use {path}: {error.strerror}. Check the path.")
        else:
            progress(f"{traceback.format_exc()}This is a fault in {PROGRAM}. Please report it.")
        return 2
    return 0
