"""ClassAMI, one of the three new validators of Musgrave, Belongie and Lim."""

import warnings
from collections.abc import Sequence

from pydantic import PositiveInt
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_mutual_info_score

from ouda_core import Candidate, Validator


class ClassAmi(Validator):
    """The adjusted mutual information between a candidate's answers and k-means clusters of its features.

    There is a cluster for each class, and k-means prefers clusters of one size.
    """

    class Options(Validator.Options):
        starts: PositiveInt = 3
        """Runs of k-means, of which the tightest counts."""

    options: Options

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        return [self._score(each) for each in candidates]

    def _score(self, candidate: Candidate) -> float:
        answers = candidate.probabilities.argmax(1)
        if answers.min() == answers.max():
            return 0.0  # One class and one cluster would agree perfectly.
        means = KMeans(min(candidate.probabilities.shape), n_init=self.options.starts, random_state=0)
        # A collapsed model has fewer distinct features than there are classes.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return float(adjusted_mutual_info_score(answers, means.fit_predict(candidate.features)))
