"""`OUDA_THEORY_EXAMPLES=1000 pytest tests/theory` searches longer."""

import os

import pytest
from hypothesis import HealthCheck, settings

EXAMPLES = int(os.environ.get("OUDA_THEORY_EXAMPLES") or 20)

# Registered and not loaded, so that other folders' tests keep their own settings.
settings.register_profile(
    "theory",
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES
