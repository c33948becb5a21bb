"""The problems on which `auto` is judged, as tasks of a sweep. Some need data made from the real sets."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Tasks = dict[str, dict[str, Any]]

DOMAINS = {"A": "amazon", "D": "dslr", "W": "webcam"}
PAIRS = ("AW", "DW", "WD", "AD", "DA", "WA")
DRAWS = 20
OFFSET_SAMPLES = 6000


class Problems:
    def __init__(self, data: Path, made: Path) -> None:
        self._data, self._made = data, made
        made.mkdir(parents=True, exist_ok=True)
        self._office = {letter: dict(np.load(self._features(letter))) for letter in DOMAINS}
        self.logistic: dict[str, float] = {}
        """For each table, the accuracy of standardised logistic regression."""

    def _features(self, letter: str) -> str:
        return str(self._data / "office31-resnet50" / f"{DOMAINS[letter]}.npz")

    def _save(self, name: str, vectors: np.ndarray, labels: np.ndarray) -> str:
        np.savez(self._made / f"{name}.npz", x=vectors.astype(np.float16), y=labels)
        return str(self._made / f"{name}.npz")

    def office(self, stream: Any) -> Tasks:
        return {
            "→".join(pair): {
                "source": self._features(pair[0]),
                "target": self._features(pair[1]),
                "stream": stream,
            }
            for pair in PAIRS
        }

    def continual(self) -> Tasks:
        targets = [self._features("A"), self._features("D")]
        stream = {"name": "continual", "rounds": 10}
        return {"W→A,D": {"source": self._features("W"), "target": targets, "stream": stream}}

    def lopsided(self, *, same_domain: bool) -> Tasks:
        """Five classes, and 1,000 samples drawn with replacement, 97% of them from class 0."""
        tasks = {}
        for draw in range(DRAWS):
            random = np.random.default_rng([draw, 97])
            pair = PAIRS[draw % len(PAIRS)]
            source, target = self._office[pair[0]], self._office[pair[0] if same_domain else pair[1]]
            number = np.full(31, -1)
            number[random.permutation(31)[:5]] = range(5)
            taught, shown = (np.flatnonzero(number[each["y"]] >= 0) for each in (source, target))
            if same_domain:
                taught, shown = _halves(taught, source["y"], random)
            is_large = number[target["y"][shown]] == 0
            rows = np.concatenate([random.choice(shown[is_large], 970), random.choice(shown[~is_large], 30)])
            name = f"lopsided-{'same' if same_domain else 'other'}-{draw}"
            tasks[str(draw)] = {
                "source": self._save(f"{name}-source", source["x"][taught], number[source["y"][taught]]),
                "target": self._save(name, target["x"][rows], number[target["y"][rows]]),
            }
        return tasks

    def offset(self, *, grows: bool) -> Tasks:
        """W→A with one random vector added, whose entries have twice the features' deviation."""
        random, amazon = np.random.default_rng(1), self._office["A"]
        rows = random.integers(len(amazon["y"]), size=OFFSET_SAMPLES)
        vectors = amazon["x"][rows].astype(np.float32)
        time = np.linspace(0, 1, OFFSET_SAMPLES)[:, None]
        vectors += (time if grows else time > 0.75) * random.normal(0, 2 * vectors.std(), vectors.shape[1])
        target = self._save(
            f"offset-{'grows' if grows else 'late'}", vectors, amazon["classes"][amazon["y"][rows]]
        )
        return {"W→A": {"source": self._features("W"), "target": target, "stream": "ordered"}}

    def held_out(self) -> Tasks:
        tasks = {}
        for letter, domain in self._office.items():
            halves = _halves(np.arange(len(domain["y"])), domain["y"], np.random.default_rng(2))
            tasks[letter] = {
                side: self._save(f"half-{letter}-{side}", domain["x"][rows], domain["y"][rows])
                for side, rows in zip(("source", "target"), halves, strict=True)
            }
        return tasks

    def tables(self) -> Tasks:
        """Signed columns whose units span five decades. The target's are offset by 0.6 deviations or so."""
        made = {"n_samples": 2400, "n_features": 20, "n_informative": 8, "n_classes": 4, "random_state": 3}
        tasks = {}
        for name, (values, labels) in {
            "wine": datasets.load_wine(return_X_y=True),
            "breast-cancer": datasets.load_breast_cancer(return_X_y=True),
            "blobs": datasets.make_classification(n_clusters_per_class=1, **made),
            "clusters": datasets.make_classification(n_clusters_per_class=3, **made),
        }.items():
            random, width = np.random.default_rng(3), values.shape[1]
            values = StandardScaler().fit_transform(values)
            source, target = _halves(np.arange(len(labels)), labels, random)
            values[target] += random.normal(0, 0.6, width)
            values *= 10 ** random.uniform(-2, 3, width)
            logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(
                values[source], labels[source]
            )
            self.logistic[name] = 100 * logistic.score(values[target], labels[target])
            tasks[name] = {
                side: self._write_table(f"{name}-{side}", values[rows], labels[rows])
                for side, rows in (("source", source), ("target", random.permutation(target)))
            }
        return tasks

    def _write_table(self, name: str, values: np.ndarray, labels: np.ndarray) -> str:
        with (self._made / f"{name}.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*(f"column {index}" for index in range(values.shape[1])), "label"])
            writer.writerows(
                [*row, label] for row, label in zip(values.tolist(), labels.tolist(), strict=True)
            )
        return file.name

    def digits(self, stream: Any) -> Tasks:
        files = {
            "USPS→MNIST": {"source": "usps-train", "target": "mnist-test"},
            "MNIST→USPS": {"source": "mnist-train", "target": "usps-train", "test": "usps-test"},
        }
        return {
            name: {key: str(self._data / "digits" / f"{stem}.npz") for key, stem in sides.items()}
            | {"stream": stream}
            for name, sides in files.items()
        }

    def demo(self) -> Tasks:
        backbone = {"name": "cnn", "size": 16}
        return {"demo": {"source": "demo/fonts", "target": "demo/handwritten", "backbone": backbone}}


def _halves(
    rows: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Two random halves with the same shares of the classes."""
    rows = random.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return rows[::2], rows[1::2]
