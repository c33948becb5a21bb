"""A line of the table."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool
