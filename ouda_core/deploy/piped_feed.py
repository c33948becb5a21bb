"""Paths of images that arrive on standard input, one on each line, as a feed."""

import codecs
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import torch

from ouda_core.deploy.feed import SKIP_HINT, Batch, Position, choose_stream, keeps_order
from ouda_core.deploy.request import Request
from ouda_core.interfaces.dataset import Samples
from ouda_core.networks.network import Network
from ouda_core.support.errors import UserError

MAX_LINE_BYTES = 8192


class PipedFeed:
    def __init__(self, request: Request) -> None:
        description = request.loader.saved.description
        description.accepted(Samples(inputs=[]), request.loader.saved.path)
        if description.inputs.kind != "images":
            raise UserError("standard input brings paths of images, but the model takes vectors: name a file")
        self.stream = choose_stream(request)
        if not keeps_order(self.stream.component):
            raise UserError(
                f"stream: standard input is answered as it comes, which `{self.stream.name}` is not"
            )
        self.notes: list[str] = []
        self.names: Sequence[str] | None = ()
        self.samples: int | None = None
        self.steps: int | None = None
        self._skip = request.skip_unreadable

    def batches(self, done: Position, network: Network) -> Iterator[Batch]:
        lines, position = _lines(), Position()
        # Only the names count, since frames that were answered may be gone by now.
        for line in islice(lines, done.count):
            position = position.after(line)
            if done.first != position.first:
                break
        if position != done:
            raise UserError(
                f"cannot resume, because standard input does not start with the {done.count:,} paths that "
                "were answered. To go on with new paths, give the last snapshot as MODEL, and a new --out."
            )
        while chunk := list(islice(lines, self.stream.component.options.batch_size)):
            names, inputs, skipped = [], [], []
            for line in chunk:
                position = position.after(line)
                try:
                    inputs.append(network.take_read([Path(os.fsdecode(line))]))
                    names.append(line.decode(errors="backslashreplace"))
                except UserError as error:
                    if not self._skip:
                        raise UserError(f"{error}\n{SKIP_HINT}") from error
                    skipped.append(str(error).partition(" Replace it, or ")[0])
            batch = torch.cat(inputs) if inputs else torch.empty(0)
            yield Batch(names=names, inputs=batch, position=position, skipped=skipped)


def _lines() -> Iterator[bytes]:
    while line := sys.stdin.buffer.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES or b"\0" in line:
            raise UserError(
                f"standard input must bring one path on each line, under {MAX_LINE_BYTES:,} bytes"
            )
        if path := line.removeprefix(codecs.BOM_UTF8).strip():
            yield path
