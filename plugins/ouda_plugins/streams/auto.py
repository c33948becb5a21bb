"""The default stream follows the data."""

from ouda_core import Facts


def choose(facts: Facts) -> str:
    """`ordered` for a table, whose rows come in the order of time; otherwise `shuffled`."""
    return "shuffled" if facts.inputs.columns is None else "ordered"
