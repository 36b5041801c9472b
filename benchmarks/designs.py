"""Bias and coverage under each study design, when it is handled and when it is ignored.

    python benchmarks/designs.py [--runs 500] [design ...]

Each design returns the study as it should be fitted, and as it would be by someone who ignored
the design. Both are judged against the true value of their own rule in the target population.
Ignoring a design fails so plainly that it gets only the first 100 runs.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from studies import Simulated, choose, linear, prognosis, trial

from moml import MomlWarning, moml


def given(study: Simulated, data: pd.DataFrame, **settings) -> Simulated:
    return replace(study, data=data, settings=study.settings | settings)


def censoring(seed: int, estimand: str = "rmst"):
    """Exponential times, about 40% censored before the horizon, by arm and by x1."""
    study, rng = trial(seed, n=900), np.random.default_rng([seed, 1])
    data, n, horizon = study.data, len(study.data), 2.0

    def rates(x):
        return 0.35 * np.exp(-0.5 * x.x1.to_numpy()[:, None] - 0.4 * linear(x))

    death = rng.exponential(1 / rates(data)[np.arange(n), data.arm])
    loss = rng.exponential(1 / (np.array([0.22, 0.36, 0.52])[data.arm] * np.exp(0.5 * data.x1)))
    data = data.assign(time=np.minimum(death, loss), status=(death <= loss) * 1)
    rate = rates(study.patients)
    means = -np.expm1(-rate * horizon) / rate if estimand == "rmst" else np.exp(-rate * horizon)
    y = data.time.clip(upper=horizon) if estimand == "rmst" else (data.time > horizon) * 1.0
    study = replace(study, means=means)
    handled = replace(study, formula=study.formula.replace("y ~", "Surv(time, status) ~"))
    complete = data.assign(y=y)[(data.status == 1) | (data.time > horizon)]
    return given(handled, data, horizon=horizon, estimand=estimand), given(study, complete)


def survival_probability(seed: int):
    return censoring(seed, "survival")


def _timed(seed: int, end, estimand: str):
    """The study of `censoring`, in which `end(data)` is the end of each patient's follow-up."""
    study, rng = censoring(seed, estimand)[0], np.random.default_rng([seed, 2])
    data = study.data
    rate = 0.35 * np.exp(-0.5 * data.x1 - 0.4 * linear(data)[np.arange(len(data)), data.arm])
    death, loss = rng.exponential(1 / rate), end(data)
    data = data.assign(time=np.minimum(death, loss), status=(death <= loss) * 1)
    known = data[(data.status == 1) | (data.time > 2)]
    y = known.time.clip(upper=2) if estimand == "rmst" else known.time > 2
    plain = replace(study, formula="y ~" + study.formula.partition("~")[2])
    return given(study, data), given(plain, known.assign(y=y), horizon=None, estimand=None)


def staggered_entry(seed: int):
    """x5 is the date of entry, and the later half cannot reach the horizon."""
    return _timed(seed, lambda data: 0.3 + 3.4 * special.ndtr(-data.x5), "survival")


def unfollowed_arm(seed: int):
    """Where x1 is high, everyone on arm 0 is censored early."""
    return _timed(seed, lambda data: np.where((data.x1 > 0.6) & (data.arm == 0), 0.2, 9), "rmst")


def repeated_rows(seed: int):
    """150 patients with four visits each and no cluster=. Ignoring it is a cluster for each row."""
    study, rng = trial(seed, n=150, signal=0.5), np.random.default_rng([seed, 1])
    data = pd.concat([study.data] * 4, ignore_index=True)
    data = data.assign(y=data.y + 0.3 * rng.normal(size=600), row=range(600))
    return given(study, data), given(study, data, cluster="row")


def missing_outcomes(seed: int):
    study, rng = trial(seed, signal=0.5), np.random.default_rng([seed, 1])
    data = study.data
    lost = rng.random(len(data)) < special.expit(-1.3 + 0.9 * data.x1 + 0.4 * data.arm)
    return given(study, data.assign(y=data.y.mask(lost))), given(study, data[~lost])


def missing_covariates(seed: int):
    """x3 is missing more often where x1 is high, in the study and in new patients."""
    study, rng = trial(seed, signal=0.5), np.random.default_rng([seed, 1])
    data, patients = (
        x.assign(x3=x.x3.mask(rng.random(len(x)) < special.expit(-1 + x.x1)))
        for x in (study.data, study.patients)
    )
    return given(replace(study, patients=patients), data, missing="impute"), given(study, data)


def yes_no(seed: int):
    """Ignoring the design here is ignoring the confounding."""
    study = trial(seed, n=900, signal=0.7, confounding=0.6, binary=True)
    blind = replace(study, formula="y ~ x2")
    return study, given(blind, study.data, propensity="~ 1")


def rare_events(seed: int):
    """About 12 events in all, on arms that do not differ. Ignoring it is to recode the outcome."""
    study, rng = trial(seed), np.random.default_rng([seed, 1])
    study, y = replace(study, means=np.full_like(study.means, 0.02)), rng.random(600) < 0.02
    blurred = y + 1e-6 * rng.normal(size=600)
    return tuple(given(study, study.data.assign(y=one), maximize=False) for one in (y, blurred))


def sampling_weights(seed: int):
    study, rng = trial(seed, n=1500, signal=0.5), np.random.default_rng([seed, 1])
    chance = 0.15 + 0.7 * special.expit(1.5 * study.data.x1)
    data = study.data.assign(w=1 / chance)[rng.random(len(chance)) < chance]
    return given(study, data, weights="w"), given(study, data)


def clusters(seed: int, whole: bool = False):
    """30 sites of unequal size, each with its own level and its own response to each arm."""
    study, rng = trial(seed, n=900, signal=0.5), np.random.default_rng([seed, 1])
    data, n = study.data, len(study.data)
    site = np.r_[np.arange(30), rng.choice(30, n - 30, p=rng.dirichlet(np.full(30, 4.0)))]
    arm = site % 3 if whole else data.arm
    effect = 0.5 * rng.normal(size=(30, 1)) + 0.3 * rng.normal(size=(30, 3))
    means = prognosis(data) + 0.5 * linear(data) + effect[site]
    data = data.assign(site=site, arm=arm, y=means[np.arange(n), arm] + rng.normal(size=n))
    return given(study, data, cluster="site"), given(study, data)


def randomised_clusters(seed: int):
    return clusters(seed, whole=True)


def costs(seed: int):
    study, cost = trial(seed, signal=0.5), np.array([0.0, 0.3, 0.8])
    study = replace(study, means=study.means - cost)
    return given(study, study.data, cost=dict(enumerate(cost))), study


def _harmful(seed: int):
    """Arm 0 looks best where x1 is high, but above 0.8 it is harmful and never given."""
    study, rng = trial(seed, n=900, signal=0.5), np.random.default_rng([seed, 1])
    data, n = study.data, len(study.data)
    chances = np.where(data.x1.to_numpy()[:, None] > 0.8, [0, 0.5, 0.5], 1 / 3)
    arm = choose(rng, chances)
    y = (prognosis(data) + 0.5 * linear(data))[np.arange(n), arm] + rng.normal(size=n)
    means = study.means - np.outer(study.patients.x1 > 0.8, [2, 0, 0])
    return given(replace(study, means=means), data.assign(arm=arm, y=y), propensity=None)


def eligibility(seed: int):
    """The contraindication came after the trial, whose data do not show it."""
    study = trial(seed, signal=0.5)
    study = replace(study, means=study.means - np.outer(study.patients.x1 > 0.8, [2, 0, 0]))
    return given(study, study.data, eligible={0: "x1 <= 0.8"}), study


def no_overlap(seed: int):
    """Overlap is always respected, so it is ignored by following the scores alone."""
    return _harmful(seed), _harmful(seed)


DESIGNS = {
    design.__name__: design
    for design in (
        censoring,
        survival_probability,
        staggered_entry,
        unfollowed_arm,
        repeated_rows,
        missing_outcomes,
        missing_covariates,
        yes_no,
        rare_events,
        sampling_weights,
        clusters,
        randomised_clusters,
        costs,
        eligibility,
        no_overlap,
    )
}


def run(name: str, seed: int) -> dict:
    row = {"design": name}
    for label, study in zip(("handled", "ignored")[: 1 + (seed < 100)], DESIGNS[name](seed)):
        with warnings.catch_warnings(action="ignore", category=MomlWarning):
            fit = moml(study.formula, study.data, **study.settings)
        arms, table = fit.predict(study.patients, extrapolate=True), fit.value()
        if (name, label) == ("no_overlap", "ignored"):
            arms = fit.decision_function(study.patients, extrapolate=True).idxmax(axis=1)
        rule, truth = table.loc["rule"], study.value(arms)
        row |= {
            f"{label} bias": rule.estimate - truth,
            f"{label} covers": rule.lower <= truth <= rule.upper,
        }
        if label == "handled":
            eligible = fit.eligible(study.patients, extrapolate=True).to_numpy()
            truths = [study.value(np.where(eligible[:, j], j, arms)) for j in range(3)]
            single, gains = table.iloc[2:], truth - np.array(truths)
            row["se"] = rule.se
            row["arms cover"] = ((single.lower <= truths) & (truths <= single.upper)).mean()
            row["gains cover"] = (
                (single.gain_lower - 1e-12 <= gains) & (gains <= single.gain_upper + 1e-12)
            ).mean()
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DESIGNS))
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    calls = (delayed(run)(name, seed) for name in args.names for seed in range(args.runs))
    runs = pd.DataFrame(Parallel(args.jobs)(calls))
    print(runs.groupby("design", sort=False).mean().round(3).to_string())
