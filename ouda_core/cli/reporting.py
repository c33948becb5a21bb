"""`ouda report`."""

from pathlib import Path
from typing import Annotated

import typer

from ouda_core.cli.arguments import PluginFiles
from ouda_core.cli.output import long_job, print_table, say

app = typer.Typer()


@app.command()
def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The `--out` of a run, a sweep or `ouda adapt`.")
    ],
    validator: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="What picks a sweep's setting without labels. Repeat it to compare several."
        ),
    ] = None,
    plugin: PluginFiles = None,
) -> None:
    """Write a page of tables and figures, and each of them as files, to DIR/report."""
    with long_job():
        from ouda_core.experiments.report.content import one_line
        from ouda_core.experiments.report.writing import folder_of, read_report, write_report

        folder = folder_of(folder.expanduser())
        try:
            content = read_report(folder, validator or (), plugin or ())
            page = write_report(content, folder / "report")
        except KeyboardInterrupt as stop:
            raise KeyboardInterrupt("Interrupted. Give the command again for the whole report.") from stop
    for line in content.summary:
        say(one_line(line))
    for table in content.main_tables:
        say(f"\n{one_line(table.caption)}")
        numbers = [title for title, numeric in zip(table.header, table.numeric, strict=True) if numeric]
        print_table(table.header, [list(map(one_line, row)) for row in table.texts], numbers=numbers)
        for line in table.notes:
            say(line)
    say(f"\nWrote {page}")
