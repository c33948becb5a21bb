"""The oldest rule: what still works on the source."""

from collections.abc import Sequence

from ouda_core import Candidate, Validator


class SourceAccuracy(Validator):
    """The accuracy on the source samples that `hold_out` kept from training.

    It sees what a model has forgotten, and nothing of what it has learnt about the target.
    """

    needs_hold_out = True

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        return [each.source_accuracy or 0.0 for each in candidates]
