"""Tells ouda what this package offers. Every command imports this module, so it loads no torch."""

from ouda_core import Entry, hookimpl


@hookimpl
def ouda_register() -> list[Entry]:
    summary = "Recall a class-balanced sample of source features"
    return [Entry("memory", "reservoir", "ouda_example_memory.reservoir:Reservoir", summary)]
