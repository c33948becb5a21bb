"""`ouda replay`."""

from pathlib import Path
from typing import Annotated

import typer

from ouda_core.cli.arguments import Overwrite, PluginFiles
from ouda_core.cli.deploying import AllowCode, ModelPath, Overrides, SkipUnreadable, job_without_checkpoints
from ouda_core.cli.output import complain, print_table, say

app = typer.Typer()


@app.command()
def replay(
    model: ModelPath,
    target: Annotated[
        str, typer.Argument(metavar="INPUT", help="The log: a folder, list, table or array file.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the page and its table go.")],
    overrides: Overrides = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One for each method; by default the model's own."),
    ] = None,
    source: Annotated[str | None, typer.Option(help="The labelled source, if a method needs it.")] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Labels by id, in place of the log's.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Adapt to each value of this column on its own.")
    ] = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
    plugin: PluginFiles = None,
    allow_code: AllowCode = False,
) -> None:
    """Play a log through source-only and other methods, and say which to use. The model does not change."""
    with job_without_checkpoints():
        from ouda_core.deploy import replaying
        from ouda_core.deploy.request import open_request
        from ouda_core.experiments.report.content import one_line
        from ouda_core.experiments.report.writing import PAGE, write_report
        from ouda_core.support.files import claim

        claim((out := out.expanduser()) / PAGE, overwrite=overwrite)
        request = open_request(
            model,
            target,
            overrides or (),
            source=source,
            labels=labels,
            by=by,
            plugins=plugin or (),
            allow_code=allow_code,
            skip_unreadable=skip_unreadable,
        )
        report = replaying.replay(request, method or (), complain)
        page = write_report(report, out)
    (scope, recommendation), table = report.summary, report.main_tables[0]
    say(f"Wrote {page}\n{scope}\n")
    numbers = [title for title, numeric in zip(table.header, table.numeric, strict=True) if numeric]
    print_table(table.header, [list(map(one_line, row)) for row in table.texts], numbers=numbers)
    say(f"\n{one_line(recommendation)}")
