"""One run: fit, stream, evaluate, with a checkpoint to resume from."""

import json
import time
from pathlib import Path
from typing import Any

from ouda_core.config.plan import RunPlan, plan_run
from ouda_core.config.reading import ConfigLike, open_config, read_document, to_yaml
from ouda_core.evaluation.history import summarise
from ouda_core.experiments.run_folder import RunFolder
from ouda_core.experiments.streaming import Streaming, score_held_out
from ouda_core.fitting.stage import embed_source, fit
from ouda_core.inputs.fingerprints import samples_fingerprint
from ouda_core.jobs.checkpoints import require_same, sole_writer
from ouda_core.saving.model_file import ModelFile, TruncatedModel, read_model, restore_session
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_text

# Keys that may change when a run resumes.
_HARMLESS = ("plugins", "device", "cache", "checkpoint_seconds")
_DATA = ("source", "target", "test")


def run(
    config: ConfigLike, *overrides: str, out: str | Path, resume: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Train on the source, adapt to the target and score the result, as `ouda run` does.

    Args:
        config: The path of a config file, a recipe's name or a mapping.
        *overrides: Words such as `"method=tent"`, which change the config.
        out: The run's folder.
        resume: Go on from the folder's checkpoint, or return its result if it has one.
        overwrite: Replace the run that the folder holds.

    Returns:
        The content of the folder's `result.json`.

    Raises:
        UserError: If the config or the data is at fault, or the folder holds another run.

    Examples:
        >>> from ouda_core import run
        >>> result = run("demo", "backbone.iterations=20", "stream.samples=72", out="quick")
        >>> sorted(result["accuracy"])
        ['last', 'mean', 'online', 'source_only', 'unseen']
    """
    return execute(plan_run(open_config(config, overrides)), Path(out), resume=resume, overwrite=overwrite)


def execute(
    plan: RunPlan, out: Path, *, resume: bool = False, overwrite: bool = False, has_rivals: bool = False
) -> dict[str, Any]:
    """With `has_rivals`, the run keeps what validators need to choose among them."""
    folder = RunFolder(out.expanduser())
    if resume and overwrite:
        raise UserError("choose one of --resume and --overwrite")
    if folder.files() and not (resume or overwrite):
        raise UserError(f"{out} already holds {folder.files()[0].name}: add --resume or --overwrite")
    with sole_writer(folder.path):
        identity = identity_of(plan)
        try:
            saved = read_model(folder.checkpoint) if resume and folder.checkpoint.exists() else None
        except TruncatedModel as error:
            raise UserError(f"{error}\nDelete it, and --resume starts from the first step.") from error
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
        return _run(plan, folder, identity, saved, has_rivals=has_rivals)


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
    plan: RunPlan, folder: RunFolder, identity: dict[str, Any], saved: ModelFile | None, *, has_rivals: bool
) -> dict[str, Any]:
    started = time.perf_counter()
    if saved:
        session = restore_session(saved, plan.blueprint, plan.config)
        source = embed_source(
            session.engine, plan.source.samples, identity["data"]["source"], cache=plan.config.cache
        )
        session.engine.source = source
    else:
        session, source = fit(plan.blueprint, plan.source.samples, plan.config, plan.later_samples)
    fitted = time.perf_counter()
    progress = saved.extra[0] if saved else {"identity": identity}
    streaming = Streaming(plan, session, source, folder, progress)
    if saved:
        streaming.restore(saved.extra[1])
    else:
        # Only now, so that a run which fails on its data leaves an earlier run whole.
        for file in folder.files():
            file.unlink()
        write_text(folder.config, to_yaml(plan.as_config()))
        streaming.details.after_step(0, None)
        timings = {"fit": fitted - started, "embed": time.perf_counter() - fitted, "stream": 0.0}
        streaming.progress["timings"] = timings
        streaming.save()
    driver, deliveries = streaming.driver, plan.deliveries
    streaming.follow(iter(deliveries[driver.steps :]), len(deliveries), plan.config.checkpoint_seconds)

    history = summarise(folder.read_steps())
    if history["undone_steps"] == history["steps"]:
        raise UserError(
            f"every step failed, so the run has no result. In step 1, {history['notices'][0]['message']}"
        )
    streaming.details.write(folder.details)
    notes = list(dict.fromkeys([*plan.notes, *session.engine.notes]))
    result = driver.result(stream=plan.stream.name, samples=history["samples"], notes=notes)
    result |= {"evaluated_on": "test" if plan.test else "stream", "embedded": session.engine.trunk.embedded}
    result |= streaming.evaluator.summary() | history | {"timings": streaming.progress["timings"]}
    if plan.held_out:
        result["source_accuracy"] = score_held_out(plan, session.engine, plan.held_out)
    if has_rivals:
        streaming.keep_candidates()
    write_text(folder.result, json.dumps(result, indent=2) + "\n")
    driver.finish(result)
    return result
