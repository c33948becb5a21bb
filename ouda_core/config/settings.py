"""The keys of a config that do not belong to a component."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ouda_core.interfaces.component import StrictModel
from ouda_core.support.projection import Projection

Scope = Literal["none", "norm", "bottleneck", "last-stage", "all"]
StatisticsMode = Literal["source", "batch", "running"]


class OptimizerSettings(StrictModel):
    name: Literal["sgd", "adam", "adamw"] = "sgd"
    """SGD uses Nesterov momentum."""
    learning_rate: PositiveFloat = 0.01
    """With no source batches on the stream, the default is smaller: see `iterations`."""
    schedule: Literal["constant", "dann", "cosine", "linear"] = "constant"
    """With p = iterations so far / `horizon`, `dann` divides the rate by (1 + 10 p)^0.75. `cosine` and
    `linear` take it to 0 at p = 1."""
    horizon: PositiveInt = 10_000
    """The schedule's length in iterations, since a stream has no known end."""
    warm_up: NonNegativeInt = 0
    """Iterations over which the rate first rises from 0."""
    body_factor: PositiveFloat = 0.1
    """Multiplies the rate of the layers before the bottleneck."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """For Adam, the first beta."""
    weight_decay: NonNegativeFloat = 1e-3
    full_batch: PositiveInt = 1
    """A target batch smaller than this lowers the rate in proportion, so each sample counts the same."""


class MethodSettings(StrictModel):
    aligners: list[Any] = Field(default_factory=list)
    """Losses on the target."""
    memories: list[Any] = Field(default_factory=list)
    """What is carried across steps. They refine the answer in this order."""
    when: Literal["always", "drift"] = "always"
    """With `drift`, the answers are the fitted model's until the alarm sounds, and again after it ends."""
    source_free: bool = False
    """Use no source data on the stream."""
    iterations: NonNegativeInt = 20
    """Descent steps on each batch, if there is a loss to descend. With no source batches to hold the
    encoder in place, there are fewer by default, and the default rate falls as their number rises."""
    source_batch_size: PositiveInt = 36
    """Source samples drawn in each iteration."""
    adapt: Scope | None = None
    """The first part of the encoder that changes; `norm` is every normalisation layer's scale and shift.
    By default what was trained, or `none` if there is no loss."""
    head: Literal["train", "frozen"] | None = None
    """By default the head trains when there is a labelled reference to hold it in place."""
    statistics: StatisticsMode | None = None
    """What batch normalisation uses: the source's statistics, each batch's, or a running estimate.
    By default each batch's where the encoder adapts, as in both papers, and otherwise the source's."""
    statistics_horizon: PositiveInt = 360
    """The running estimate forgets over this many samples."""
    optimizer: OptimizerSettings = OptimizerSettings()


class Speed(StrictModel):
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the trunk's and the encoder's arithmetic. Weights, losses and memories stay in float32."""
    compile: bool = False
    """Compile the frozen trunk with `torch.compile`, which takes a while and needs a compiler."""

    def departures(self) -> list[str]:
        """The choices that change computed values, for the keys of caches."""
        return [self.precision] * (self.precision != "float32") + ["compiled"] * self.compile


class Runtime(Speed):
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`auto` takes CUDA where there is a GPU, else Apple's `mps` where it works, else the CPU."""
    cache: bool = True
    """Keep the trunk's output and the source model on disk for later runs."""


class Config(Runtime):
    source: Any = None
    """The labelled data set. Only `ouda fit` with a model that is trained already does without."""
    target: Any = None
    """The data set to adapt to, or a list of them."""
    test: Any = None
    """A held-out set to evaluate on, in place of the streamed samples."""
    hold_out: float = Field(default=0.0, ge=0, le=0.5)
    """The share of each source class that a run keeps from the model, to score it before and after."""
    backbone: Any = "auto"
    """The network, and how it is trained on the source."""
    stream: Any = "auto"
    """The order and batching of the target."""
    method: Any = "auto"
    """A registered name, a composition, or a name with changes."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    plugins: list[Path] = Field(default_factory=list)
    """Python files to load as plugins."""
    unknown_classes: Literal["refuse", "skip"] = "refuse"
    """What to do with target samples of a class that the source lacks."""
    evaluate_every: NonNegativeInt | None = None
    """Steps between evaluations; 0 evaluates only at the end. By default at most 25 are spread evenly."""
    drift_probe: int | None = Field(default=None, ge=2, le=4096)
    """Samples on which each step measures how far features have moved. By default two batches' worth."""
    monitor: list[Any] = Field(default_factory=list)
    """Discrepancies to record at each step."""
    snapshots: list[NonNegativeInt] | None = None
    """Steps whose features are drawn in the report. By default the start, the end and mostly the middle."""
    projection: Projection = "pca"
    """How they come into the plane. `t-sne` and `umap` show many classes better, and take seconds."""
    checkpoint_seconds: NonNegativeFloat = 60
    """Time between checkpoints."""
