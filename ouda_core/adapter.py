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

    Examples:
        The examples of the methods go on from this one.

        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from torch import nn
        >>> from ouda_core import Adapter
        >>> X, y = make_blobs(300, n_features=4, centers=3, random_state=0)
        >>> adapter = Adapter.fit({"source": (X[:200], y[:200])}, "backbone.iterations=50")
        >>> batch, truth = X[200:] + 30 * np.arange(4), y[200:]  # The same classes, after a drift.
        >>> print((adapter.step(batch).argmax(1).numpy() == truth).mean())
        1.0
    """

    def __init__(self, engine: Engine, registry: Registry, notices: Iterable[str] = ()) -> None:
        self._engine = engine
        self._driver = Driver(engine, registry.observers)
        self._samples = 0
        self._written: set[Path] = set()
        self.notices: list[str] = [*notices, *engine.notes, *engine.watch.notes]
        """What the last `fit`, `wrap`, `load`, `step`, `learn` or export had to report."""

    @classmethod
    @exclusive()
    def fit(cls, config: ConfigLike = None, *overrides: str) -> "Adapter":
        """Train a classifier on labelled data, as `ouda fit` does.

        Args:
            config: The path of a config file, a recipe's name or a mapping. A mapping's `source` may be
                in memory: `(X, y)`, a torch `Dataset` or a `DataLoader`.
            *overrides: Words such as `"backbone.iterations=50"`, which change the config.

        Returns:
            An adapter that has seen no batch yet.

        Raises:
            UserError: If the config or the data is at fault.

        Examples:
            >>> Adapter.fit({"source": (X, y), "method": "t3a"}, "backbone.iterations=50").classes
            ('0', '1', '2')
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
        """Adapt a classifier that is trained already. Nothing is retrained.

        Args:
            module: A `torch.nn.Module`, which is copied, or anything with `predict_proba`, which is not.
            head: The name of the module's layer that gives the logits, or of a part that ends in it. By
                default the last linear layer. A single logit is that of the second class.
            source: Labelled samples like those that it was trained on: `(X, y)`, a torch `Dataset` or
                batches. `X` may be anything that `step` takes, and `y` class names or their positions.
                They are read once. The default method gains less without, and drift is not measured.
            classes: The names, in the order of the answers. A mapping such as `{3: "cat", 5: "dog"}` limits
                a module's answers to those positions in the head.
            preprocessing: How paths, PIL images and uint8 arrays become the module's input. Without it they
                are refused. Floats always reach the module as they are.
            shape: The shape of one input or, for a dict of floats, that of each entry, such as
                `{"image": (3, 32, 32), "age": ()}`. By default it follows from `preprocessing`, `source` or
                the first layer.
            method: A method's name, or a mapping as in a config.
            factory: `package.module:function`, which builds the module. With it, the commands can load the
                saved model.
            seed: Decides the method's random numbers.
            device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
            precision: `float32` or `bfloat16`.
            compile: Whether to compile the frozen layers with `torch.compile`.
            plugins: Python files to load as plugins.

        Returns:
            An adapter whose `notices` say what was assumed about the model.

        Raises:
            UserError: If the head cannot be found, the source does not fit the model, or the method needs
                something that the model lacks.

        Examples:
            >>> network = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
            >>> Adapter.wrap(network, source=(X, y), classes=["cat", "dog", "eel"]).step(batch).shape
            torch.Size([100, 3])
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
        """Go on exactly where a saved model stopped.

        Args:
            path: A model file, a snapshot or a run's checkpoint.
            method: Another method, which starts from the weights as they were fitted.
            source: Labelled data, for a method that needs it: a data set as a config names it, or in memory.
            module: For a network of your own, one of its kind, whose weights do not matter. For a wrapped
                estimator, that same fitted estimator.
            allow_code: Import and run the factory that the file names, in place of `module`. Allow this only
                for a file that you trust.
            device: As for `wrap`.
            precision: As for `wrap`.
            compile: As for `wrap`.
            plugins: As for `wrap`.

        Returns:
            The adapter.

        Raises:
            UserError: If the file is damaged or from a newer ouda, or needs a module, plugin or source.

        Examples:
            >>> adapter.save("start.ouda")
            >>> Adapter.load("start.ouda").predict(batch).equal(adapter.predict(batch))
            True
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
        """Write the model and all that it has learnt as one file, which holds no pickle.

        Args:
            path: The file, by custom ending in `.ouda`.
            overwrite: Also replace a file that this adapter did not write.

        Raises:
            UserError: If the file exists, or its name promises another format.

        Examples:
            >>> adapter.save("model.ouda")
        """
        refuse_suffix(Path(path), FOREIGN_MODELS, MODEL_FILE)
        save_model(self._engine, file := self._claimed(path, overwrite))
        self._written.add(file)

    @exclusive()
    def save_onnx(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write what `predict` does now as an ONNX file, which adapts no further.

        Args:
            path: The file, ending in `.onnx`.
            overwrite: As for `save`.

        Raises:
            UserError: If the file exists, the ONNX libraries are missing, or the model cannot be traced.

        Examples:
            >>> adapter.save_onnx("model.onnx")
        """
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
        """The name of each column of the probabilities, as text even if the labels were numbers."""
        return self._engine.blueprint.classes

    @property
    def folder(self) -> Path | None:
        """For the files of plugins that observe the steps. By default a temporary folder, which is kept."""
        return self._driver.folder

    @folder.setter
    def folder(self, path: str | Path) -> None:
        (folder := Path(path).expanduser().resolve()).mkdir(parents=True, exist_ok=True)
        self._driver.folder = folder

    @exclusive()
    def step(self, batch: Any, ids: Any = None) -> Tensor:
        """Adapt to a batch, and answer it. A step that fails leaves the adapter as it was.

        Args:
            batch: Any number of samples: a tensor, an array, a frame, a tokenizer's output, or a list of
                vectors, pictures or paths.
            ids: A text or a number for each sample. With them, the answers are kept for `learn`.

        Returns:
            Probabilities on the CPU, with a row for each sample and a column for each of `classes`.

        Raises:
            UserError: If the batch has the wrong shape, or values that the model cannot take.

        Examples:
            >>> probabilities = adapter.step(batch)
            >>> names = [adapter.classes[each] for each in probabilities.argmax(1)]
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
        """Take the true classes of samples that `step` has answered.

        They score the answers as they were served, switch to the source model while they show harm, and
        teach the method's memories. This is the only way for a label of the new data to reach a model.

        Args:
            ids: Those that `step` was given.
            labels: For each id its class, by name or as the source gave it.

        Returns:
            The `notices`, which name the ids that were unknown, expired or repeated.

        Raises:
            UserError: If a class is unknown. Nothing is learnt from that call.

        Examples:
            >>> probabilities = adapter.step(batch, ids=range(100))
            >>> notices = adapter.learn(range(10), truth[:10])
            >>> adapter.health().labelled
            10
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
        """How far the input has drifted, how much adaptation changes, and what late labels have shown.

        Returns:
            The record as of now. Asking changes nothing.

        Examples:
            >>> adapter.health().alarm
            True
        """
        return health_of(self._engine)

    @exclusive()
    def fork(self) -> "Adapter":
        """Make an adapter for another stream, such as a second camera.

        Returns:
            An adapter that goes on from this one's state, and shares its frozen weights.

        Examples:
            >>> cameras = {name: adapter.fork() for name in ("door", "yard")}
        """
        twin = copy(self)
        twin._engine, twin._samples, twin._written, twin.notices = forked(self._engine), 0, set(), []
        twin._driver = Driver(twin._engine, self._driver.observers)
        return twin

    @exclusive()
    def finish(self) -> None:
        """Tell the plugins that observe the steps that the stream has ended, so they can close their files.

        Examples:
            >>> adapter.finish()
        """
        self._driver.finish(self._driver.result(stream="in order", samples=self._samples, notes=[]))

    @exclusive()
    def predict(self, batch: Any, *, adapted: bool = True) -> Tensor:
        """Answer each sample on its own, and change nothing.

        Args:
            batch: As for `step`.
            adapted: False asks the source model, as it was before any step.

        Returns:
            Probabilities, as from `step`.

        Raises:
            UserError: As `step` does.

        Examples:
            >>> before, after = adapter.predict(batch, adapted=False), adapter.predict(batch)
            >>> before.argmax(1).equal(after.argmax(1))
            False
        """
        if len(inputs := self._prepared(batch)) == 0:
            return torch.empty(0, len(self.classes))
        engine, arrival = self._engine, self._engine.receive(inputs)
        outcome = serving.answer(engine, arrival) if adapted else engine.answer(arrival, fitted=True)
        return outcome.logits.softmax(1).cpu()

    @exclusive()
    def reset(self) -> None:
        """Return exactly to the model as it was before the first step.

        Examples:
            >>> adapter.reset()
            >>> adapter.health().samples
            0
        """
        self._engine.reset()

    @exclusive()
    def export(self) -> dict[str, Tensor]:
        """Take the adapted weights out. `notices` then says what of the adaptation they do not hold.

        Returns:
            A state dict on the CPU. For a wrapped module it has the module's own keys.

        Raises:
            UserError: For a wrapped estimator, which has no weights.

        Examples:
            >>> network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
            >>> wrapped = Adapter.wrap(network, method="tent")
            >>> probabilities = wrapped.step(batch)
            >>> network.load_state_dict(wrapped.export())
            <All keys matched successfully>
        """
        self.notices = left_behind(self._engine)
        return exported_weights(self._engine)

    @exclusive()
    def state_dict(self) -> dict[str, Tensor]:
        """Take a snapshot in memory.

        Returns:
            A copy of all that the steps change, the random state included.

        Examples:
            >>> snapshot = adapter.state_dict()
        """
        with plain_mode(self._engine.device):
            return copy_of(self._engine.state())

    @exclusive()
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Return to a snapshot.

        Args:
            state: What `state_dict` gave, for this adapter or one like it.

        Raises:
            UserError: If it is the state of another model or method. The adapter stays as it was.

        Examples:
            >>> snapshot, first = adapter.state_dict(), adapter.step(batch)
            >>> adapter.load_state_dict(snapshot)
            >>> adapter.step(batch).equal(first)
            True
        """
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
