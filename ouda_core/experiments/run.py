"""One run: fit, stream, evaluate, with a checkpoint to resume from."""

import json
import platform
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from ouda_core.config.plan import RunPlan, plan_run
from ouda_core.config.reading import ConfigLike, open_config, read_document, to_yaml
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import samples_fingerprint
from ouda_core.evaluation.history import summarise
from ouda_core.experiments.run_folder import FORMAT, RunFolder
from ouda_core.experiments.streaming import Streaming
from ouda_core.fitting.stage import embed_source, fit
from ouda_core.jobs.checkpoints import Schedule, Stopped, require_same, sole_writer
from ouda_core.jobs.journal import PREDICTION_COLUMNS, Journal
from ouda_core.saving.model_file import ModelFile, read_model, restore_engine, save_model
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_text
from ouda_core.support.progress import tracked
from ouda_core.support.spreadsheet import csv_lines

# Keys that may change when a run resumes.
_HARMLESS = ("plugins", "device", "cache", "checkpoint_seconds")
_DATA = ("source", "target", "test")


def run(
    config: ConfigLike, *overrides: str, out: str | Path, resume: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Run a config file, a recipe or a mapping into the folder `out`, and return its `result.json`."""
    return execute(plan_run(open_config(config, overrides)), Path(out), resume=resume, overwrite=overwrite)


def execute(plan: RunPlan, out: Path, *, resume: bool = False, overwrite: bool = False) -> dict[str, Any]:
    folder = RunFolder(out.expanduser())
    if resume and overwrite:
        raise UserError("choose one of --resume and --overwrite")
    if folder.files() and not (resume or overwrite):
        raise UserError(f"{out} already holds {folder.files()[0].name}: add --resume or --overwrite")
    with sole_writer(folder.path):
        identity = identity_of(plan)
        saved = read_model(folder.checkpoint) if resume and folder.checkpoint.exists() else None
        if saved:
            require_same(saved.extra[0].get("identity", {}), identity)
        elif resume and folder.config.exists():
            # With no checkpoint there are no fingerprints, so a result needs its data at the same paths.
            free = _HARMLESS if folder.result.exists() else _HARMLESS + _DATA
            require_same(_without(free, read_document(folder.config).data), plan.as_config())
        elif resume and folder.files():
            raise UserError(f"{out} holds {folder.files()[0].name}, but no run to resume: add --overwrite")
        if resume and folder.result.exists():
            return folder.read_result()
        return _run(plan, folder, identity, saved)


def identity_of(plan: RunPlan) -> dict[str, Any]:
    """What decides a run's result. Data counts by its content, so it may move."""
    return _without(_HARMLESS + _DATA, plan.as_config()) | {
        "data": {
            "source": samples_fingerprint(plan.source.samples),
            "target": [samples_fingerprint(each.samples) for each in plan.targets],
            "test": plan.test and samples_fingerprint(plan.test.samples),
        }
    }


def _without(keys: tuple[str, ...], config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in keys}


def _run(
    plan: RunPlan, folder: RunFolder, identity: dict[str, Any], saved: ModelFile | None
) -> dict[str, Any]:
    started = time.perf_counter()
    if saved:
        engine = restore_engine(saved, plan.blueprint, plan.config)
        source = embed_source(
            engine, plan.source.samples, identity["data"]["source"], cache=plan.config.cache
        )
        engine.source = source
    else:
        engine, source = fit(plan.blueprint, plan.source.samples, plan.config, plan.later_samples)
    fitted = time.perf_counter()
    streaming = Streaming(plan, engine, source)
    if saved:
        position = saved.extra[0]
        streaming.restore(saved.extra[1])
    else:
        # Only now, so that a run which fails on its data leaves an earlier run whole.
        for file in folder.files():
            file.unlink()
        write_text(folder.config, to_yaml(plan.as_config()))
        streaming.details.after_step(0, None)
        timings = {"fit": fitted - started, "embed": time.perf_counter() - fitted, "stream": 0.0}
        position = {"identity": identity, "step": 0, "steps": 0, "predictions": 0, "timings": timings}
    _stream(plan, folder, engine, streaming, position)

    streaming.details.write(folder.details)
    result = _describe(plan, engine) | streaming.evaluator.summary() | summarise(folder.read_steps())
    result["timings"] = position["timings"]
    write_text(folder.result, json.dumps(result, indent=2) + "\n")
    plan.resolver.registry.hook.ouda_run_finished(folder=folder.path, result=result)
    return result


def _stream(
    plan: RunPlan, folder: RunFolder, engine: Engine, streaming: Streaming, position: dict[str, Any]
) -> None:
    schedule = Schedule(plan.config.checkpoint_seconds)
    last = len(plan.deliveries)
    with (
        Journal(folder.steps, position["steps"]) as steps,
        Journal(folder.predictions, position["predictions"]) as predictions,
        schedule.catching_signals(),
    ):
        if position["step"] == 0:
            predictions.write(csv_lines([PREDICTION_COLUMNS]))
        for number in tracked(range(position["step"] + 1, last + 1), "Adapting"):
            started = time.perf_counter()
            record, rows = streaming.step(number)
            position["timings"]["stream"] += time.perf_counter() - started
            steps.write(json.dumps(record) + "\n")
            predictions.write(csv_lines(rows))
            plan.resolver.registry.hook.ouda_step_finished(folder=folder.path, record=record)
            stopping = schedule.stopping
            if schedule.due() or number in (1, last):
                position |= {"step": number, "steps": steps.sync(), "predictions": predictions.sync()}
                save_model(engine, folder.checkpoint, position, streaming.state())
            if stopping:
                break
    if schedule.stopping:
        raise Stopped(
            f"Stopped after step {position['step']} of {last}. To go on, add --resume to the command."
        )


def _describe(plan: RunPlan, engine: Engine) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "versions": {
            "ouda": version("ouda"),
            "torch": str(torch.__version__),
            "python": platform.python_version(),
        },
        "device": engine.device.type,
        "method": plan.blueprint.method.label,
        "stream": plan.stream.name,
        "source_used": plan.blueprint.method.uses_source,
        "evaluated_on": "test" if plan.test else "stream",
        "classes": list(plan.blueprint.classes),
        "embedded": engine.trunk.embedded,
        "notes": plan.notes,
    }
