"""The Python face of the engine."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ouda_core.config.document import Document
from ouda_core.config.plan import open_with_data, plan_source
from ouda_core.config.reading import ConfigLike
from ouda_core.config.validation import validated
from ouda_core.engine.engine import Engine
from ouda_core.engine.undo import copy_of
from ouda_core.fitting import wrapping
from ouda_core.fitting.stage import fit_plan
from ouda_core.inputs.prepare import prepare_batch
from ouda_core.inputs.table import Inputs
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.jobs.driver import Driver
from ouda_core.registry.catalogue import Registry
from ouda_core.saving.export import exported_weights, left_behind
from ouda_core.saving.loading import Loader, LoadSettings
from ouda_core.saving.model_file import read_model, save_model
from ouda_core.support.errors import UserError
from ouda_core.support.files import claim
from ouda_core.support.isolation import exclusive, plain_mode


class Adapter:
    """A classifier that adapts to the batches that it answers. Make one with `fit`, `wrap` or `load`.

    Any thread may call it. The calls of all adapters in a process take turns.
    """

    def __init__(self, engine: Engine, registry: Registry, notices: Iterable[str] = ()) -> None:
        self._engine = engine
        self._driver = Driver(engine, registry.observers)
        self._samples = 0
        self._written: set[Path] = set()
        self.notices = [*notices, *engine.notes]
        """What the last `fit`, `wrap`, `load`, `step` or `export` had to report."""

    @classmethod
    @exclusive()
    def fit(cls, config: ConfigLike = None, *overrides: str) -> "Adapter":
        """Run the source stage of a config file, a recipe or a mapping.

        A mapping's `source` may be in memory: `(X, y)`, a torch `Dataset` or a `DataLoader`.
        """
        plan = plan_source(open_with_data(config, overrides))
        return cls(
            fit_plan(plan)[0], plan.resolver.registry, plan.source.samples.notes if plan.source else ()
        )

    @classmethod
    @exclusive()
    def wrap(
        cls,
        module: Any,
        head: str | None = None,
        *,
        source: Any = None,
        classes: Sequence[str] | Mapping[int, str] | None = None,
        preprocessing: Preprocessing | None = None,
        shape: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        method: str | Mapping[str, Any] = "auto",
        factory: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "float32",
        compile: bool = False,
        plugins: Sequence[str | Path] = (),
    ) -> "Adapter":
        """Adapt a trained classifier: a copy of an `nn.Module`, or anything with `predict_proba`.

        Nothing is retrained. `source` is `(X, y)`, a torch `Dataset` or batches, and is read once.
        The layer `head` gives a module's logits, and `shape` is that of one input. `classes` as a mapping
        from positions in the head to names limits the answers to those.
        `factory` names a function that builds the module, so that a saved model can load without it.
        """
        settings = {
            "method": method,
            "seed": seed,
            "device": device,
            "precision": precision,
            "compile": compile,
            "plugins": list(plugins),
        }
        return cls(
            *wrapping.wrap(
                module,
                settings,
                head=head,
                source=source,
                classes=classes,
                shape=shape,
                preprocessing=preprocessing,
                factory=factory,
            )
        )

    @classmethod
    @exclusive()
    def load(
        cls,
        path: str | Path,
        *,
        method: str | Mapping[str, Any] | None = None,
        source: Any = None,
        module: Any = None,
        allow_code: bool = False,
        device: str = "auto",
        precision: str = "float32",
        compile: bool = False,
        plugins: Sequence[str | Path] = (),
    ) -> "Adapter":
        """Go on where a saved model stopped or, with another `method`, from its fitted weights.

        `source` is a data set as a config names it, or data in memory. A network of your own needs a
        `module` of its kind, whose weights do not matter, or leave to import its factory. A wrapped
        estimator needs that same fitted estimator as `module`.
        """
        named = isinstance(source, str | Path | Mapping)
        document = Document.of(
            {
                "method": method,
                "source": source if named else None,
                "device": device,
                "precision": precision,
                "compile": compile,
                "plugins": list(plugins),
            }
        )
        loader = Loader(
            read_model(Path(path).expanduser()),
            document,
            validated(LoadSettings, document.data, document, ()),
            allow_code=allow_code,
            module=module,
            batches=None if named else source,
        )
        return cls(loader.engine(), loader.resolver.registry, loader.notes)

    @exclusive()
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model as one file. Only a file that this adapter wrote is replaced unasked."""
        file = Path(path).expanduser().resolve()
        claim(file, overwrite=overwrite or file in self._written, way_out="give `overwrite=True`")
        save_model(self._engine, file)
        self._written.add(file)

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of the probabilities."""
        return self._engine.blueprint.classes

    @property
    def folder(self) -> Path | None:
        """Where observers put their files. Unless it is set, the first one gets a new temporary folder."""
        return self._driver.folder

    @folder.setter
    def folder(self, path: str | Path) -> None:
        (folder := Path(path).expanduser().resolve()).mkdir(parents=True, exist_ok=True)
        self._driver.folder = folder

    @exclusive()
    def step(self, batch: Any) -> Tensor:
        """Adapt to the batch, and return its probabilities, samples × classes."""
        if len(inputs := self._prepared(batch)) == 0:
            self.notices = []
            return torch.empty(0, len(self.classes))
        with self._driver.step(self._engine.receive(inputs)) as step:
            self._samples += len(inputs)
            self.notices = [notice.message for _, notice in step.outcome.notices]
        for memory, notice in step.outcome.notices:
            if memory is None:
                warnings.warn(notice.message, RuntimeWarning, stacklevel=3)
        return step.probabilities

    @exclusive()
    def finish(self) -> None:
        """Tell the observers that the stream has ended, so that they can close their files."""
        self._driver.finish(self._driver.result(stream="in order", samples=self._samples, notes=[]))

    @exclusive()
    def predict(self, batch: Any, *, adapted: bool = True) -> Tensor:
        """Probabilities for each sample on its own, changing nothing; the source model's if not `adapted`."""
        if len(inputs := self._prepared(batch)) == 0:
            return torch.empty(0, len(self.classes))
        outcome = self._engine.answer(self._engine.receive(inputs), fitted=not adapted)
        return outcome.logits.softmax(1).cpu()

    @exclusive()
    def reset(self) -> None:
        """Return exactly to the model as fitted."""
        self._engine.reset()

    @exclusive()
    def export(self) -> dict[str, Tensor]:
        """The adapted network as a plain state dict. `notices` then says what it leaves behind."""
        self.notices = left_behind(self._engine)
        return exported_weights(self._engine)

    @exclusive()
    def state_dict(self) -> dict[str, Tensor]:
        """A copy of all that changes on the stream, the random state included."""
        with plain_mode(self._engine.device):
            return copy_of(self._engine.state())

    @exclusive()
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Return to what `state_dict` gave."""
        before = self.state_dict()
        try:
            self._engine.restore(state)
        except (RuntimeError, LookupError) as error:
            self._engine.restore(before)
            raise UserError(f"this is not the state of an adapter like this one: {error}") from error

    def _prepared(self, batch: Any) -> Inputs:
        with plain_mode(self._engine.device):
            return prepare_batch(batch, self._engine.blueprint.inputs, self._engine.network)
