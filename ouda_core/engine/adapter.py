"""The Python face of the engine."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ouda_core.config.plan import plan_source
from ouda_core.config.reading import ConfigLike, open_config
from ouda_core.engine.engine import Engine
from ouda_core.engine.fitting import fit
from ouda_core.engine.isolation import choose_device, plain_mode
from ouda_core.engine.model_file import read_model, restore_engine, save_model, saved_blueprint
from ouda_core.inputs.prepare import prepare_batch


class Adapter:
    """A classifier that adapts to the batches that it answers. Make one with `fit` or `load`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.notices: list[str] = []
        """What the last step had to report."""

    @classmethod
    def fit(cls, config: ConfigLike = None, *overrides: str) -> "Adapter":
        """Run the source stage of a config file, a recipe or a mapping."""
        plan = plan_source(open_config(config, overrides))
        return cls(fit(plan.blueprint, plan.source.samples, plan.config)[0])

    @classmethod
    def load(cls, path: str | Path, *, device: str = "auto", plugins: Sequence[str | Path] = ()) -> "Adapter":
        chosen = choose_device(device)
        with plain_mode(chosen):
            saved = read_model(Path(path).expanduser())
            return cls(
                restore_engine(saved, saved_blueprint(saved, [Path(each) for each in plugins]), chosen)
            )

    def save(self, path: str | Path) -> None:
        save_model(self._engine, Path(path).expanduser())

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of the probabilities."""
        return self._engine.blueprint.classes

    def step(self, batch: Any) -> Tensor:
        """Adapt to the batch, and return its probabilities, samples × classes."""
        inputs = self._prepare(batch)
        self.notices = []
        if len(inputs) == 0:
            return torch.empty(0, len(self.classes))
        outcome = self._engine.step(self._engine.trunk(inputs), inputs)
        self.notices = [notice.message for _, notice in outcome.notices]
        for memory, notice in outcome.notices:
            if memory is None:
                warnings.warn(notice.message, RuntimeWarning, stacklevel=2)
        return outcome.logits.softmax(1).cpu()

    def predict(self, batch: Any, *, adapted: bool = True) -> Tensor:
        """Probabilities for each sample on its own, changing nothing; the source model's if not `adapted`."""
        inputs = self._prepare(batch)
        if len(inputs) == 0:
            return torch.empty(0, len(self.classes))
        return self._engine.answer(self._engine.trunk(inputs), fitted=not adapted).logits.softmax(1).cpu()

    def reset(self) -> None:
        """Return exactly to the model as fitted."""
        self._engine.reset()

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of all that changes on the stream, the random state included."""
        return {key: value.detach().clone() for key, value in self._engine.state().items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._engine.restore(state)

    def _prepare(self, batch: Any) -> Tensor:
        with plain_mode(self._engine.device):
            return prepare_batch(batch, self._engine.blueprint.inputs, self._engine.network.preprocessing)
