import numpy as np
import pytest

from ouda_core import UserError
from ouda_core.config.plan import plan_run
from ouda_core.config.reading import open_config


def test_a_share_of_each_class_is_scored_and_never_trained_on(vectors, run, tmp_path):
    plan = plan_run(open_config(vectors, ["hold_out=0.25"]))
    kept, held = plan.source.samples, plan.held_out
    assert (np.bincount(kept.labels).tolist(), np.bincount(held.labels).tolist()) == ([9] * 3, [3] * 3)
    assert len(np.unique(np.r_[kept.inputs, held.inputs], axis=0)) == 36
    for name, part in (("kept", kept), ("held", held)):
        np.savez(tmp_path / f"{name}.npz", x=part.inputs, y=part.labels)
    by_hand = run(vectors, f"source={tmp_path}/kept.npz", f"test={tmp_path}/held.npz")
    done = run(vectors, "hold_out=0.25")
    assert done.predictions == by_hand.predictions
    assert done.result["source_accuracy"] == pytest.approx(
        {protocol: by_hand.result["accuracy"][protocol] for protocol in ("source_only", "last")}
    )


def test_picture_files_are_held_out_too(made, images):
    plan = plan_run(open_config(images, [f"source={made}/day", f"target={made}/day", "hold_out=0.5"]))
    assert len({*plan.source.samples.inputs, *plan.held_out.inputs}) == 2 * len(plan.held_out) == 24


def test_a_share_of_no_sample_is_refused(vectors):
    with pytest.raises(UserError, match=r"hold_out: 0\.01 of each class"):
        plan_run(open_config(vectors, ["hold_out=0.01"]))
