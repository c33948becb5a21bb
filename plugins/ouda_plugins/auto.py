"""The default method."""

from ouda_core import Facts


def choose(facts: Facts) -> str:
    """The first paper's best method."""
    return "mcc-sfd"
