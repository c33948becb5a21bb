"""The public API. Names are imported on first use, so that listing plugins loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ouda_core.adapter import Adapter
    from ouda_core.experiments.run import run
    from ouda_core.inputs.images import read_image
    from ouda_core.interfaces.backbone import Backbone, Network, Preprocessing
    from ouda_core.interfaces.batches import Answer, Embedded, Reference
    from ouda_core.interfaces.dataset import Dataset, InputSpec, Samples
    from ouda_core.interfaces.discrepancy import Discrepancy
    from ouda_core.interfaces.facts import Facts
    from ouda_core.interfaces.method import Aligner, Memory, Notice
    from ouda_core.interfaces.model import Layer, Model
    from ouda_core.interfaces.state import Stateful
    from ouda_core.interfaces.stream import Delivery, Stream, TargetLayout
    from ouda_core.monitoring.health import Health
    from ouda_core.registry.hooks import Entry, hookimpl
    from ouda_core.support.errors import UserError
    from ouda_core.toolkit.decay import decayed
    from ouda_core.toolkit.neighbours import NeighbourIndex

_MODULES = {
    "adapter": ("Adapter",),
    "experiments.run": ("run",),
    "inputs.images": ("read_image",),
    "interfaces.backbone": ("Backbone", "Network", "Preprocessing"),
    "interfaces.batches": ("Answer", "Embedded", "Reference"),
    "interfaces.dataset": ("Dataset", "InputSpec", "Samples"),
    "interfaces.discrepancy": ("Discrepancy",),
    "support.errors": ("UserError",),
    "interfaces.facts": ("Facts",),
    "interfaces.method": ("Aligner", "Memory", "Notice"),
    "interfaces.model": ("Layer", "Model"),
    "monitoring.health": ("Health",),
    "toolkit.neighbours": ("NeighbourIndex",),
    "interfaces.state": ("Stateful",),
    "interfaces.stream": ("Delivery", "Stream", "TargetLayout"),
    "toolkit.decay": ("decayed",),
    "registry.hooks": ("Entry", "hookimpl"),
}

__all__ = [
    "Adapter",
    "Aligner",
    "Answer",
    "Backbone",
    "Dataset",
    "Delivery",
    "Discrepancy",
    "Embedded",
    "Entry",
    "Facts",
    "Health",
    "InputSpec",
    "Layer",
    "Memory",
    "Model",
    "NeighbourIndex",
    "Network",
    "Notice",
    "Preprocessing",
    "Reference",
    "Samples",
    "Stateful",
    "Stream",
    "TargetLayout",
    "UserError",
    "decayed",
    "hookimpl",
    "read_image",
    "run",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module(f"{__name__}.support.versions").VERSION
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
