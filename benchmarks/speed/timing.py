"""Timing sides in turn, and saying how they compare."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import numpy as np

_children_peaks: list[float] = []


@dataclass
class Timing:
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0
    """Resident memory while this side ran: of the command that it started, or else of this process."""


def in_turn(
    sides: Mapping[str, Callable[[int], object]],
    rounds: int,
    *,
    warm_up: int = 1,
    clock: Callable[[], float] = perf_counter,
) -> dict[str, Timing]:
    """Call each side with the round's number. The order flips each round, so that drift hits all alike."""
    timings = {name: Timing() for name in sides}
    for number in range(warm_up + rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            _children_peaks.clear()
            start = clock()
            sides[name](number)
            if number >= warm_up:
                timing = timings[name]
                timing.seconds.append(clock() - start)
                timing.peak_mb = max(timing.peak_mb, *(_children_peaks or [_peak_mb("self")]))
    return timings


def command(*words: object) -> None:
    """Run a program as a side. Its peak is polled, since `getrusage` would count this process's too."""
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL) as child:
        peak = 0.0
        while child.returncode is None:
            peak = max(peak, _peak_mb(str(child.pid)))
            try:
                child.wait(0.01)
            except subprocess.TimeoutExpired:
                continue
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    _children_peaks.append(peak)


def _peak_mb(process: str) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0


HEADER = "| work | ours, s | other, s | ratio (range) | peak MB, ours / other | note |\n" + "|---" * 6 + "|"


def line(
    work: str, ours: Timing, other: Timing, note: str = "", *, faster: bool = False, percentile: int = 50
) -> str:
    """A Markdown row. The range is that of the rounds' own ratios, without the outer 5% on each side."""
    mine, theirs = (np.percentile(each.seconds, percentile) for each in (ours, other))
    power, word = (-1, "faster") if faster else (1, "the time")
    low, high = np.percentile(np.divide(ours.seconds, other.seconds) ** power, [5, 95], method="nearest")
    spread = f" ({low:.3g}–{high:.3g})" if percentile == 50 else ""
    ratio = f"{(mine / theirs) ** power:.3g}× {word}{spread}"
    peaks = f"{ours.peak_mb:,.0f} / {other.peak_mb:,.0f}"
    return f"| {work} | {mine:.3g} | {theirs:.3g} | {ratio} | {peaks} | {note} |"


def hardware(extras: Sequence[str] = ()) -> str:
    description = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"(?m)^model name\s*: (.*)", description)[:1]
    features = [
        each for each in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if each in description.split()
    ]
    return ", ".join([*names, f"{len(os.sched_getaffinity(0))} cores", *features, *extras])
