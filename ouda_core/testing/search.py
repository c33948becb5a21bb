"""A seeded hypothesis search that leaves nothing on disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from hypothesis import Phase, Verbosity, find, settings
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from hypothesis.errors import Flaky, NoSuchExample
from hypothesis.strategies import SearchStrategy

Case = TypeVar("Case")
Fault = TypeVar("Fault")


def smallest_fault(
    cases: SearchStrategy[Case], judge: Callable[[Case], Fault | None], examples: int
) -> Fault | None:
    """What `judge` says of the simplest case that it finds fault with, or None."""
    faults: list[Fault] = []

    def is_faulty(case: Case) -> bool:
        if (fault := judge(case)) is not None:
            faults.append(fault)
        return fault is not None

    how = settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        verbosity=Verbosity.quiet,
    )
    # Hypothesis runs the simplest case last. A fault that does not come back on that run is still a fault.
    with _temporary_home(), suppress(NoSuchExample, Flaky):
        find(cases, is_faulty, settings=how, random=Random(0))
    return faults[-1] if faults else None


@contextmanager
def _temporary_home() -> Iterator[None]:
    # Even without a database, hypothesis caches constants in `.hypothesis` under the working folder.
    storage: Any = storage_directory(intent_to_write=False)
    home = getattr(storage, "path", storage)  # Older releases give the path itself.
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(home)
