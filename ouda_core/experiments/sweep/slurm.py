"""Jobs as a Slurm array, through submitit. Each is judged by a file, because `sacct` needs accounting."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import torch

from ouda_core.experiments.sweep.jobs import Job
from ouda_core.experiments.sweep.settings import Resources
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_text

# Within Slurm's default MaxArraySize.
_ARRAY_SIZE = 1000
_LONGEST_PAUSE = 10
_FAILED_POLLS = 6
_LOG_LINES = 20


class Queue:
    """One sweep folder's jobs. They outlive a killed command, so a marker says that there may be some."""

    def __init__(self, sweep: Path) -> None:
        self.folder = sweep / "slurm"
        self.name = "ouda-" + hashlib.sha256(bytes(sweep)).hexdigest()[:12]
        self.marker = self.folder / "submitted"

    def jobs(self) -> list[str]:
        """A busy controller misses a request now and then."""
        for attempt in range(_FAILED_POLLS - 1):
            try:
                return self._list()
            except ChildProcessError:
                time.sleep(2**attempt)
        return self._list()

    def cancel(self) -> None:
        """Return only when no job can write any more."""
        if not self.marker.exists():
            return
        if not shutil.which("scancel"):
            raise UserError(
                f"Slurm jobs may still be writing to {self.folder.parent}: "
                f"run `scancel --name={self.name}` on the cluster, and delete {self.marker}"
            )
        self._ask("scancel")
        while self.jobs():
            time.sleep(1)
        self.marker.unlink()

    def _list(self) -> list[str]:
        # Without --all, jobs in hidden partitions are left out, and would seem to have ended.
        return self._ask("squeue", "--all", "--noheader", "--array", "--format=%i").split()

    def _ask(self, *command: str) -> str:
        words = [*command, f"--name={self.name}", f"--user={os.getuid()}"]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ChildProcessError(f"{command[0]} failed: {done.stderr.strip()}")
        return done.stdout


class Cluster:
    def __init__(self, resources: Resources, queue: Queue) -> None:
        if not find_spec("submitit"):
            raise UserError("resources.launcher: `slurm` needs submitit: pip install submitit")
        if not shutil.which("sbatch"):
            raise UserError("resources.launcher: there is no `sbatch` here: add resources.launcher=local")
        if "%" in str(queue.folder):
            raise UserError(f"Slurm reads `%` in {queue.folder.parent} as a pattern: choose another --out")
        self._resources, self._queue = resources, queue
        self._threads = resources.threads or 1

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, str | None]]:
        """Yield each job's position and error as it ends."""
        for start in range(0, len(jobs), _ARRAY_SIZE):
            yield from (
                (start + index, error) for index, error in self._array(jobs[start : start + _ARRAY_SIZE])
            )

    def _array(self, jobs: Sequence[Job]) -> Iterator[tuple[int, str | None]]:
        import submitit

        self._queue.folder.mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self._queue.folder))
        tasks = [_Task(job, self._threads, folder / f"{index}.outcome") for index, job in enumerate(jobs)]
        executor = submitit.SlurmExecutor(folder, python=f"exec {shlex.quote(sys.executable)}")
        executor.update_parameters(**self._parameters())
        self._queue.marker.touch()
        try:
            waiting = dict(enumerate(executor.submit_array(tasks)))
        except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
            raise UserError(f"resources.slurm: Slurm refused the jobs: {str(error).strip()}") from error
        pause = 0.5
        while waiting:
            time.sleep(pause := min(pause * 1.1, _LONGEST_PAUSE))
            # A pre-empted job stays in the queue.
            queued = set(self._queue.jobs())
            for index in [index for index, job in waiting.items() if job.job_id not in queued]:
                yield index, _error_of(tasks[index], waiting.pop(index))

    def _parameters(self) -> dict[str, Any]:
        slurm = self._resources.slurm
        return {
            "job_name": self._queue.name,
            "partition": slurm.partition,
            "time": slurm.minutes,
            "cpus_per_task": self._threads,
            "gpus_per_node": slurm.gpus or None,
            "mem": slurm.memory_gb and f"{slurm.memory_gb}GB",
            "array_parallelism": slurm.parallel,
            "stderr_to_stdout": True,
            # srun would repeat Slurm's SIGTERM, and a second signal skips the checkpoint.
            "use_srun": False,
            "setup": [f"export HF_HUB_OFFLINE=1 OMP_NUM_THREADS={self._threads}"],
            "additional_parameters": {"requeue": True, "signal": f"B:USR2@{min(90, 15 * slurm.minutes)}"}
            | {option: value for option, value in slurm.sbatch.items() if value is not False},
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.cancel()


@dataclass(frozen=True)
class _Task:
    job: Job
    threads: int
    outcome: Path
    """Empty after a success, else the error."""

    def __call__(self) -> None:
        torch.set_num_threads(self.threads)
        while True:
            try:
                error = self.job()
            except KeyboardInterrupt:
                # SIGTERM made the run checkpoint. Slurm ends the job itself; leaving could count as done.
                continue
            write_text(self.outcome, (error or "").encode(errors="backslashreplace").decode())
            return

    def checkpoint(self) -> Any:
        """submitit calls this near the time limit, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _error_of(task: _Task, job: Any) -> str | None:
    if task.outcome.exists():
        return task.outcome.read_text(encoding="utf-8") or None
    log = job.paths.stdout
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
    return "\n".join(
        [*lines[-_LOG_LINES:], f"Slurm job {job.job_id} was cancelled or died. Its log is {log}"]
    )
