"""Checks and hypothesis strategies for your own components. Needs the `testing` extra."""

try:
    import hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ouda_core.testing needs hypothesis: install it with `pip install hypothesis`", name=error.name
    ) from error

from ouda_core.testing.conformance import check_component, parametrize_with_checks
from ouda_core.testing.lemmas import check_lemmas
from ouda_core.testing.metrics import check_metric
from ouda_core.testing.strategies import distributions, generators, hypothesis_classes, samples

__all__ = [
    "check_component",
    "check_lemmas",
    "check_metric",
    "distributions",
    "generators",
    "hypothesis_classes",
    "parametrize_with_checks",
    "samples",
]
