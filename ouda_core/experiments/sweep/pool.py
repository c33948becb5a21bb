"""Long-lived local workers. Unlike the standard pools, one that dies takes only its own job with it."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Self

from ouda_core.experiments.sweep.settings import Resources

# Each worker holds its own torch and its own data.
_MOST_WORKERS_BY_DEFAULT = 8
_SECONDS_TO_CHECKPOINT = 30


def share_out(resources: Resources, cores: int, gpus: int) -> tuple[int, int]:
    """Workers, and threads for each. Neither depends on how many trials are left, so results do not."""
    fitting = min(max(1, cores // (resources.threads or 1)), _MOST_WORKERS_BY_DEFAULT)
    workers = resources.workers or gpus or fitting
    return workers, resources.threads or max(1, cores // workers)


class Pool:
    def __init__(self, resources: Resources, gpus: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._size, self._threads = share_out(resources, cores, gpus)
        self._gpus = gpus
        self._workers: dict[int, _Worker] = {}

    def run(self, jobs: Sequence[Callable[[], str | None]]) -> Iterator[tuple[int, str | None]]:
        """Yield each job's position and error as it ends."""
        waiting = deque(enumerate(jobs))
        busy: dict[int, int] = {}
        while waiting or busy:
            for slot in range(self._size):
                if waiting and slot not in busy:
                    busy[slot], job = waiting.popleft()
                    self._worker(slot).give(job)
            ready = wait([self._workers[slot].connection for slot in busy])
            for slot in [slot for slot in busy if self._workers[slot].connection in ready]:
                yield busy.pop(slot), self._workers[slot].answer()

    def _worker(self, slot: int) -> "_Worker":
        if slot not in self._workers or not self._workers[slot].process.is_alive():
            self._workers[slot] = _Worker(self._threads, slot % self._gpus if self._gpus else None)
        return self._workers[slot]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        processes = [worker.process for worker in self._workers.values()]
        try:
            for process in processes:
                process.terminate()
            for worker in self._workers.values():
                worker.connection.close()
                worker.process.join(_SECONDS_TO_CHECKPOINT)
        finally:
            for process in processes:
                process.kill()
                process.join()


class _Worker:
    def __init__(self, threads: int, gpu: int | None) -> None:
        # A fork would inherit the state of CUDA and OpenMP, and neither survives that.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, threads, gpu))
        self.process.start()
        theirs.close()

    def give(self, job: Callable[[], str | None]) -> None:
        with suppress(ConnectionError):  # `answer` reports the death.
            self.connection.send(job)

    def answer(self) -> str | None:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
        code = self.process.exitcode or 0
        how = (
            f"exited with status {code}"
            if code >= 0
            else f"died at signal {-code} ({signal.strsignal(-code)})"
        )
        hint = " If memory ran out, lower `resources.workers`." if code == -9 else ""
        return f"The worker {how}.{hint}"


def _serve(connection: Connection, threads: int, gpu: int | None) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "setpgrp"):
        # Ctrl-C comes through the parent alone: a second signal would skip the checkpoint.
        os.setpgrp()
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    import torch

    torch.set_num_threads(threads)
    if gpu is not None:
        torch.cuda.set_device(gpu)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            connection.send(connection.recv()())


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
