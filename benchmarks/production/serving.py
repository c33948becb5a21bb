"""ONNX, threads, forks and the loop's own cost."""

import gc
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.datasets import make_classification

from ouda_core import Adapter
from outside import networks
from setting import Lines, Setting, batches

THREADS, CALLS, FORKS, LONG_TABLE, TABLE_SOURCE = 8, 1000, 50, 500_000, 3000


def _normalised(images: np.ndarray) -> np.ndarray:
    return ((images / 255 - networks.MEAN) / networks.DEVIATION).transpose(0, 3, 1, 2).astype(np.float32)


def onnx(setting: Setting) -> Lines:
    import onnxruntime

    adapter, images = setting.wrapped("auto"), setting.cifar("fog").inputs
    for batch in batches(images[:720]):
        adapter.step(batch)
    adapter.save_onnx(file := setting.made / "auto.onnx", overwrite=True)
    session, rest = onnxruntime.InferenceSession(file), images[720:]
    found = [session.run(None, {"input": _normalised(each)})[0] for each in np.split(rest, [1, 8])]
    gap, source_gap = (
        np.abs(np.concatenate(found) - adapter.predict(rest, adapted=each).numpy()).max()
        for each in (True, False)
    )
    yield (
        "onnxruntime against `predict`, ResNet-20 under `auto`, 360 pictures",
        f"within {gap:.0e} (the source model: {source_gap:.1f})",
    )


def threads(setting: Setting) -> Lines:
    for method in ("auto", "tent"):
        same = _same_in_threads(setting, setting.wrapped(method))
        yield (
            f"{THREADS} threads, {CALLS:,} mixed calls, `{method}`",
            "the state of the steps in series" if same else "ANOTHER STATE",
        )


def _same_in_threads(setting: Setting, shared: Adapter) -> bool:
    pieces, alone, order, turn = batches(setting.cifar("fog").inputs, 2), shared.fork(), [], threading.Lock()

    def call(number: int) -> None:
        piece = pieces[number % len(pieces)]
        if number % 4 == 0:
            with turn:  # Only to know the order of the steps. The other calls do not wait for it.
                order.append(piece)
                shared.step(piece)
        elif number % 20 == 1:
            shared.save(setting.made / "threads.ouda", overwrite=True)
        else:
            shared.predict(piece) if number % 2 else shared.health()

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(call, range(CALLS)))
    for piece in order:
        alone.step(piece)
    state, expected = shared.state_dict(), alone.state_dict()
    return state.keys() == expected.keys() and all(torch.equal(state[key], expected[key]) for key in state)


def _tensor_megabytes() -> float:
    gc.collect()
    storages = (
        each.untyped_storage()
        for each in gc.get_objects()
        if type(each) in (torch.Tensor, torch.nn.Parameter)
    )
    return sum({each.data_ptr(): each.nbytes() for each in storages}.values()) / 1e6


def forks(_: Setting) -> Lines:
    images, start = torch.randn(40, 3, 96, 96), _tensor_megabytes()
    for classes in (31, 1000):
        network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=classes)
        adapters = [Adapter.wrap(network, source=(images, torch.arange(40) % 31))]
        del network
        adapters[0].step(images[:4] + 1)
        one = _tensor_megabytes() - start
        adapters += [adapters[0].fork() for _ in range(FORKS)]
        for number, each in enumerate(adapters):
            each.step(images[:2] + number / FORKS)
        many = _tensor_megabytes() - start
        del adapters, each
        yield (
            f"tensors of {FORKS} forks of a ResNet-50 under `auto`, {classes:,} classes",
            f"{many:,.0f} MB, {many / one:.2f}× one adapter's",
        )


def _ouda(checkout: Path, folder: Path, *words: str) -> tuple[float, float]:
    """Seconds of CPU time from start to exit, and the peak memory in MB."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (checkout, checkout / "plugins")))}
    command = [sys.executable, "-m", "ouda_core", *words, "--overwrite"]
    process = subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak, ended = 0.0, 0
    while not ended:
        # Polled, since `getrusage` would count this process's memory too.
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) / 1e3) if found else peak
        time.sleep(0.1)
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, peak


def long_table(setting: Setting) -> Lines:
    values, labels = make_classification(
        LONG_TABLE + TABLE_SOURCE, 20, n_informative=8, n_classes=4, random_state=0
    )
    header, folder = ",".join(f"column {each}" for each in range(20)), setting.made
    source = np.c_[values, labels][:TABLE_SOURCE]
    np.savetxt(
        folder / "source.csv", source, ["%.5f"] * 20 + ["%d"], ",", header=f"{header},label", comments=""
    )
    for rows in (LONG_TABLE // 10, LONG_TABLE):
        np.savetxt(folder / f"{rows}.csv", values[-rows:] + 0.5, "%.5f", ",", header=header, comments="")
    del values
    own = Path(__file__).resolve().parents[2]
    for name, checkout in {"this checkout": own, "the other checkout": setting.against}.items():
        if checkout:
            _ouda(checkout, folder, "fit", "source=source.csv", "--out", "table.ouda")
            for rows in (LONG_TABLE // 10, LONG_TABLE):
                seconds, peak = _ouda(
                    checkout, folder, "adapt", "table.ouda", f"{rows}.csv", "--out", "answers.csv"
                )
                yield (
                    f"`ouda adapt` on {rows:,} rows of 20 columns, {name}",
                    f"{seconds:.0f} s of CPU time, {peak:,.0f} MB at most",
                )
