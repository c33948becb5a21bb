import sys
from types import SimpleNamespace

import numpy as np
import pytest

from ouda_core.support.projection import in_planes


def planes(features, projection="pca"):
    return in_planes({"step.0.source": features[:1], "step.0.target": features[1:]}, projection)


@pytest.mark.parametrize("projection", ["pca", "t-sne"])
@pytest.mark.parametrize("features", [np.zeros((30, 4)), np.arange(30.0)[:, None], np.eye(2)])
def test_degenerate_features_are_still_placed(features, projection):
    assert [each.shape for each in planes(features, projection).values()] == [(1, 2), (len(features) - 1, 2)]


def test_the_kinds_of_a_step_share_a_plane_which_is_not_projected_again():
    found = planes(np.array([[0.0, 0, 7], [10, 0, 7], [2, 0, 7]]))
    along = np.concatenate(list(found.values()))[:, 0].astype(int)
    assert abs(along - along[0]).tolist() == [0, 255, 51]
    assert in_planes(found, "t-sne")["step.0.target"] is found["step.0.target"]


def test_a_step_that_diverged_is_dropped():
    assert planes(np.full((3, 2), np.nan)) == {}


def test_umap_places_the_points_when_asked(monkeypatch):
    first_two = SimpleNamespace(fit_transform=lambda features: features[:, :2])
    monkeypatch.setitem(sys.modules, "umap", SimpleNamespace(UMAP=lambda **options: first_two))
    assert planes(np.eye(30), "umap")["step.0.target"].tolist() == (255 * np.eye(30)[1:, :2]).tolist()
