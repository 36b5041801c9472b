"""Which covariates the default rule keeps, its reward ratios' error, and what Nyström costs.

python benchmarks/selection.py [--runs 50]
"""

import argparse

import numpy as np
import pandas as pd
from studies import curved, trial

from moml import Gaussian, datasets, moml

TRUE_COVARIATES = {3: 2, 4: 4}


def selection(example: int, seed: int) -> dict:
    data = datasets.simulate(example, p=50, random_state=seed).drop(columns="best")
    selected = set(moml("y ~ .", data, treatment="arm", propensity="~ 1").selected)
    true = {f"x{j + 1}" for j in range(TRUE_COVARIATES[example])}
    return {
        "example": example,
        "all true kept": true <= selected,
        "noise removed": 1 - len(selected - true) / (50 - len(true)),
    }


def ratios(binary: bool, seed: int) -> dict:
    study = trial(seed, n=2000 if binary else 800, p=12, signal=0.5, binary=binary, fresh=2000)
    fit = moml(study.formula, study.data, **study.settings)
    positive = (study.means > 0).all(axis=1) & (fit.expected_outcome(study.patients) > 0).all(
        axis=1
    )
    means = study.means[positive]
    truth = np.log(means[:, 1:] / means[:, :1])
    found = np.log(fit.reward_ratio(study.patients[positive]).to_numpy()[:, 1:])
    error = np.median(np.abs(found - truth)) / np.median(np.abs(truth))
    return {"outcome": "yes/no" if binary else "continuous", "relative error": error}


def nystrom(p: int, seed: int) -> dict:
    study, row = trial(seed, n=600, p=p, shape=curved, fresh=2000), {"covariates": p}
    for name, anchors in (("regret, exact", 600), ("regret, 200 anchors", None)):
        fit = moml(study.formula, study.data, kernel=Gaussian(False, anchors), **study.settings)
        row[name] = study.regret(fit.predict(study.patients))
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    seeds = range(parser.parse_args().runs)
    work = {selection: TRUE_COVARIATES, ratios: (False, True), nystrom: (5, 20)}
    for measure, cases in work.items():
        runs = pd.DataFrame([measure(case, seed) for case in cases for seed in seeds])
        print(runs.groupby(runs.columns[0]).mean().round(3), end="\n\n")
