"""Smoothing along the stream, for classes that come in runs or bursts."""

import math
from copy import copy
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, Notice, Stateful


class Belief(Stateful):
    def __init__(self, model: Model) -> None:
        self.counts = torch.zeros(model.classes, device=model.device)
        self.recent = torch.full_like(self.counts, 1 / model.classes)
        """The shares of the latest answers."""
        self.cusum = 0.0
        self.forecasts = self.recent.repeat(2, 1)
        """Of the next class: if the run goes on, and if the burst does."""
        self.credit = self.counts.new_full((2,), 0.5)


class Runs(Memory):
    """Answers with the neighbouring samples in mind, once a CUSUM test has shown that their order matters.

    The gain comes from the order of the stream. On a shuffled stream, and in `predict`, it changes nothing.
    """

    class Options(Memory.Options):
        stay: float = Field(default=0.99, gt=0, lt=1)
        """Within a run, the chance that a sample has the class of the one before: runs of about 100."""
        burst: float = Field(default=10.0, gt=1)
        """A burst is told by this many of the latest samples: enough to show a handful of classes."""
        evidence: PositiveFloat = 10.0
        """The log-likelihood ratio that starts the smoothing: one false start in e¹⁰ samples or so."""
        shares: Literal["even", "stream"] = "even"
        """`stream` also favours the classes that have been common, in `predict` too. That raises accuracy
        on a lopsided stream at the cost of the rare classes' recall."""

    options: Options
    draws = False
    always = leaves_weights = True

    def setup(self, model: Model) -> None:
        self.belief = Belief(model)
        # The batch that was just observed is answered again from here, so that it does not count twice.
        self.earlier = Belief(model)
        self._fresh = Belief(model)

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        belief = self.earlier if answer.moment == "after" else self.belief
        logits = answer.logits
        if answer.moment != "predict":
            logits = self._follow(model, belief, logits, None)
        return logits + belief.counts.log1p() if self.options.shares == "stream" else logits

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        self.earlier, self.belief = self.belief, copy(self.belief)
        self._follow(model, self.earlier, answer.received, self.belief)
        if self.earlier.cusum <= self.options.evidence < self.belief.cusum:
            return Notice("the answers come in runs, so each now leans on its neighbours in the stream")
        return None

    def _follow(self, model: Model, belief: Belief, logits: Tensor, after: Belief | None) -> Tensor:
        """The smoothed logits. `after` becomes the belief after the batch."""
        in_runs = self._test(belief, after, logits.argmax(1).tolist())
        if not in_runs.any():
            if after:
                after.forecasts, after.credit = self._fresh.forecasts, self._fresh.credit
            return logits
        after = after or copy(belief)
        shares = _array(model.shares)
        likelihoods = _array(logits.softmax(1)) / shares
        priors = self._forwards(belief, after, likelihoods, shares)
        priors *= _backwards(likelihoods, shares, float(after.credit[0]) * self.options.stay)
        return logits + torch.from_numpy(in_runs[:, None] * np.log(priors / shares)).to(logits)

    def _test(self, belief: Belief, after: Belief | None, answers: list[int]) -> np.ndarray:
        """For each sample, whether the latest answers have foretold the next better than all of them have.

        It reads classes and not probabilities, so neither calibration nor one common class can pass for runs.
        """
        counts, recent, cusum = _array(belief.counts), _array(belief.recent), belief.cusum
        total, limit, in_runs = counts.sum(), self.options.evidence, []
        for seen, label in enumerate(answers):
            # Early on, the shares get the benefit of the doubt: whichever smoothing suits this sample.
            share = max(
                (counts[label] + each) / (total + seen + each * len(counts)) for each in (1 / len(counts), 1)
            )
            # Held below twice the limit, so that it ends as quickly as it starts.
            cusum = min(2 * limit, max(0.0, cusum + math.log((1 + recent[label] / share) / 2)))
            in_runs.append(cusum > limit)
            counts[label] += 1
            recent *= 1 - 1 / self.options.burst
            recent[label] += 1 / self.options.burst
        if after:
            after.counts, after.recent = (
                torch.from_numpy(each).to(after.counts) for each in (counts, recent)
            )
            after.cusum = cusum
        return np.array(in_runs)

    def _forwards(
        self, belief: Belief, after: Belief, likelihoods: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """Each sample's prior from those before it: a sticky hidden Markov model and a moving average,
        weighed by the fixed-share rule."""
        forecasts, credit = _array(belief.forecasts), _array(belief.credit)
        fresh, switch = 1 / self.options.burst, math.exp(-self.options.evidence)
        bets, priors = np.array([[self.options.stay], [1 - fresh]]), np.empty_like(likelihoods)
        for place, likelihood in enumerate(likelihoods):
            hedged = bets * forecasts + (1 - bets) * shares
            priors[place], fits = credit @ hedged, hedged @ likelihood
            credit = (1 - switch) * credit * fits / (credit @ fits) + switch / 2
            forecasts[0] = hedged[0] * likelihood / fits[0]
            # The average takes each sample's own answer: fed its posterior, it would entrench its errors.
            forecasts[1] += fresh * (likelihood * shares - forecasts[1])
        after.forecasts, after.credit = (
            torch.from_numpy(each).to(after.counts) for each in (forecasts, credit)
        )
        return priors


def _backwards(likelihoods: np.ndarray, shares: np.ndarray, stay: float) -> np.ndarray:
    """What the later samples of the batch say of each one: the backward pass of the hidden Markov model."""
    messages, later = np.empty_like(likelihoods), np.ones_like(shares)
    for place in reversed(range(len(likelihoods))):
        messages[place] = stay * later + (1 - stay)
        later = messages[place] * likelihoods[place]
        later /= later @ shares
    return messages


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().astype(np.float64)
