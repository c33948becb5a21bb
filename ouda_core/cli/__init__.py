"""The `ouda` command. Commands import what they need when they run, so that help and lists are quick."""

import sys
from typing import Annotated

import typer

import ouda_core
from ouda_core.cli import authoring, deploying, discover, replaying, reporting, running, scoring, sweeping
from ouda_core.cli.output import complain, say
from ouda_core.support.errors import UserError

app = typer.Typer(
    help="Keep a trained classifier accurate while its input drifts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (running, deploying, replaying, scoring, sweeping, reporting, discover, authoring):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"ouda {ouda_core.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 2 when the user's input is at fault, and 1 otherwise."""
    try:
        app(arguments, prog_name="ouda")
    except UserError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        complain(f"Error: {error}")
        sys.exit(1)
