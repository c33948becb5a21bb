"""A saved model becomes an engine again, with its own method or with another."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field
from torch import Tensor

from ouda_core.config.blueprint import Blueprint, choose_backbone, draw_up
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Document
from ouda_core.config.method import with_built_ins
from ouda_core.config.settings import Runtime
from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import cut_for
from ouda_core.engine.source import Source
from ouda_core.fitting.stage import embed_source, survey_source
from ouda_core.fitting.wrapping import WRAPPED, Wrapped, embed_batches, loader_random
from ouda_core.inputs.fingerprints import samples_fingerprint
from ouda_core.inputs.held import pairs
from ouda_core.inputs.matching import checked, conform, lack_of_labels
from ouda_core.inputs.prepare import NO_PREPROCESSING
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import Samples
from ouda_core.interfaces.method import Memory
from ouda_core.interfaces.state import within
from ouda_core.monitoring.pending import DEFAULT_LIMIT
from ouda_core.registry.catalogue import Registry
from ouda_core.registry.hooks import PROJECT
from ouda_core.saving.model_file import ModelFile, restore_engine, restore_network
from ouda_core.support.errors import UserError


class LoadSettings(Runtime):
    method: Any = None
    """By default the file's own."""
    source: Any = None
    plugins: list[Path] = Field(default_factory=list)
    cache: bool = False
    """Keep the trunk's output for the source on disk. The target's is never kept."""


@dataclass
class Loader:
    saved: ModelFile
    document: Document
    settings: LoadSettings
    allow_code: bool = False
    module: Any = None
    batches: Any = None
    """The source as data in memory, in place of `settings.source`."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.document, Registry(self.settings.plugins))

    @cached_property
    def blueprint(self) -> Blueprint:
        """With the method that was asked for."""
        own, method = self._own, self.settings.method
        if method is None:
            return own
        # What the file's memories took from the source is as good as the source, to a method with the same.
        had_source = self._has_source or self.saved.description.source is not None
        asked = self._draw_up(self.resolver, own.backbone, method, has_source=had_source)
        needed = [_kind(each) for each in asked.method.memories if each.component.has("consolidate")]
        if not self._has_source and any(kind not in self._held_for(asked) for kind in needed):
            asked = self._draw_up(self.resolver, own.backbone, method, has_source=False)
        if asked.method.earlier and (method,) == own.method.names[:1] and not self._has_source:
            # The file's own method by its name, which has since come to mean another.
            then = self._draw_up(self.resolver, own.backbone, asked.method.earlier, has_source=had_source)
            asked = then if then.method.as_config() == own.method.as_config() else asked
        return own if asked.method.as_config() == own.method.as_config() else asked

    def engine(self, checkpoint: ModelFile | None = None) -> Engine:
        """The model as saved, or as a checkpoint of a job that began with it."""
        if checkpoint or self.blueprint is self._own:
            engine = restore_engine(checkpoint or self.saved, self.blueprint, self.settings, self.module)
            if self.blueprint.method.uses_source:
                engine.source = self._source(engine, survey=False)
            elif engine.watch.gauge is None:
                self._source(engine, survey=False)
            return engine
        engine = Engine(
            self.blueprint, restore_network(self.saved, self.blueprint, self.module), self.settings
        )
        engine.take_shares(self.saved.description.class_counts)
        engine.watch.restore_gauge(within("gauge", self.saved.tensors))
        engine.watch.pending.set_limit(int(self.saved.tensors.get("live.watch.pending.limit", DEFAULT_LIMIT)))
        source = self._source(engine, survey=True)
        engine.consolidate(source, None if source else self._consolidated())
        engine.source_fingerprint = engine.source_fingerprint or self.saved.description.source
        if steps := int(self.saved.tensors.get("live.steps", 0)):
            self.notes.append(
                f"Another method starts from the fitted model, without the file's {steps:,} steps."
                + " Its late labels and ids are left behind too."
                * ("live.watch.pending.ids" in self.saved.tensors)
            )
        return engine

    @property
    def as_is(self) -> bool:
        """Whether the model is a user's own that takes arrays as they are, and no raw pictures."""
        saved = self.saved.description
        return saved.head is not None and saved.inputs.kind == "images" and saved.preprocessing is None

    def accepted(self, samples: Samples) -> Samples:
        """Refuse a data set that was read in another way than the model takes it."""
        saved = self.saved.description
        if saved.estimator or saved.inputs.kind in ("tokens", "fields"):
            raise UserError(f"{self.saved.path} reads no files: in Python, give it data in memory")
        if self.as_is and not samples.as_is:
            raise UserError(NO_PREPROCESSING)
        if samples.as_is and not self.as_is:
            raise UserError(f"{self.saved.path} prepares its inputs itself: leave `as_is` out")
        return samples

    @property
    def _has_source(self) -> bool:
        return self.settings.source is not None or self.batches is not None

    @cached_property
    def _own(self) -> Blueprint:
        description = self.saved.description
        resolver = replace(self.resolver, document=Document.of({}, str(self.saved.path)))
        for component, origin in description.origins.items():
            kind, _, name = component.partition(" ")
            listed = resolver.registry.listed(kind)
            if not any(each.entry.name == name and each.origin != PROJECT for each in listed):
                cause = resolver.registry.broken.get(origin)
                way_out = f"it is broken: {cause}" if cause else "install it, or give its file with --plugin"
                raise UserError(
                    f"{self.saved.path} needs the {kind} `{name}` of the plugin {origin}: {way_out}"
                )
        had_source = description.source is not None
        method = with_built_ins(resolver, description.method, but=description.origins)
        own = self._draw_up(resolver, self._backbone(resolver), method, has_source=had_source)
        return replace(own, method=replace(own.method, names=description.method_names))

    def _draw_up(
        self, resolver: Resolver, backbone: Chosen[Backbone], method: Any, *, has_source: bool
    ) -> Blueprint:
        saved = self.saved.description
        drawn = draw_up(
            resolver,
            saved.inputs,
            saved.classes,
            backbone=backbone,
            method=method,
            seed=saved.seed,
            has_source=has_source,
            estimator=saved.estimator is not None,
        )
        return replace(drawn, reading=saved.reading)

    def _backbone(self, resolver: Resolver) -> Chosen[Backbone]:
        """Choosing a backbone imports only what is installed. Building it is what runs the file's choice."""
        options, path = dict(self.saved.description.backbone), self.saved.path
        if options.get("name") != WRAPPED:
            backbone = choose_backbone(resolver, options, None)
        elif options.get("factory") or self.module is not None:
            backbone = Chosen(options.pop("name"), Wrapped(**options))
        elif self.saved.description.estimator:
            raise UserError(
                f"{path} holds what adapts around an estimator, but not the estimator: "
                "in Python, use `Adapter.load(path, module=estimator)`"
            )
        else:
            raise UserError(
                f"{path} holds a wrapped module's weights, but not its code: use `Adapter.load(path, "
                "module=...)` or, for the command line, give `Adapter.wrap` a `factory`"
            )
        if backbone.component.imports_code and self.module is None and not self.allow_code:
            named = {key: value for key, value in options.items() if isinstance(value, str) and ":" in value}
            raise UserError(
                f"{path} names code to import and run: {named or backbone.component}. If you trust the file, "
                "add --allow-code; in Python, give `allow_code=True` or your own `module`"
            )
        return backbone

    def _held_for(self, blueprint: Blueprint) -> list[dict[str, Any]]:
        """The file's memories, if they saw the source through the same cut."""
        old = self._own.method
        return [_kind(each) for each in old.memories] if cut_for(old) == cut_for(blueprint.method) else []

    def _consolidated(self) -> dict[int, dict[str, Tensor]]:
        """The fitted state of the new method's memories, where the file holds the same."""
        held = self._held_for(self.blueprint)
        kept = {}
        for index, memory in enumerate(self.blueprint.method.memories):
            if not memory.component.has("consolidate"):
                continue
            if _kind(memory) in held:
                kept[index] = within(f"fitted.memories.{held.index(_kind(memory))}", self.saved.tensors)
            elif self.saved.description.source is not None:
                self.notes.append(
                    f"`{memory.name}` starts with nothing from the source; `--source` would show it."
                )
        return kept

    def _source(self, engine: Engine, *, survey: bool) -> Source | None:
        blueprint = engine.blueprint
        if self.batches is not None:
            with loader_random(blueprint.seed):
                source = embed_batches(engine, pairs(self.batches), survey=survey)
            self._require_same_source(source.fingerprint, engine)
            return source
        if self.settings.source is None:
            return None
        dataset = self.resolver.dataset(
            self.settings.source, ("source",), blueprint.reading, as_is=self.as_is
        )
        read = checked(self.accepted(dataset.component.read()), "source")
        if lack := lack_of_labels(read):
            raise self.document.error(("source",), lack)
        samples = conform(read, blueprint.inputs, blueprint.classes, "source", skip_unknown=False)
        self.notes += [f"source: {note}" for note in samples.notes]
        self._require_same_source(key := samples_fingerprint(samples), engine)
        survey_source(engine, samples, layers=survey)
        return embed_source(engine, samples, key, cache=self.settings.cache)

    def _require_same_source(self, key: str, engine: Engine) -> None:
        fitted_on = engine.source_fingerprint or self.saved.description.source
        if engine.blueprint.method.uses_source and fitted_on not in (None, key):
            raise UserError(
                f"source: `{engine.blueprint.method.label}` needs the samples and labels that "
                f"{self.saved.path} was fitted on, in the same order, and these differ"
            )


def _kind(memory: Chosen[Memory]) -> dict[str, Any]:
    return memory.as_config() | dict.fromkeys(memory.component.stream_options)
