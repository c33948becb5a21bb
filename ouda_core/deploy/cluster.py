"""Partitions on a Dask cluster. No worker keeps a key's state, so Dask may run a lost task again."""

import pickle
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from uuid import uuid4

from ouda_core.deploy.partitions import Partition, Workers
from ouda_core.keyed.session import KeyedSession, Replies, States
from ouda_core.support.errors import UserError

_opened = threading.local()


@contextmanager
def on_cluster(address: str, session: KeyedSession) -> Iterator[Workers]:
    if not address.strip():
        raise UserError("--cluster is empty: give a scheduler's address, such as tcp://HOST:8786")
    try:
        import cloudpickle
        from distributed import Client
    except ImportError as error:
        raise UserError("--cluster needs Dask: pip install distributed") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"--cluster: no Dask scheduler answers at `{address}`: {error}") from error
    with client:
        # As a task's result, which Dask can make again. Scattered data would go with its worker.
        job, model = uuid4().hex, client.submit(bytes, cloudpickle.dumps(session), pure=False)

        def workers(partitions: Sequence[Partition]) -> Iterator[tuple[Replies, States]]:
            # Dealt out, as Dask would otherwise keep short tasks with the one worker that has the model.
            places = cycle([name for name, threads in client.nthreads().items() for _ in range(threads)])
            tasks = []
            for partition in partitions:
                where = {"workers": [name], "allow_other_workers": True} if (name := next(places, "")) else {}
                tasks.append(
                    client.submit(_answered, job, model, pickle.dumps(partition), pure=False, **where)
                )
            return map(pickle.loads, client.gather(tasks))

        yield workers


def _answered(job: str, model: bytes, partition: bytes) -> bytes:
    """In bytes, which Dask does not search for its own objects. Each thread opens the model once."""
    if getattr(_opened, "job", None) != job:
        try:
            _opened.session, _opened.job = pickle.loads(model), job
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"--cluster: a worker cannot open the model: {error}. Install the same libraries, plugins "
                "and code of your own on each worker"
            ) from error
    return pickle.dumps(pickle.loads(partition).answered(_opened.session))
