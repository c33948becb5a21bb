"""The `ouda` command. Commands import what they need when they run, so that help and lists are quick."""

import sys

import typer

from ouda_core.cli import authoring, deploying, discover, reporting, running, sweeping
from ouda_core.cli.output import complain
from ouda_core.support.errors import UserError

app = typer.Typer(
    help="Keep a trained classifier accurate while its input drifts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (running, deploying, sweeping, reporting, discover, authoring):
    app.add_typer(commands.app)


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
