"""The Python face of the engine."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ouda_core.config.document import Document
from ouda_core.config.plan import open_with_data, plan_source
from ouda_core.config.reading import ConfigLike
from ouda_core.config.validation import validated
from ouda_core.engine import serving
from ouda_core.engine.engine import Engine
from ouda_core.engine.forking import forked
from ouda_core.engine.undo import copy_of
from ouda_core.fitting import wrapping
from ouda_core.fitting.estimator import health_of
from ouda_core.fitting.stage import fit_plan
from ouda_core.inputs.prepare import prepare_batch
from ouda_core.inputs.table import Inputs
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.jobs.driver import Driver
from ouda_core.monitoring.health import Health
from ouda_core.monitoring.pending import id_texts, listed
from ouda_core.registry.catalogue import Registry
from ouda_core.saving.export import exported_weights, left_behind
from ouda_core.saving.loading import Loader, LoadSettings
from ouda_core.saving.model_file import MODEL_FILE, read_model, save_model
from ouda_core.saving.onnx_file import write_onnx
from ouda_core.support.errors import UserError
from ouda_core.support.files import FOREIGN_MODELS, claim, refuse_suffix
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
        self.notices = [*notices, *engine.notes, *engine.watch.notes]
        """What the last `fit`, `wrap`, `load`, `step`, `learn` or export had to report."""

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
        refuse_suffix(Path(path), FOREIGN_MODELS, MODEL_FILE)
        save_model(self._engine, file := self._claimed(path, overwrite))
        self._written.add(file)

    @exclusive()
    def save_onnx(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write what `predict` does now as an ONNX file: from the network's input to the probabilities."""
        if Path(path).suffix.lower() != ".onnx":
            raise UserError(f"{path}: the name of an ONNX file must end in .onnx")
        self.notices = write_onnx(self._engine, file := self._claimed(path, overwrite))
        self._written.add(file)

    def _claimed(self, path: str | Path, overwrite: bool) -> Path:
        file = Path(path).expanduser().resolve()
        claim(file, overwrite=overwrite or file in self._written, way_out="give `overwrite=True`")
        return file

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
    def step(self, batch: Any, ids: Any = None) -> Tensor:
        """Adapt to the batch, and return its probabilities, samples × classes.

        With `ids`, a text or a number for each sample, what was served is kept for `learn`.
        """
        inputs, names = self._prepared(batch), None if ids is None else id_texts(ids)
        if names is not None and len(names) != len(inputs):
            raise UserError(f"ids: each sample needs one, but {len(inputs)} samples came with {len(names)}")
        if len(inputs) == 0:
            self.notices = []
            return torch.empty(0, len(self.classes))
        with self._driver.step(self._engine.receive(inputs), names) as step:
            self._samples += len(inputs)
            self.notices = step.outcome.messages
        for memory, notice in step.outcome.notices:
            if memory is None:
                warnings.warn(notice.message, RuntimeWarning, stacklevel=3)
        return step.probabilities

    @exclusive()
    def learn(self, ids: Any, labels: Any) -> list[str]:
        """Take the true classes of samples that `step` has answered, by name or as the source gave them.

        They score the answers as they were served, switch to the source model while they show harm, and
        teach the method's memories. Returns the `notices`, which name the ids that were of no use.
        """
        names, positions = id_texts(ids), wrapping.label_positions(self._engine)
        known = wrapping.positions_of(listed(labels, "labels"), len(names), positions, "labels")
        self.notices = serving.learn(self._engine, names, known.tolist())
        return self.notices

    @property
    def max_pending(self) -> int:
        """How many of the latest ids `learn` can still take a label for. A saved model keeps the setting."""
        return self._engine.watch.pending.limit

    @max_pending.setter
    @exclusive()
    def max_pending(self, limit: int) -> None:
        self._engine.watch.pending.set_limit(limit)

    @exclusive()
    def health(self) -> Health:
        """How far the input has drifted, how much adaptation changes, and what late labels have shown."""
        return health_of(self._engine)

    @exclusive()
    def fork(self) -> "Adapter":
        """An adapter for another stream. It goes on from this one's state, and shares the frozen weights."""
        twin = copy(self)
        twin._engine, twin._samples, twin._written, twin.notices = forked(self._engine), 0, set(), []
        twin._driver = Driver(twin._engine, self._driver.observers)
        return twin

    @exclusive()
    def finish(self) -> None:
        """Tell the observers that the stream has ended, so that they can close their files."""
        self._driver.finish(self._driver.result(stream="in order", samples=self._samples, notes=[]))

    @exclusive()
    def predict(self, batch: Any, *, adapted: bool = True) -> Tensor:
        """Probabilities for each sample on its own, changing nothing; the source model's if not `adapted`."""
        if len(inputs := self._prepared(batch)) == 0:
            return torch.empty(0, len(self.classes))
        engine, arrival = self._engine, self._engine.receive(inputs)
        outcome = serving.answer(engine, arrival) if adapted else engine.answer(arrival, fitted=True)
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
            if missing := (self._engine.live.unchanging & before.keys()) - state.keys():
                raise LookupError(f"it lacks `{min(missing)}`")
            with plain_mode(self._engine.device):
                self._engine.restore(copy_of(state))
        except Exception as error:
            self._engine.restore(before)
            raise UserError(
                f"this is not the state of an adapter like this one ({error!s:.200}). If it is from an "
                "earlier ouda, choose the method that it had then, which `ouda list methods` names"
            ) from error

    def _prepared(self, batch: Any) -> Inputs:
        with plain_mode(self._engine.device):
            return prepare_batch(batch, self._engine.blueprint.inputs, self._engine.network)
