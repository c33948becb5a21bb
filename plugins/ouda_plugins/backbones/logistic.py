"""A logistic regression, with the hidden layer left to learn only what it misses."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor, nn

# L-BFGS on standardised columns needs a few hundred.
_MOST_ITERATIONS = 1000
# For a class that the source lacks: a probability of about 1e-13.
_ABSENT = -30.0


class Logistic(nn.Module):
    """Puts the regression's logits before the hidden layer's features.

    Training on the source leaves the regression as it is. On the stream it adapts like any other layer, and
    a batch norm before it, which starts as the identity, gives `bn` and `tent` a hold on the columns.
    """

    def __init__(self, width: int, classes: int, hidden: nn.Module) -> None:
        super().__init__()
        self.hidden = hidden
        self.norm = nn.BatchNorm1d(width)
        self.norm.running_var = torch.full((width,), 1 - self.norm.eps)
        self.weight = nn.Parameter(torch.zeros(classes, width))
        self.bias = nn.Parameter(torch.full((classes,), _ABSENT))

    def forward(self, vectors: Tensor) -> Tensor:
        logits = nn.functional.linear(
            vectors if self.training else self.norm(vectors), self.weight, self.bias
        )
        return torch.cat([logits.detach() if self.training else logits, self.hidden(vectors)], 1)

    def fit(self, source: Iterable[tuple[Tensor, Tensor]]) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        vectors, labels = (torch.cat(each) for each in zip(*source, strict=True))
        if len(labels.unique()) == 1:
            self.bias[labels[0]] = 0
            return
        with warnings.catch_warnings():
            # Descent goes on from wherever it stops, and classes of one sample each are no regression target.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression(max_iter=_MOST_ITERATIONS).fit(
                vectors.double().numpy(), labels.numpy()
            )
        weight, bias = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
        if len(bias) == 1:
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        self.weight[fitted.classes_], self.bias[fitted.classes_] = weight, bias


class Residual(nn.Module):
    """Adds the head's logits, which start at zero, to the regression's."""

    def __init__(self, head: nn.Module, classes: int) -> None:
        super().__init__()
        self.head, self.classes = head, classes
        for weight in head.parameters():
            nn.init.zeros_(weight)

    def forward(self, features: Tensor) -> Tensor:
        return features[:, : self.classes] + self.head(features[:, self.classes :])
