"""The images, the settings that every comparison on them shares, and the scores."""

from typing import NamedTuple

import numpy as np
from papers.mnist_training import read_digits
from scipy.stats import entropy, mannwhitneyu

CHAINS, DRAWS, PRIOR_SD = 5, 8, 0.3
MEMBERS, EPOCHS, BATCH_SIZE = 5, 30, 100
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.1  # AdamW's best on MNIST's last 10,000 training images
VALIDATION_ROWS, BINS = 10_000, 15
DECIMALS = {"error %": 2, "log loss": 4, "calibration error %": 2, "AUROC": 3, "seconds": 0}


class Images(NamedTuple):
    """Rows of 784 pixels, as NumPy arrays."""

    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    unlike_x: np.ndarray

    @classmethod
    def read(cls, folder, unlike_folder):
        parts = [*read_digits(folder, "train"), *read_digits(folder, "t10k")]
        return cls(*map(np.array, [*parts, read_digits(unlike_folder, "t10k").images]))

    def for_tuning(self):
        """With the last training rows in place of the test rows."""
        cut = -VALIDATION_ROWS
        return Images(self.x[:cut], self.y[:cut], self.x[cut:], self.y[cut:], self.unlike_x)

    def scores(self, predict):
        """Of `predict(x)`, which gives each row's probabilities."""
        own, unlike, labels = predict(self.test_x), predict(self.unlike_x), self.test_y
        right, confidence = own.argmax(1) == labels, own.max(1)
        gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), right - confidence)
        wins = mannwhitneyu(entropy(unlike, axis=1), entropy(own, axis=1)).statistic
        return {
            "error %": 100 * (1 - right.mean()),
            "log loss": -np.log(own[np.arange(len(labels)), labels].astype(float) + 1e-300).mean(),
            "calibration error %": 100 * abs(gaps).sum() / len(labels),
            "AUROC": wins / len(unlike) / len(own),
        }


def choices(fit):
    settings = fit.settings
    chosen = {"temperature": settings.temperature, "prior's widening": settings.prior_widening}
    return chosen | {"ok": fit.verdict.ok}


def row(method, runs):
    """The mean of each score over the runs, with its standard error in brackets."""
    cells = {"method": method}
    for name, decimals in DECIMALS.items():
        values = [run[name] for run in runs]
        cells[name] = f"{np.mean(values):.{decimals}f}"
        if len(runs) > 1 and name != "seconds":
            cells[name] += f" (±{np.std(values, ddof=1) / len(runs) ** 0.5:.{decimals}f})"
    if "temperature" in runs[0]:
        for name in ("temperature", "prior's widening"):
            cells[name] = ", ".join(dict.fromkeys(f"{run[name]:.2g}" for run in runs))
    if failed := sum(not run.get("ok", True) for run in runs):
        cells["failed verdicts"] = failed
    return cells
