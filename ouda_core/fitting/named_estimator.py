"""`ouda fit estimator=…`: wrapping an estimator that a config names, with its source in a file."""

import os
from dataclasses import replace

import numpy as np

from ouda_core.config.components import Resolver
from ouda_core.config.document import Document
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.fitting.wrapping import wrap
from ouda_core.inputs.classes import match_classes
from ouda_core.inputs.matching import checked, lack_of_labels
from ouda_core.networks.estimator.examining import SourceFile
from ouda_core.networks.estimator.files import is_skops, named_estimator
from ouda_core.registry.catalogue import Registry
from ouda_core.serving.session import Session

_SETTINGS = {"method", "seed", "device", "plugins"}


def wrap_named(document: Document, *, allow_code: bool) -> tuple[Session, list[str]]:
    name = str(document.data["estimator"])
    if is_skops(name):  # As seen from the working folder, so that the two files can be shipped together.
        name = os.path.relpath(document.path(("estimator",), name))
    others = {key: value for key, value in document.data.items() if key not in ("estimator", "leave_alone")}
    config = validated(Config, others, document, ())
    if "backbone" in others:
        raise document.error(("backbone",), "an `estimator` takes its place: give one of the two")
    if config.source is None:
        raise document.error(("source",), "give the labelled rows that the estimator was fitted on")
    file = SourceFile(named_estimator(name, allow_code=allow_code))
    dataset = Resolver(document, Registry(config.plugins)).dataset(config.source, ("source",), **file.told)
    samples = checked(dataset.component.read(), "source")
    if lack := lack_of_labels(samples):
        raise document.error(("source",), f"{lack} Name their column with `source.label=COLUMN`.")
    classes = file.classes or samples.classes
    spelt = match_classes(samples.classes, classes, "source", skip_unknown=False)
    source = (file.rows(samples), [spelt[samples.classes[each]] for each in np.asarray(samples.labels)])
    unset = dict.fromkeys(("head", "shape", "preprocessing"))
    settings = {key: getattr(config, key) for key in _SETTINGS}
    session, _, notes = wrap(
        file.model,
        settings,
        source=source,
        classes=classes,
        leave_alone=document.data.get("leave_alone") or (),
        factory=name,
        **unset,
    )
    reading = {"name": dataset.name, **samples.remembered} if samples.remembered else {}
    session.engine.blueprint = replace(session.engine.blueprint, reading=reading)
    return session, [*(f"source: {note}" for note in samples.notes), *notes]
