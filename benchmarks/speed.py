"""Every speed target, as ratios from one run on one thread. Run it on a quiet machine.

    python benchmarks/speed.py [--rscript PATH] [--studies FOLDER] [part ...]

It needs the `bench` extra, and an Rscript with grf (conda-forge's r-grf). `--studies` names a
folder whose scenarios.py has SCENARIOS and draw(name, seed), to use in place of our own studies.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import solvers
from formulaic import model_matrix
from studies import curved, trial
from threadpoolctl import threadpool_limits

from moml import compare, moml

GRF = """
d <- read.csv(commandArgs(TRUE)[1]); x <- as.matrix(d[setdiff(names(d), c("arm", "y"))])
library(grf)
cat(system.time(multi_arm_causal_forest(x, d$y, factor(d$arm), num.threads = 1))[["elapsed"]])
"""
MEMORY = """
import sys
from moml import moml
from studies import trial
study = trial(0, n=10**6, p=20, k=4, confounding=0.3, fresh=0)
formula, data = study.formula, study.data.copy()
del study
moml(formula, data, treatment="arm", kernel=sys.argv[1], progress=False)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def seconds(work, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def output(*command) -> str:
    here = Path(__file__).parent
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=here).stdout


def fit(study, **settings):
    return moml(study.formula, study.data, progress=False, **study.settings, **settings)


def forest_studies(folder: str | None) -> list[tuple[str, pd.DataFrame, str | None]]:
    if folder is None:
        sizes = [(300, 10, 3), (500, 50, 5), (800, 12, 2), (1000, 20, 4), (2000, 12, 3)]
        own = [trial(7, n, p, k, shape=curved, confounding=0.3 * (n > 900)) for n, p, k in sizes]
        return [(one.formula, one.data, one.settings["propensity"]) for one in own]
    sys.path.append(folder)
    module = importlib.import_module("scenarios")
    drawn = [module.draw(name, 7) for name in module.SCENARIOS]
    return [(one.formula, one.train, "~ 1" if one.randomized else None) for one in drawn]


def against_forests(formula: str, data: pd.DataFrame, propensity, rscript: str) -> dict:
    from econml.policy import DRPolicyForest

    def ours(kernel="linear"):
        return moml(formula, data, treatment="arm", propensity=propensity, kernel=kernel)

    x = data.drop(columns=["arm", "y"])
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        grf = float(output(rscript, "-e", GRF, file.name))
    forest = min(grf, seconds(lambda: DRPolicyForest(n_jobs=1).fit(data.y, data.arm, X=x)))
    return {
        "default fit": forest / seconds(ours, 3),
        "auto": forest / seconds(lambda: ours("auto"), 3),
        "default fit and summary": forest / seconds(lambda: str(ours().summary()), 3),
    }


def forests(args) -> dict:
    runs = pd.DataFrame(against_forests(*one, args.rscript) for one in forest_studies(args.studies))
    return {
        f"speed over the faster forest's, {name}, {how}": runs[name].agg(how)
        for name in runs
        for how in ("median", "min")
    }


def solver(args) -> dict:
    tables = {"a penalty path": solvers.path_ratios(), "the paper's grid": solvers.grid_ratios()}
    return {
        f"speed over the fastest solver's, {name}, {how}": table.ratio.agg(how)
        for name, table in tables.items()
        for how in ("median", "min")
    }


def predict(args) -> dict:
    study, found = trial(0, n=2000, p=20, k=4, fresh=10**6), {}
    rule = fit(study)
    spec = model_matrix(study.formula.partition("~")[2], study.data).model_spec
    for rows, repeats in ((1, 50), (10**6, 5)):
        new = study.patients[:rows]
        ours, theirs = (
            seconds(lambda work=work, new=new: work(new), repeats)
            for work in (rule.predict, spec.get_model_matrix)
        )
        found[f"predict's time over formulaic's, {rows} rows"] = ours / theirs
    return found


def scaling(args) -> dict:
    found = {}
    for kernel in ("linear", "gaussian"):
        times = {}
        for n in (10**3, 10**4, 10**5, 10**6):
            study = trial(0, n=n, p=20, k=4, confounding=0.3, shape=curved, fresh=0)
            times[n] = seconds(lambda s=study, k=kernel: fit(s, kernel=k), 1 if n > 10**5 else 3)
        found |= {
            f"time, {kernel}, {n} rows over {n // 10}": times[n] / times[n // 10]
            for n in list(times)[1:]
        }
        found[f"seconds, {kernel}, a million rows"] = times[10**6]
    return found


def memory(args) -> dict:
    return {
        f"peak GB, {kernel}, a million rows": int(output(sys.executable, "-c", MEMORY, kernel))
        * 1024
        / 1e9
        for kernel in ("linear", "gaussian", "auto")
    }


def importing(args) -> dict:
    codes = ("import moml", "import pandas, formulaic")
    times = [
        [seconds(lambda c=code: output(sys.executable, "-c", c)) for code in codes]
        for _ in range(9)
    ]
    ours, theirs = np.median(times, axis=0)
    return {"import time over pandas' and formulaic's": ours / theirs}


def workers(args) -> dict:
    study, times = trial(0, n=20_000, p=20, k=4, confounding=0.3), {}
    fit(trial(0), n_jobs=2).value()  # starts the workers, which joblib then keeps
    for jobs in (1, 2):
        first, second, third = (fit(study, n_jobs=jobs, penalty=p) for p in (None, "l2", "group"))
        times[jobs] = pd.Series(
            {
                "value(repeats=4)": seconds(lambda f=first: f.value(repeats=4)),
                "stability": seconds(first.stability),
                "compare": seconds(
                    lambda a=second, b=third, j=jobs: compare({"a": a, "b": b}, repeats=2, n_jobs=j)
                ),
                "value": seconds(fit(study, n_jobs=jobs).value),
            }
        )
    return {
        f"speed of two workers over one, {name}": x for name, x in (times[1] / times[2]).items()
    }


PARTS = {
    part.__name__: part for part in (forests, solver, predict, scaling, memory, importing, workers)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--studies")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    fit(trial(0, confounding=0.3), kernel="auto").summary()  # loads the libraries
    with threadpool_limits(1):
        for part in arguments.parts:
            for name, figure in PARTS[part](arguments).items():
                print(f"{figure:8.2f}  {name}", flush=True)
