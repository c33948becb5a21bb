"""A log, cut into batches and replayed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ouda_core.keyed.session import places_of
from ouda_core.networks.table import Inputs
from ouda_core.replay.playing import Piece, Replay
from ouda_core.replay.verdict import Judgement
from ouda_core.support.progress import tracked


@dataclass(frozen=True)
class Log:
    take: Callable[[np.ndarray], Inputs]
    """The prepared samples at these rows."""
    labels: np.ndarray
    """For each row a class's position, or -1."""
    keys: Sequence[str] | None
    """For each row its stream, if there are several."""

    def replayed(self, replay: Replay, batch_size: int, label_delay: int | None) -> Judgement:
        keys = [""] * len(self.labels) if self.keys is None else self.keys
        streams = {key: np.array(rows) for key, rows in places_of(keys).items()}
        steps = sum(-(-len(rows) // batch_size) for rows in streams.values())

        def pieces() -> Iterator[Piece]:
            for rows in streams.values():
                for start in range(0, len(rows), batch_size):
                    yield Piece(some := rows[start : start + batch_size], self.take(some), fresh=start == 0)

        shown = tracked(pieces(), "Replaying", steps)
        return Judgement(replay.play(shown, self.labels, streams, label_delay))
