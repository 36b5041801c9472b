"""How often 95% intervals cover the true value and gains of the rule that the user gets.

    python benchmarks/intervals.py [--kernel auto] [--runs 1000] [setting ...]

"Width" is relative to the usual interval: the held-out scores' standard deviation over root n.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from studies import curved, trial

from moml import moml

SETTINGS = {
    "none": {"signal": 0},
    "weak": {"signal": 0.15},
    "strong": {"signal": 0.7},
    "confounded": {"signal": 0.3, "confounding": 0.6},
    "none, 50 covariates": {"signal": 0, "p": 50},
    "curved": {"signal": 0.35, "shape": curved},
    "two arms, weak": {"signal": 0.1, "k": 2, "n": 300},
}


def run(name: str, seed: int, kernel: str) -> dict:
    study = trial(seed, **SETTINGS[name])
    fit = moml(study.formula, study.data, kernel=kernel, **study.settings)
    table, held = fit.value(), fit.held_out
    rule, arms = table.iloc[0], table.iloc[2:]
    chosen, allowed = (m(study.patients, extrapolate=True) for m in (fit.predict, fit.eligible))
    truth = study.value(chosen)
    gains = truth - np.array([study.value(chosen.mask(allowed[j], j)) for j in allowed])
    scores = held.filter(like="outcome").to_numpy()
    own = scores[np.arange(len(held)), held.recommended]
    covered = (arms.gain_lower - 1e-12 <= gains) & (gains <= arms.gain_upper + 1e-12)
    return {
        "setting": name,
        "bias": rule.estimate - truth,
        "value": rule.lower <= truth <= rule.upper,
        **{f"gain {arm}": hit for arm, hit in enumerate(covered)},
        "claims gain": (arms.gain_lower > 0).all(),
        "se": rule.se,
        "usual": own.std(ddof=1) / np.sqrt(len(own)),
        "gain se": arms.gain_se.mean(),
        "gain usual": (own[:, None] - scores).std(axis=0, ddof=1).mean() / np.sqrt(len(own)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SETTINGS))
    parser.add_argument("--kernel", default="linear")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    calls = (delayed(run)(name, seed, args.kernel) for name in args.names for seed in seeds)
    runs = pd.DataFrame(Parallel(args.jobs)(calls)).set_index("setting").astype(float)
    table = runs.groupby("setting", sort=False).mean()
    table["width"] = table.pop("se") / table.pop("usual")
    table["gain width"] = table.pop("gain se") / table.pop("gain usual")
    print(table.round(3).to_string())
