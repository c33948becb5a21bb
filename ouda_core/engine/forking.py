"""A second engine on the same frozen weights."""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from torch import nn

from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import Learner
from ouda_core.monitoring.watch import Watch


def forked(engine: Engine) -> Engine:
    """It goes on from the engine's state. The trunk, the fitted model and the source are shared."""
    live, twin = engine.live.model, copy(engine)
    frozen = (
        [] if engine.live.writes_weights else [each for each in live.parameters() if not each.requires_grad]
    )
    memo: dict[int, Any] = {id(each): each for each in live.layers}
    memo |= {id(each): nn.Parameter(each.data, requires_grad=False) for each in frozen}
    with engine.random.active(advance=False):
        model = deepcopy(live, memo)
        twin.live = Learner(model, engine.blueprint.method)
    parts: dict[str, Any] = dict(model.encoder.named_children()) | {"head": model.head}
    twin.network, twin.random, twin.watch = replace(engine.network, **parts), copy(engine.random), Watch()
    twin.watch.gauge = engine.watch.gauge
    twin.restore(engine.state())
    return twin
