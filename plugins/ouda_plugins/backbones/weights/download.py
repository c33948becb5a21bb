"""A failed download of published weights, as a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from ouda_core import UserError


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """The errors of HTTP clients, of checksums and of half-read files share no base but `Exception`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"backbone.model: cannot get `{name}`: {cause}\n"
            "Try again or, with no network, give a file as `backbone.weights`. "
            # Where torch has no checksum, it keeps a download that was cut short and never fetches it again.
            f"If {Path(torch.hub.get_dir(), 'checkpoints')} holds a part of the download, delete that first."
        ) from error
