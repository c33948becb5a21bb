"""Arguments that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

ConfigWords = Annotated[
    list[str] | None,
    typer.Argument(metavar="[RECIPE or FILE] [key=value ...]", help="A config, and dotted overrides."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint, if there is one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="Also load this Python file as a plugin."),
]


def config_and_overrides(words: list[str] | None) -> tuple[str | None, list[str]]:
    # Unlike pathlib's, this does not raise for an override that is too long to be a file's name.
    if words and ("=" not in words[0] or os.path.isfile(words[0])):  # noqa: PTH113
        return words[0], words[1:]
    return None, words or []
