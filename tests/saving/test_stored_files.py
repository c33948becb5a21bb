"""What files give away, and what happens when one is damaged."""

import stat
import sys

import numpy as np
import pytest
import safetensors.numpy

from ouda_core import Adapter, UserError
from ouda_core.support.files import replacing


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o400, 0o664])
def test_saving_again_keeps_the_permissions(model, tmp_path, mode):
    adapter, file = Adapter.load(model), tmp_path / "m.ouda"
    adapter.save(file)
    file.chmod(mode)
    adapter.save(file)
    with replacing(file) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(file.stat().st_mode) == mode


def test_a_model_that_is_damaged_anywhere_is_refused(model, tmp_path):
    whole, random = model.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    for place in (
        whole.index(b"dog"),
        *random.integers(header, size=60),
        *random.integers(len(whole), size=30),
    ):
        if place in range(whole.index(b"checksum"), whole.index(b"checksum") + len("checksum")):
            continue  # That leaves a sound model without one.
        damaged = bytearray(whole)
        damaged[place] ^= 1
        (tmp_path / "m.ouda").write_bytes(damaged)
        with pytest.raises(UserError, match=r"m\.ouda"):
            Adapter.load(tmp_path / "m.ouda")


def test_the_source_does_not_follow_from_a_run_folder(run, vectors):
    folder, rows = run(vectors, "method=auto").folder, np.load(vectors["source"])["x"]
    tried = 0
    for file in (folder / "checkpoint.ouda", folder / "details.safetensors"):
        for name, kept in safetensors.numpy.load_file(file).items():
            if kept.ndim == 2 and len(kept) == len(rows):
                known = np.c_[kept, np.ones(len(kept))]
                assert np.std(rows - known @ np.linalg.lstsq(known, rows)[0]) > 0.5, name
                tried += 1
    assert tried
