"""The version of ouda, and of the files that several packages write or read."""

from importlib.metadata import version

VERSION = version("ouda")
RESULT_FORMAT = 1
"""Of `result.json`, and with it of `steps.jsonl` and `predictions.csv`."""
HEALTH_FORMAT = 1
"""Of the `health.jsonl` of `ouda adapt`."""
