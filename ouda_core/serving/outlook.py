"""What the monitors tell a method's memories of its own answers."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ouda_core.serving.monitors.calibration import Calibration
from ouda_core.serving.monitors.shares import Shares
from ouda_core.serving.monitors.unknown import Unknown


@dataclass(frozen=True)
class LiveOutlook:
    """An `Outlook` that reads the monitors when it is asked, so that a step pays only for what it uses."""

    alarm: bool
    calibration: Calibration
    shares: Shares
    strangers: Unknown

    def temperature(self, head: Tensor, logits: Tensor, *, is_next: bool) -> float:
        if not self.alarm:
            return 1.0
        coming = (head.numpy(force=True), logits.numpy(force=True)) if is_next else None
        return self.calibration.temperature(True, coming)

    def odds(self) -> np.ndarray:
        if not self.shares.record:
            return np.ones_like(self.calibration.fitted["prior"])
        mix = self.shares.mix()
        return 1 + mix.belief * (mix.odds - 1)

    def unknown(self, head: Tensor) -> np.ndarray:
        return self.strangers.stand_out(head.numpy(force=True))
