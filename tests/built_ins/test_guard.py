import numpy as np
import pytest

RECKLESS_TENT = (
    "method=tent",
    "method.optimizer.learning_rate=1",
    "method.statistics=source",
    "method.adapt=bottleneck",
)


def test_it_rescues_a_tent_that_collapses(fit, world):
    labels = world.shuffled(4000)
    vectors = world.draw(labels, 0.5)
    source, alone, _ = world.stream(fit(*RECKLESS_TENT), vectors, labels)
    assert source.mean() > 0.85
    assert alone[-1000:].mean() < 0.4
    _, guarded, notices = world.stream(fit(*RECKLESS_TENT, "method.memories=[guard]"), vectors, labels)
    assert any("fell back to the source model" in notice for notice in notices)
    assert guarded.mean() > alone.mean() + 0.3
    assert guarded[-1000:].mean() > source[-1000:].mean() - 0.1


@pytest.mark.parametrize("label", range(4))
def test_a_stream_of_one_class_does_not_trip_it(fit, world, label):
    labels = np.full(1000, label)
    vectors = world.blurred(world.draw(labels), 1.0)
    method = "method.memories=[{name: runs, shares: stream}, guard]"
    source, adapted, notices = world.stream(fit(method), vectors, labels)
    # The answers do narrow to one class, against many of the source model's.
    assert source.mean() < 0.8
    assert adapted.mean() > 0.9
    assert not any("guard" in notice for notice in notices)
