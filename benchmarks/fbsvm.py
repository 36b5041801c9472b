"""FB-SVM's accuracy against scikit-learn's SVC, and its time against the plain shared chains.

python benchmarks/fbsvm.py
python benchmarks/fbsvm.py --folds 2 --classes 5
"""

import argparse
import time
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from moml import FBSVMClassifier


def accuracy(folds: int, classes: int) -> pd.DataFrame:
    """Cross-validated percentages. Both methods see standardised covariates."""
    studies = {
        "iris": load_iris(return_X_y=True),
        "wine": load_wine(return_X_y=True),
        "digits": load_digits(n_class=classes, return_X_y=True),
        "4 blobs": make_blobs(1000, n_features=4, centers=4, cluster_std=5, random_state=0),
        "6 blobs": make_blobs(1000, n_features=2, centers=6, cluster_std=2, random_state=0),
    }
    methods = {
        "FB-SVM Gaussian": FBSVMClassifier(progress=False),
        "SVC Gaussian": make_pipeline(StandardScaler(), SVC()),
        "FB-SVM linear": FBSVMClassifier(kernel="linear", progress=False),
        "SVC linear": make_pipeline(StandardScaler(), SVC(kernel="linear")),
    }
    splits = StratifiedKFold(folds, shuffle=True, random_state=0)
    return pd.DataFrame(
        {
            method: {
                s: 100 * cross_val_score(one, *xy, cv=splits).mean() for s, xy in studies.items()
            }
            for method, one in methods.items()
        }
    )


def shared_chains(x: np.ndarray, y: np.ndarray, new: np.ndarray, lam: float) -> np.ndarray:
    """Every step of every set of classes, each by libsvm on the union of the rows that reach it."""
    n, points = len(x), StandardScaler().fit(x).transform(np.vstack([x, new]))
    machine = SVC(C=1 / (2 * n * lam), gamma=1 / (2 * np.median(pdist(points[:n])) ** 2))
    given, playing = np.zeros(len(points), dtype=int), np.ones(len(points), dtype=bool)
    for target in range(y.max(), 0, -1):
        level = {frozenset(range(target + 1)): playing}
        for size in range(target + 1, 1, -1):
            below = defaultdict(lambda: np.zeros(len(points), dtype=bool))
            for left, reached in level.items():
                rows = np.flatnonzero(reached[:n] & np.isin(y, list(left)))
                for j in left - {target}:
                    above, negative = y[rows] == j, reached.copy()
                    if above.all():
                        continue
                    if above.any():
                        machine.fit(points[rows], above, np.where(above, size - 1, 1) / size)
                        negative[reached] = machine.decision_function(points[reached]) < 0
                    below[left - {j}] |= negative
            level = below
        claimed = level[frozenset([target])]
        given[claimed], playing = target, playing & ~claimed
    return given[n:]


def speed(classes: int) -> pd.DataFrame:
    """Fitting and predicting digits with the Gaussian kernel, on one thread."""
    x, new, y, truth = train_test_split(
        *load_digits(n_class=classes, return_X_y=True), random_state=0
    )
    lam = FBSVMClassifier(progress=False).fit(x, y).lam_
    forms = {
        "plain shared chains": lambda: shared_chains(x, y, new, lam),
        "ours, at the same lam": lambda: FBSVMClassifier(lam=lam).fit(x, y).predict(new),
        "ours, with tuning": lambda: FBSVMClassifier().fit(x, y).predict(new),
    }
    seconds, predicted = {}, {}
    for name, form in forms.items():
        start = time.perf_counter()
        predicted[name] = form()
        seconds[name] = time.perf_counter() - start
    table, found = pd.DataFrame({"seconds": seconds}), pd.DataFrame(predicted)
    return table.assign(
        ratio=table.seconds / table.seconds.iloc[0],
        accuracy=found.eq(truth, axis=0).mean(),
        agreement=found.eq(found.iloc[:, 0], axis=0).mean(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--classes", type=int, default=10, help="how many of the digits to use")
    given = parser.parse_args()
    with threadpool_limits(1):
        print(f"Accuracy (%)\n{accuracy(given.folds, given.classes).round(1).to_string()}")
        print(f"\n{given.classes} digits\n{speed(given.classes).round(3).to_string()}")


if __name__ == "__main__":
    main()
