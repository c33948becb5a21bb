"""A second engine on the same frozen weights."""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from torch import nn

from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import Learner


def forked(engine: Engine) -> Engine:
    """It goes on from the engine's state. The trunk, the fitted model and the source are shared."""
    live = engine.live.model
    frozen = (
        [] if engine.live.writes_weights else [each for each in live.parameters() if not each.requires_grad]
    )
    memo: dict[int, Any] = {id(each): each for each in (*live.layers, live.drift)}
    memo |= {id(each): nn.Parameter(each.data, requires_grad=False) for each in frozen}
    with engine.random.active(advance=False):
        twin = _around(engine, Learner(deepcopy(live, memo), engine.blueprint.method, engine.blueprint.seed))
    twin.restore(engine.state())
    return twin


def as_fitted(engine: Engine) -> Engine:
    """A view in which the fitted model stands for the live one. It must take no step."""
    twin = _around(engine, engine.fitted)
    twin.steps = 0
    return twin


def _around(engine: Engine, live: Learner) -> Engine:
    twin = copy(engine)
    parts: dict[str, Any] = dict(live.model.encoder.named_children()) | {"head": live.model.head}
    twin.live, twin.network, twin.random = live, replace(engine.network, **parts), copy(engine.random)
    return twin
