"""What a worker is given to do."""

import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ouda_core.config.document import Document
from ouda_core.config.plan import plan_run
from ouda_core.experiments.run import execute
from ouda_core.experiments.run_folder import RunFolder
from ouda_core.experiments.streaming import embed_targets
from ouda_core.experiments.sweep.folder import mark_failed
from ouda_core.fitting.stage import fit
from ouda_core.support.errors import UserError


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]

    def __call__(self) -> str | None:
        """Return what went wrong, or None."""
        try:
            self.work()
        except UserError as error:
            return str(error)
        except Exception:
            return traceback.format_exc()
        return None

    def work(self) -> None:
        raise NotImplementedError


class Preparation(Job):
    """Fills the cache with a trial's source model and the trunk's output."""

    def work(self) -> None:
        plan = plan_run(Document.of(self.config))
        # Other methods wait for this, so a fault in this method's own parts must not show here.
        bare = replace(plan.blueprint.method, aligners=[], memories=[])
        session, _ = fit(replace(plan.blueprint, method=bare), plan.source.samples, plan.config)
        embed_targets(plan, session.engine)


@dataclass(frozen=True)
class Run(Job):
    folder: Path
    keep_checkpoint: bool
    has_rivals: bool

    def __call__(self) -> str | None:
        # Recorded here too, because on a cluster a trial can outlast the command that sent it.
        if error := super().__call__():
            mark_failed(self.folder, error)
        return error

    def work(self) -> None:
        execute(plan_run(Document.of(self.config)), self.folder, resume=True, has_rivals=self.has_rivals)
        if not self.keep_checkpoint:
            RunFolder(self.folder).checkpoint.unlink(missing_ok=True)
