"""The examples of docs/own-model.md. Those for a plain network run with docs/deploy.md's."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

PAGE = (Path(__file__).parents[2] / "docs/own-model.md").read_text(encoding="utf-8")


def answers(marker, **names):
    (block,) = [each for each in re.findall(r"```python\n(.*?)```", PAGE, re.S) if marker in each]
    exec(block, names)
    return [names["adapter"].classes[each] for each in names["probabilities"].argmax(1)]


def test_the_example_on_a_frame_undoes_a_drift():
    random, labels = np.random.default_rng(0), np.arange(150) % 3
    values = 5 * np.eye(3)[labels] + random.normal(size=(150, 3))
    readings = pd.DataFrame(values, columns=["heat", "pressure", "flow"]).assign(site=["north", "south"] * 75)
    states, drifted = np.array(["idle", "busy", "worn"])[labels], readings.assign(heat=readings["heat"] + 30)
    assert (
        np.mean(answers("Adapter.fit", readings=readings, states=states, new_readings=drifted) == states)
        > 0.9
    )


@pytest.mark.slow
def test_the_example_on_photos():
    from sklearn.datasets import load_sample_image

    pytest.importorskip("transformers")
    assert answers("AutoImageProcessor", photos=[np.array(load_sample_image("china.jpg"))]) == ["palace"]


@pytest.mark.slow
def test_the_example_on_text():
    pytest.importorskip("transformers")
    assert answers("AutoTokenizer", reviews=["A joy to watch.", "Dull."]) == ["POSITIVE", "NEGATIVE"]
