"""Seconds for every feature at several sizes, to find the slowest.

python benchmarks/features.py [150x10 2000x10 2000x200 200000x10]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from studies import trial

from moml import AngleClassifier, FBSVMClassifier, Gaussian, MomlWarning, compare, load, moml


def measure(n: int, p: int, folder: Path) -> dict[str, float]:
    study, rng = trial(1, n=n, p=p, k=4, signal=0.5, confounding=0.3), np.random.default_rng(0)
    data, loss = study.data, rng.uniform(3, 20, n)
    data = data.assign(
        time=np.minimum(data.y.abs(), loss), dead=data.y < loss, site=rng.integers(n // 10, size=n)
    )
    gaps = data.assign(y=data.y.mask(loss < 5), x3=data.x3.mask(loss > 18))
    x, right = data.iloc[:, :p], study.formula.partition("~")[2]

    def fit(left="y", data=data, **settings):
        return moml(f"{left} ~ {right}", data, treatment="arm", progress=False, **settings)

    first, second = fit(), fit(penalty="l2")
    work = {
        "default": fit,
        "summary": first.summary,
        "value(new)": lambda: first.value(data),
        "predict": lambda: first.predict(data),
        "expected_outcome": lambda: first.expected_outcome(data),
        "stability(10)": lambda: first.stability(10),
        "compare(repeats=1)": lambda: compare({"a": first, "b": second}, repeats=1),
        "save": lambda: first.save(folder / "rule"),
        "load": lambda: load(folder / "rule"),
        "raw": lambda: fit(reward="raw"),
        "gaussian": lambda: fit(kernel="gaussian"),
        "unweighted Gaussian": lambda: fit(kernel=Gaussian(weighted=False)),
        "auto": lambda: fit(kernel="auto"),
        **{m: lambda m=m: fit(method=m) for m in ("qlearning", "owl_ovr", "owl_ovo", "fbsvm")},
        "yes/no": lambda: fit("y > 5"),
        "survival": lambda: fit("Surv(time, dead)", horizon=6),
        "missing values": lambda: fit(data=gaps, missing="impute"),
        "clusters": lambda: fit(cluster="site"),
        "AngleClassifier": lambda: AngleClassifier().fit(x, data.arm),
        "FBSVMClassifier": lambda: FBSVMClassifier().fit(x, data.arm),
    }
    seconds = {}
    for name, call in work.items():
        start = time.process_time()
        call()
        seconds[name] = time.process_time() - start
    return seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore", MomlWarning)
    sizes = sys.argv[1:] or ["150x10", "2000x10", "2000x200", "200000x10"]
    with tempfile.TemporaryDirectory() as folder:
        measure(150, 5, Path(folder))  # loads the libraries
        table = {size: measure(*map(int, size.split("x")), Path(folder)) for size in sizes}
    print(pd.DataFrame(table).round(3).to_string())
