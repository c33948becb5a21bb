"""The Python face of the engine."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from ouda_core.config.document import Document
from ouda_core.config.plan import open_with_data, plan_source
from ouda_core.config.reading import ConfigLike
from ouda_core.config.validation import validated
from ouda_core.engine.undo import copy_of
from ouda_core.fitting import wrapping
from ouda_core.fitting.stage import fit_plan
from ouda_core.inputs.classes import listing
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.state import within
from ouda_core.jobs.driver import Driver
from ouda_core.registry.catalogue import Registry
from ouda_core.saving.export import exported_weights, left_behind
from ouda_core.saving.loading import Loader, LoadSettings
from ouda_core.saving.migration import split_watch
from ouda_core.saving.model_file import MODEL_FILE, ModelFile, read_model, save_model
from ouda_core.saving.onnx_file import write_onnx
from ouda_core.serving.health import Health
from ouda_core.serving.monitors.fallback import Measure
from ouda_core.serving.pending import id_texts, listed
from ouda_core.serving.reply import Reply
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.files import FOREIGN_MODELS, claim, refuse_suffix
from ouda_core.support.isolation import plain_mode
from ouda_core.support.turns import exclusive, standstill

if TYPE_CHECKING:
    import polars

Given = ParamSpec("Given")
Result = TypeVar("Result")


def in_turn(method: Callable[Given, Result]) -> Callable[Given, Result]:
    """For a method of anything that has a `_turn`."""

    @wraps(method)
    def call(*arguments: Any, **named: Any) -> Result:
        with arguments[0]._turn():
            return method(*arguments, **named)

    return call


class Adapter:
    """A classifier that adapts to the batches that it answers. Make one with `fit`, `wrap` or `load`.

    Any thread may call it, and its calls take turns.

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

    def __init__(self, session: Session, registry: Registry, notices: Iterable[str] = ()) -> None:
        self._session = session
        self._driver = Driver(session, registry.observers)
        self._plugins = registry.files
        self._samples = 0
        self._written: set[Path] = set()
        self.notices: list[str] = [*notices, *session.engine.notes, *session.notes]
        """What the last `fit`, `wrap`, `load`, `step`, `learn`, `replay` or export had to report."""

    def _turn(self) -> AbstractContextManager[None]:
        return self._session.engine.turn()

    def __init_subclass__(cls) -> None:
        ForkingPickler.register(cls, _by_value)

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
        leave_alone: Sequence[str | int] = (),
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
            module: A `torch.nn.Module`, which is copied. Or, not copied: a booster, anything with
                `predict_proba`, an onnxruntime session, an ONNX file's path, or any function from a batch
                to probabilities or logits. A function gets pictures in the form in which they were given.
            head: The name of the module's layer that gives the logits, or of a part that ends in it. By
                default the last linear layer. A single logit is that of the second class. For a model
                that cannot be opened, the name of one of several outputs.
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
            leave_alone: The names or positions of a table's columns that are never corrected or watched,
                such as codes that the model does not declare.
            method: A method's name, or a mapping as in a config.
            factory: `package.module:function`, which builds the module or returns the fitted estimator, or
                the estimator's `.skops` file. With it, the commands can load the saved model.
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
                leave_alone=leave_alone,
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
                estimator or function, that same one.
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
            path if isinstance(path, ModelFile) else read_model(Path(path).expanduser()),
            document,
            validated(LoadSettings, document.data, document, ()),
            allow_code=allow_code,
            module=module,
            batches=None if named else source,
        )
        return cls(loader.session(), loader.resolver.registry, loader.notes)

    @in_turn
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
        save_model(self._session, file := self._claimed(path, overwrite))
        self._written.add(file)

    @standstill()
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
        self.notices = write_onnx(self._session, file := self._claimed(path, overwrite))
        self._written.add(file)

    def _claimed(self, path: str | Path, overwrite: bool) -> Path:
        file = Path(path).expanduser().resolve()
        claim(file, overwrite=overwrite or file in self._written, way_out="give `overwrite=True`")
        return file

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of the probabilities, as text even if the labels were numbers."""
        return self._session.engine.blueprint.classes

    @property
    def rehearsal(self) -> list[str]:
        """What the source showed, in plain lines: what will be corrected, what is left alone, and why."""
        return self._session.drift.lines(self._session.engine)

    @property
    def folder(self) -> Path | None:
        """For the files of plugins that observe the steps. By default a temporary folder, which is kept."""
        return self._driver.folder

    @folder.setter
    def folder(self, path: str | Path) -> None:
        (folder := Path(path).expanduser().resolve()).mkdir(parents=True, exist_ok=True)
        self._driver.folder = folder

    @in_turn
    def step(self, batch: Any, ids: Any = None) -> Tensor:
        """Adapt to a batch, and answer it. A step that fails leaves the adapter as it was.

        Args:
            batch: Any number of samples: a tensor, an array, a frame, a tokenizer's output, or a list of
                vectors, dicts, pictures or paths.
            ids: A text or a number for each sample. With them, the answers are kept for `learn`, and a
                sample that is delivered twice is learnt from once.

        Returns:
            Probabilities on the CPU, with a row for each sample and a column for each of `classes`.

        Raises:
            UserError: If the batch has the wrong shape, or values that the model cannot take.

        Examples:
            >>> probabilities = adapter.step(batch)
            >>> names = [adapter.classes[each] for each in probabilities.argmax(1)]
        """
        return self._step(batch, ids, with_unknown=False)[0]

    @in_turn
    def answer(self, batch: Any, ids: Any = None) -> Reply:
        """`step`, with more said of each sample.

        Args:
            batch: As for `step`.
            ids: As for `step`.

        Returns:
            The probabilities, the classes by name, and how likely each sample is to be of none of them.

        Examples:
            >>> reply = adapter.answer(batch)
            >>> to_check = (reply.unknown > 1).nonzero()
        """
        probabilities, unknown = self._step(batch, ids, with_unknown=True)
        names = [self.classes[each] for each in probabilities.argmax(1).tolist()]
        return Reply(probabilities=probabilities, classes=names, unknown=torch.tensor(unknown).float())

    def _step(self, batch: Any, ids: Any, *, with_unknown: bool) -> tuple[Tensor, Any]:
        engine = self._session.engine
        with plain_mode(engine.device):  # Once, which spares each part of the step its own switch.
            inputs, names = engine.prepare(batch), None if ids is None else id_texts(ids)
            if names is not None and len(names) != len(inputs):
                raise UserError(
                    f"ids: each sample needs one, but {len(inputs)} samples came with {len(names)}"
                )
            if len(inputs) == 0:
                self.notices = []
                return torch.empty(0, len(self.classes)), ()
            with self._driver.step(engine.receive(inputs), names) as step:
                answers = step.reply.probabilities, step.reply.unknown() if with_unknown else ()
                if step.reply.outcome.undone:
                    warnings.warn(step.reply.notices[0], RuntimeWarning, stacklevel=4)
        self._samples += len(inputs)
        self.notices = step.reply.notices
        return answers

    @in_turn
    def learn(self, ids: Any, labels: Any, *, skip_unknown: bool = False) -> list[str]:
        """Take the true classes of samples that `step` has answered.

        They score the answers as they were served, switch to the source model while they show harm, and
        teach the method's memories. This is the only way for a label of the new data to reach a model.

        Args:
            ids: Those that `step` was given.
            labels: For each id its class, by name or as the source gave it.
            skip_unknown: Leave out labels of classes that the model lacks, and use the others.

        Returns:
            The `notices`, which name the ids that were unknown, expired or repeated.

        Raises:
            UserError: If a class is unknown, unless it is to be skipped. Nothing is learnt from that call.

        Examples:
            >>> probabilities = adapter.step(batch, ids=range(100))
            >>> notices = adapter.learn(range(10), truth[:10])
            >>> adapter.health().labelled
            10
        """
        names, positions = id_texts(ids), wrapping.label_positions(self._session.engine)
        labels, told = listed(labels, "labels"), []
        if skip_unknown and len(labels) == len(names):
            others = wrapping.other_classes(labels, positions)
            if others:
                found = listing(list(dict.fromkeys(map(str, others.values()))), 5)
                told = [
                    f"{len(others):,} of the labels are of classes that the model lacks, and skipped: {found}"
                ]
            names, labels = (
                [each[row] for row in range(len(each)) if row not in others] for each in (names, labels)
            )
        known = wrapping.positions_of(labels, len(names), positions, "labels")
        self.notices = told + self._session.learn(names, known.tolist())
        return self.notices

    @property
    def max_pending(self) -> int:
        """How many of the latest ids `learn` can still take a label for. A saved model keeps the setting."""
        return self._session.pending.limit

    @max_pending.setter
    @in_turn
    def max_pending(self, limit: int) -> None:
        self._session.pending.set_limit(limit)

    @property
    def fallback_by(self) -> Measure:
        """By which measure late labels must show harm before the source model's answers are served:
        `accuracy`, or `log_loss` if you act on the probabilities. A saved model keeps the setting."""
        return self._session.fallback.measure

    @fallback_by.setter
    @in_turn
    def fallback_by(self, measure: Measure) -> None:
        self._session.fallback.judge_by(measure)

    @in_turn
    def health(self) -> Health:
        """How far the input has drifted, how accurate the answers seem, and what late labels have shown.

        Returns:
            The record as of now. Asking changes nothing.

        Examples:
            >>> adapter.health().alarm
            True
        """
        return self._session.health()

    def replay(
        self,
        X: Any,
        y: Any = None,
        *,
        methods: Sequence[str | Mapping[str, Any]] | None = None,
        keys: Any = None,
        batch_size: int = 36,
        label_delay: int | None = None,
        source: Any = None,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> "polars.DataFrame":
        """Find out whether adapting would have helped on a log. The adapter does not change.

        Each method starts from the fitted model, and answers each batch right after adapting to it.
        `notices` then ends in a recommendation, or says that the evidence is too thin.

        Args:
            X: The log's samples in the order of time, as `step` takes a batch.
            y: Their classes, with None or NaN for those that were not checked. Check samples at random.
                With fewer than 30, the verdicts rest on `estimated_accuracy`.
            methods: Names, or mappings as in a config; by default the adapter's own. Of those that gain,
                the first is recommended, unless labels show that a later one is better.
            keys: For a log of several devices, each sample's. Each is adapted on its own.
            batch_size: The samples of one step.
            label_delay: Also hand each label to `learn`, so many samples after its own. By default the
                labels only score the answers.
            source: As for `load`, for a method that needs it. It is read once for each method.
            out: A folder for a page with curves over time, `index.html`.
            overwrite: Replace the page that is there.

        Returns:
            A row for `source-only` and for each `method`, in percent: its `accuracy`, `balanced_accuracy`
            and `estimated_accuracy`, the answers that it `changed`, and its `gain` from `gain_low` to
            `gain_high`, by the `evidence` of labels or of the estimate. The `verdict` is `better`, `worse`,
            `no gain` (surely under half a point), `trades classes` (better, at the cost of a class and of
            the balanced accuracy) or `too thin`. At most one row is `recommended`.

        Raises:
            UserError: If a sample or a label is at fault, or a method cannot work on this model.

        Examples:
            >>> table = adapter.replay(batch, truth, methods=["auto", "mixed"])
            >>> table.filter("recommended")["method"].item()
            'auto'
        """
        from ouda_core.replay.in_memory import replay_in_memory  # It draws, which `step` need not wait for.

        with self._turn():
            fitted = self._session.fork()
        table, self.notices = replay_in_memory(
            fitted,
            (X, y, keys),
            methods,
            batch_size=batch_size,
            label_delay=label_delay,
            source=source,
            plugins=self._plugins,
            out=None if out is None else Path(out).expanduser(),
            overwrite=overwrite,
        )
        return table

    @in_turn
    def fork(self) -> "Adapter":
        """Make an adapter for another stream, such as a second camera.

        Returns:
            An adapter that goes on from this one's state, and shares its frozen weights.

        Examples:
            >>> cameras = {name: adapter.fork() for name in ("door", "yard")}
        """
        return self._around(self._session.fork())

    def _around(self, session: Session) -> "Adapter":
        vars(twin := object.__new__(type(self))).update(vars(self))
        twin._session, twin._samples, twin._written, twin.notices = session, 0, set(), []
        twin._driver = Driver(twin._session, self._driver.observers)
        return twin

    __copy__ = fork

    @in_turn
    def finish(self) -> None:
        """Tell the plugins that observe the steps that the stream has ended, so they can close their files.

        Examples:
            >>> adapter.finish()
        """
        self._driver.finish(self._driver.result(stream="in order", samples=self._samples, notes=[]))

    @in_turn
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
        engine = self._session.engine
        if len(inputs := engine.prepare(batch)) == 0:
            return torch.empty(0, len(self.classes))
        arrival = engine.receive(inputs)
        return self._session.answer(arrival) if adapted else arrival.source_logits().softmax(1).cpu()

    @in_turn
    def features(self, batch: Any, *, adapted: bool = True) -> Tensor:
        """What the head reads of each sample, as `predict` computes it. Changes nothing.

        Args:
            batch: As for `step`.
            adapted: False asks the source model, as it was before any step.

        Returns:
            A row for each sample, on the CPU. A model that has only probabilities gives what stands for them.

        Raises:
            UserError: As `step` does.

        Examples:
            >>> len(adapter.features(batch))
            100
        """
        engine = self._session.served
        if len(inputs := engine.prepare(batch)) == 0:
            return torch.empty(0, engine.live.model.width)
        return engine.answer(engine.receive(inputs), fitted=not adapted).target.features.to("cpu", copy=True)

    @in_turn
    def reset(self) -> None:
        """Return exactly to the model as it was before the first step.

        Examples:
            >>> adapter.reset()
            >>> adapter.health().samples
            0
        """
        self._session.reset()

    @standstill()
    def export(self) -> dict[str, Tensor]:
        """Take the adapted weights out. `notices` then says what of the adaptation they do not hold.

        Returns:
            A state dict on the CPU. For a wrapped module it has the module's own keys.

        Raises:
            UserError: For a wrapped estimator, and where what has adapted lies outside the weights, as the
                corrections of `track` do. `save_onnx` holds those.

        Examples:
            >>> network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
            >>> wrapped = Adapter.wrap(network, method="tent")
            >>> probabilities = wrapped.step(batch)
            >>> network.load_state_dict(wrapped.export())
            <All keys matched successfully>
        """
        weights, self.notices = exported_weights(self._session), left_behind(self._session)
        return weights

    @in_turn
    def state_dict(self) -> dict[str, Tensor]:
        """Take a snapshot in memory.

        Returns:
            A copy of all that the steps change, the random state included.

        Examples:
            >>> snapshot = adapter.state_dict()
        """
        with plain_mode(self._session.engine.device):
            return copy_of(self._session.state())

    @in_turn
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
        before, engine = self.state_dict(), self._session.engine
        try:
            if missing := (engine.live.unchanging & before.keys()) - state.keys():
                raise LookupError(f"it lacks `{min(missing)}`")
            with plain_mode(engine.device):
                split_watch(copied := copy_of(state))
                self._session.restore(copied)
            if unused := within("memories", state).keys() - within("memories", engine.state()).keys():
                raise LookupError(f"it has `memories.{min(unused)}`")
        except Exception as error:
            self._session.restore(before)
            raise UserError(f"this is not the state of an adapter like this one ({error!s:.200})") from error


def _by_value(adapter: Adapter) -> tuple[Any, ...]:
    """On their way to a worker process, torch would move the tensors into memory that both share."""
    with standstill():
        return pickle.loads, (pickle.dumps(adapter),)


ForkingPickler.register(Adapter, _by_value)
