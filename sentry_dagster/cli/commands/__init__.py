"""One module for each command, found by its file name.

A module defines the function `command`, or for a group a `typer.Typer` called `app`. `--help`
imports every module, so each imports its workflow and its report inside the function.
"""
