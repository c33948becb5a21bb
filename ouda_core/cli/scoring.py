"""`ouda score`, and how labels' findings are put."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ouda_core.cli.arguments import PluginFiles
from ouda_core.cli.output import print_table, say

if TYPE_CHECKING:
    from ouda_core.serving.quality import Comparison

app = typer.Typer()
_STYLES = {"log loss": ".3f", "calibration error": ".1f", "AUC": ".3f"}


@app.command()
def score(
    answers: Annotated[Path, typer.Argument(metavar="ANSWERS", help="The CSV of `ouda adapt`.")],
    labels: Annotated[str, typer.Argument(metavar="LABELS", help="A table of ids and their true classes.")],
    plugin: PluginFiles = None,
) -> None:
    """Score answers as they were served, beside the source model's, by labels that came later."""
    from ouda_core.config.components import Resolver
    from ouda_core.config.document import Document
    from ouda_core.deploy import scoring
    from ouda_core.deploy.request import data_set
    from ouda_core.registry.catalogue import Registry

    document = Document.of({}).with_values([data_set("labels", labels)])
    resolver = Resolver(document, Registry(plugin or ()))
    found = scoring.score(resolver, answers.expanduser(), document.data["labels"])
    accuracies = (found.comparison.served_accuracy, found.comparison.source_accuracy)
    rows = [
        (name, f"{accuracy:.1f}", f"{balanced:.1f}")
        for name, accuracy, balanced in zip(
            ("as served", "source model"), accuracies, found.balanced, strict=True
        )
    ]
    print_table(("answers", "accuracy", "balanced"), rows, numbers=("accuracy", "balanced"))
    say(verdict(found.comparison))
    if found.quality:
        figures = (f"{name} {value:{_STYLES[name]}}" for name, value in found.quality.items())
        say(f"The served probabilities: {', '.join(figures)}.")
    for note in found.notes:
        say(f"Note: {note}")


def verdict(comparison: "Comparison") -> str:
    low, high = comparison.gain_interval
    finding = "helped" if low > 0 else "did harm" if high < 0 else "made no difference that they can show"
    return (
        f"On {comparison.samples:,} labelled samples, the served answers score "
        f"{comparison.served_accuracy:.1f} and the source model's {comparison.source_accuracy:.1f}. "
        f"The 95% interval of the gain is {low:+.1f} to {high:+.1f} points: adaptation {finding}."
    )
