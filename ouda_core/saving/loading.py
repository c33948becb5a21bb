"""A saved model is put to work again, with its own method or with another."""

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
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import Dataset
from ouda_core.interfaces.method import Memory
from ouda_core.interfaces.state import within
from ouda_core.networks.estimator.files import named_estimator
from ouda_core.registry.catalogue import Registry
from ouda_core.registry.hooks import PROJECT
from ouda_core.saving.model_file import FLEET, ModelFile, blank_session, restore_session
from ouda_core.serving.monitors.fallback import MEASURES
from ouda_core.serving.pending import DEFAULT_LIMIT
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError


class LoadSettings(Runtime):
    method: Any = None
    """By default the file's own."""
    source: Any = None
    estimator: str | None = None
    """A skops file or a factory, in place of the one that the model names."""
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

    def __post_init__(self) -> None:
        if self.settings.estimator is not None:
            if self.saved.description.estimator is None:
                raise UserError(f"estimator: {self.saved.path} was not made from one")
            self.module = named_estimator(self.settings.estimator, allow_code=self.allow_code)
        if FLEET in self.saved.description.extra:
            raise UserError(
                f"{self.saved.path} holds a fleet, with a state for each key: give it to `ouda adapt --by` "
                "or to `Fleet.load`, whose `adapter(key)` is one key's model"
            )

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.document, Registry(self.settings.plugins))

    @cached_property
    def blueprint(self) -> Blueprint:
        """With the method that was asked for."""
        own, method = self._own, self.settings.method
        if method is None or (method in own.method.names and self._lacks_rehearsal):
            return own
        # What the file's memories took from the source is as good as the source, to a method with the same.
        had_source = self._has_source or self.saved.description.source is not None
        asked = self._draw_up(self.resolver, own.backbone, method, has_source=had_source)
        needed = [_kind(each) for each in asked.method.memories if each.component.has("consolidate")]
        if not self._has_source and any(kind not in self._held_for(asked) for kind in needed):
            asked = self._draw_up(self.resolver, own.backbone, method, has_source=False)
        return own if asked.method.as_config() == own.method.as_config() else asked

    @property
    def changes_method(self) -> bool:
        return self.blueprint is not self._own

    def session(self, checkpoint: ModelFile | None = None) -> Session:
        """The model as saved, or as a checkpoint of a job that began with it."""
        if checkpoint or not self.changes_method:
            session = restore_session(checkpoint or self.saved, self.blueprint, self.settings, self.module)
            if self.blueprint.method.uses_source:
                session.engine.source = self._source(session, survey=False)
            elif session.drift.witness is None or not session.rehearsed:
                self._source(session, survey=False)
            return session
        session = blank_session(self.saved, self.blueprint, self.settings, self.module)
        session.pending.set_limit(int(self.saved.tensors.get("live.pending.limit", DEFAULT_LIMIT)))
        session.fallback.judge_by(MEASURES[int(self.saved.tensors.get("live.fallback_by", 0))])
        engine, source = session.engine, self._source(session, survey=True)
        engine.consolidate(source, None if source else self._consolidated())
        engine.source_fingerprint = engine.source_fingerprint or self.saved.description.source
        if self._lacks_rehearsal and not all(
            each.component.has("survey_layer")
            for each in self.blueprint.method.memories_with("correct_layer")
        ):
            self.notes.append(
                "This older file holds too little for this method to correct columns: give `source`."
            )
        if steps := int(self.saved.tensors.get("live.steps", 0)):
            self.notes.append(
                f"Another method starts from the fitted model, without the file's {steps:,} steps."
                + " Its late labels and ids are left behind too." * ("live.pending.ids" in self.saved.tensors)
            )
        return session

    def dataset(self, value: Any, key: str) -> Dataset:
        """Set to be read in the way that the model's source was."""
        told = self.saved.description.told
        reading, scale = self.blueprint.reading, self.blueprint.inputs.pixel_range
        return self.resolver.dataset(value, (key,), reading, source_range=scale, **told).component

    @property
    def _has_source(self) -> bool:
        return self.settings.source is not None or self.batches is not None

    @property
    def _lacks_rehearsal(self) -> bool:
        """Whether this is an older file of a table, whose columns only its own memories can correct."""
        saved = self.saved.description
        is_table = saved.inputs.holds_measurements or saved.estimator is not None
        return is_table and not self._has_source and bool(within("gauge", self.saved.tensors))

    @cached_property
    def _own(self) -> Blueprint:
        description = self.saved.description
        resolver = replace(self.resolver, document=Document.of({}, str(self.saved.path)), stored=True)
        for component, origin in description.origins.items():
            kind, _, name = component.partition(" ")
            if all(each.origin == PROJECT for each in resolver.registry.rivals(kind, name)):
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
            has_gradients=saved.has_gradients,
        )
        return replace(drawn, reading=saved.reading)

    def _backbone(self, resolver: Resolver) -> Chosen[Backbone]:
        """Choosing a backbone imports only what is installed. Building it is what runs the file's choice."""
        options, path = dict(self.saved.description.backbone), self.saved.path
        if options.get("name") != WRAPPED:
            if f"backbone {options.get('name')}" not in self.saved.description.origins:
                options["name"] = resolver.registry.built_in("backbone", str(options.get("name")))
            backbone = choose_backbone(resolver, options, None)
        elif options.get("factory") or self.module is not None or self.saved.description.holds_model:
            backbone = Chosen(options.pop("name"), Wrapped(**options))
        else:
            raise UserError(f"{path} {self.saved.description.lack_of_code}")
        needs_code = self.module is None and not self.saved.description.holds_model
        if backbone.component.imports_code and needs_code and not self.allow_code:
            named = {key: value for key, value in options.items() if isinstance(value, str) and ":" in value}
            named = named or {key: options[key] for key in ("factory",) if options.get(key)}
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

    def _source(self, session: Session, *, survey: bool) -> Source | None:
        engine, blueprint = session.engine, session.engine.blueprint
        if self.batches is not None:
            with loader_random(blueprint.seed):
                source = embed_batches(session, pairs(self.batches), survey=survey)
            self._require_same_source(source.fingerprint, engine)
            return source
        if self.settings.source is None:
            return None
        dataset = self.dataset(self.settings.source, "source")
        read = checked(self.saved.description.accepted(dataset.read(), self.saved.path), "source")
        if lack := lack_of_labels(read):
            raise self.document.error(("source",), lack)
        samples = conform(read, blueprint.inputs, blueprint.classes, "source", skip_unknown=False)
        self.notes += [f"source: {note}" for note in samples.notes]
        self._require_same_source(key := samples_fingerprint(samples), engine)
        source = embed_source(engine, samples, key, cache=self.settings.cache)
        survey_source(session, samples, source, layers=survey)
        return source

    def _require_same_source(self, key: str, engine: Engine) -> None:
        fitted_on = engine.source_fingerprint or self.saved.description.source
        if engine.blueprint.method.uses_source and fitted_on not in (None, key):
            raise UserError(
                f"source: `{engine.blueprint.method.label}` needs the samples and labels that "
                f"{self.saved.path} was fitted on, in the same order, and these differ"
            )


def _kind(memory: Chosen[Memory]) -> dict[str, Any]:
    return memory.as_config() | dict.fromkeys(memory.component.stream_options)
