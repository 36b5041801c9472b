"""What each heuristic is worth: the rise in error when it alone is switched off.

    python benchmarks/heuristics.py [--studies 450] [--first-seed 0] [heuristic ...]

The error is the regret. For calibration it is that of `contrast()` relative to the true contrasts,
and for the least weights the number of terms that the rule needs.
A rise is the mean over all the studies, paired, with its standard error; then the same among the
studies whose result the heuristic changed.
"""

import argparse
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from assorted import assorted
from joblib import Parallel, delayed

from moml import moml
from moml.fitting import calibration, refine, rewards
from moml.learners import blend


def without_candidate(name: str):
    every = blend._candidates
    return patch.object(blend, "_candidates", lambda *a: [c for c in every(*a) if c.name != name])


# The kernel that each is judged with, and how it is switched off.
SWITCHES = {
    "stein": ("linear", lambda: patch.object(rewards, "_stein", lambda gamma, _: gamma)),
    "clipping": ("linear", lambda: patch.object(refine, "tamed", lambda *_: None)),
    "calibration": ("linear", lambda: patch.object(calibration, "calibrate", lambda *_: None)),
    "calibration, auto": ("auto", lambda: patch.object(calibration, "calibrate", lambda *_: None)),
    "precision": ("auto", lambda: patch.object(rewards, "_precision", lambda _: 1.0)),
    "sharpening": ("auto", lambda: patch.object(refine, "sharpened", lambda *_: None)),
    "least weights": ("auto", lambda: patch.multiple(blend, LEAST_WEIGHT=0, LEAST_RIDGE_WEIGHT=0)),
    "bagging": ("auto", lambda: patch.object(blend, "BAGGED_ROWS", 0)),
    **{
        f"candidate {name}": ("auto", lambda name=name: without_candidate(name))
        for name in ("ridge", "additive", "gaussian", "tree", "regions")
    },
}
MEASURES = {"calibration": "contrast", "calibration, auto": "contrast", "least weights": "terms"}


def errors(study, kernel: str) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        fit = moml(study.formula, study.data, kernel=kernel, **study.settings)
    truth = study.means - study.means[:, :1]
    contrast = fit.contrast(study.patients, extrapolate=True).to_numpy()
    return {
        "regret": study.regret(fit.predict(study.patients, extrapolate=True)),
        "terms": len(fit.selected),
        "contrast": np.linalg.norm(contrast - truth) / np.linalg.norm(truth),
    }


def run(seed: int, names: list[str], where: str) -> list[dict]:
    study, kind = assorted(seed)
    if not pd.DataFrame([kind]).eval(where).all():
        return []
    usual = {kernel: errors(study, kernel) for kernel in {SWITCHES[name][0] for name in names}}
    rows = []
    for name in names:
        kernel, switch = SWITCHES[name]
        measure = MEASURES.get(name, "regret")
        with switch():
            rise = errors(study, kernel)[measure] - usual[kernel][measure]
        rows.append({"heuristic": name, "error": usual[kernel][measure], "rise": rise, **kind})
    return [row | {"seed": seed} for row in rows]


def summarised(runs: pd.DataFrame) -> pd.DataFrame:
    every = runs.groupby("heuristic", sort=False)
    changed = runs[runs.rise != 0].groupby("heuristic").rise.agg(["size", "mean", "sem"])
    table = every.agg(error=("error", "mean"), rise=("rise", "mean"), se=("rise", "sem"))
    return table.join(changed.set_axis(["changed", "rise there", "se there"], axis=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SWITCHES))
    parser.add_argument("--studies", type=int, default=450)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--where", default="k > 1", help="such as 'confounded', or 'k >= 4'")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--csv", help="also write every run to this file")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.studies)
    runs = pd.DataFrame(
        sum(Parallel(args.jobs)(delayed(run)(s, args.names, args.where) for s in seeds), [])
    )
    if args.csv:
        runs.to_csv(args.csv, index=False)
    print(summarised(runs).round(4).to_string())
