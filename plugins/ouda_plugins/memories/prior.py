"""The label distribution of the moment, for streams whose classes come in runs or bursts."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, Notice, Stateful, decayed

# Predictors of the next class. Each bets a share on a decaying count of the recent classes, and the
# rest on all classes alike. The last one, with no memory but the previous sample, models long runs.
_BET = np.array([[0.5], [0.9], [0.9], [0.99]])
_DECAY = np.array([[0.95], [0.95], [0.8], [0.0]])
_REVIVAL = 1e-4
# The evidence for bursts is a log-likelihood ratio held within ± this, so that it can turn quickly.
_EVIDENCE = 10.0
_RECENT_DECAY = 0.9
# Flatter logits are sharpened to this mean lead of the best class, or the prior would drown them out.
_LEAD = 4.0
_LEAD_HORIZON = 30
_SHARES_HORIZON = 10_000


class Belief(Stateful):
    def __init__(self, classes: int, device: torch.device) -> None:
        # Not every accelerator has float64. The arithmetic is NumPy's, so only what is kept is rounded.
        dtype = torch.float64 if device == torch.device("cpu") else torch.float32
        self.counts = torch.zeros(classes, dtype=dtype, device=device)
        self.recent = torch.full((classes,), 1 / classes, dtype=dtype, device=device)
        self.predictors = self.recent.repeat(len(_BET), 1)
        self.credit = torch.full((len(_BET),), 1 / len(_BET), dtype=dtype, device=device)
        self.evidence = -_EVIDENCE
        self.lead = 0.0
        self.lead_samples = 0.0


class Prior(Memory):
    """Answers with the classes of the neighbouring samples in mind, once the order has proved informative.

    The gain comes from the order of the stream. On a shuffled stream, and in `predict`, it changes nothing.
    """

    class Options(Memory.Options):
        shares: Literal["even", "stream"] = "even"
        """`stream` also favours the classes that have been common, in `predict` too. That raises accuracy
        on a lopsided stream at the cost of the rare classes' recall."""

    options: Options
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.belief = Belief(model.classes, model.device)
        # The batch that was just observed is answered again from here, so that it does not count twice.
        self.earlier = Belief(model.classes, model.device)

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        belief = self.earlier if answer.moment == "after" else self.belief
        logits = answer.logits
        if answer.moment != "predict":
            logits = logits + torch.from_numpy(_follow(belief, logits)[0]).to(logits)
        if self.options.shares == "stream":
            logits = logits + belief.counts.log1p().to(logits)
        return logits

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        self.earlier, self.belief = self.belief, _follow(self.belief, answer.received)[1]
        if self.earlier.evidence <= 0 < self.belief.evidence:
            return Notice("classes come in runs, so the stream's answers now lean on their neighbours")
        return None


def _follow(belief: Belief, logits: Tensor) -> tuple[np.ndarray, Belief]:
    """What to add to each sample's logits, and the belief after the batch."""
    samples, classes = logits.shape
    after = Belief(classes, logits.device)
    best = logits.topk(2).values
    after.lead = decayed(belief.lead, samples, _LEAD_HORIZON) + float((best[:, 0] - best[:, 1]).sum())
    after.lead_samples = decayed(belief.lead_samples, samples, _LEAD_HORIZON) + samples
    sharpness = max(1.0, _LEAD * after.lead_samples / max(after.lead, 1e-6))
    likelihoods = (sharpness * logits.cpu().double()).softmax(1).numpy()
    bursty = _weigh_evidence(belief, after, likelihoods.argmax(1))
    priors = _predict_forwards(belief, after, likelihoods)
    if not bursty.any():
        return np.zeros_like(priors), after
    priors *= _look_ahead(likelihoods, float(after.credit[-1] * _BET[-1, 0]))
    return bursty[:, None] * np.log(priors) / sharpness, after


def _weigh_evidence(belief: Belief, after: Belief, predictions: np.ndarray) -> np.ndarray:
    """For each sample, whether recent classes have foretold the next better than the overall shares.

    It reads hard predictions, so neither calibration nor one dominant class can pass for runs.
    """
    counts = decayed(_array(belief.counts), len(predictions), _SHARES_HORIZON)
    recent, evidence, total = _array(belief.recent), belief.evidence, counts.sum()
    bursty = np.empty(len(predictions), bool)
    for place, label in enumerate(predictions):
        # Early on, the shares get the benefit of the doubt: whichever smoothing suits this sample.
        share = max(
            (counts[label] + each) / (total + place + each * len(counts)) for each in (1 / len(counts), 1)
        )
        evidence = min(_EVIDENCE, max(-_EVIDENCE, evidence + math.log((1 + recent[label] / share) / 2)))
        bursty[place] = evidence > 0
        counts[label] += 1
        recent *= _RECENT_DECAY
        recent[label] += 1 - _RECENT_DECAY
    after.counts, after.recent = after.counts.new_tensor(counts), after.recent.new_tensor(recent)
    after.evidence = evidence
    return bursty


def _predict_forwards(belief: Belief, after: Belief, likelihoods: np.ndarray) -> np.ndarray:
    """Each sample's prior from the samples before it: the predictors, weighed by how well they have done."""
    predictors, credit = _array(belief.predictors), _array(belief.credit)
    priors = np.empty_like(likelihoods)
    hedge = (1 - _BET) / likelihoods.shape[1]
    for place, likelihood in enumerate(likelihoods):
        forecasts = _BET * predictors + hedge
        priors[place] = credit @ forecasts
        fits = forecasts @ likelihood
        credit = credit * fits * ((1 - _REVIVAL) / (credit @ fits)) + _REVIVAL / len(credit)
        # Only the model of runs feeds on its own posterior; a count that did would entrench its errors.
        predictors = _DECAY * predictors + (1 - _DECAY) * likelihood
        predictors[-1] = forecasts[-1] * likelihood / fits[-1]
    after.predictors, after.credit = after.predictors.new_tensor(predictors), after.credit.new_tensor(credit)
    return priors


def _look_ahead(likelihoods: np.ndarray, stay: float) -> np.ndarray:
    """What the later samples of the batch say of each one, if a run goes on with probability `stay`."""
    messages = np.empty_like(likelihoods)
    later = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for place in reversed(range(len(likelihoods))):
        messages[place] = stay * later + (1 - stay) / len(later)
        later = messages[place] * likelihoods[place]
        later /= later.sum()
    return messages


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().astype(np.float64)
