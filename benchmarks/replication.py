"""Replicate the simulations of Zhang et al. (2020), Section 3.

    python benchmarks/replication.py
    python benchmarks/replication.py --repeats 2 --examples 1 5 --p 10 --figures figures

Each run draws a training set, a tuning set of the same size and a test set ten times as large.
The paper's methods are tuned on its grids by the tuning set's empirical value. The package's
default is fitted to the training set alone. The grid of c is the printed one with 0 added.
Example 5's kernel is exact; Example 6's has 200 Nyström anchors, since it has over 400 rows.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from tqdm import tqdm

from moml import LUM, Gaussian, MomlWarning, datasets, moml

A, C, LAM = [0.1, 1, 10], [0, 0.1, 10, 100, 1000], [0.001, 0.01, 0.1, 1, 10]
NONLINEAR, SOFT_AND_HARD = (5, 6), (1, 6)
INFORMATIVE = {3: 2, 4: 4}  # in these examples, how many leading covariates decide the best arm
METHODS = ["OWL-1", "OWL-2", "MOML", "MOML-l1", "default"]
LABELS = {"error": "misclassification rate", "value": "empirical value"}


def methods(example: int, tuning: pd.DataFrame) -> dict[str, dict]:
    """The arguments of each method."""
    curved = example in NONLINEAR
    paper = {"reward": "raw", "standardize": False, "penalty": "l2", "lam": LAM}
    paper |= {"validation": tuning, "criterion": "value"}
    paper |= {"kernel": Gaussian(weighted=False) if curved else "linear"}
    losses = [LUM(a, c) for a, c in product(A, C)]
    found = {
        "OWL-1": paper | {"method": "owl_ovr"},
        "OWL-2": paper | {"method": "owl_ovo"},
        "MOML": paper | {"loss": losses},
        "default": {"kernel": "gaussian" if curved else "linear"},
    }
    if not curved:
        found["MOML-l1"] = paper | {"loss": losses, "penalty": "l1"}
    return found


def run(example: int, p: int, repeat: int) -> list[dict]:
    """One row of results for each method, on one draw."""
    n = len(datasets.simulate(example))
    data = datasets.simulate(example, 12 * n, p, random_state=1000 * repeat + 100 * example + p)
    training, tuning, test = data[:n], data[n : 2 * n], data[2 * n :]
    arms = np.unique(data.arm).tolist()
    shared = {"treatment": "arm", "propensity": dict.fromkeys(arms, 1 / len(arms))}

    def scored(method: str, chosen: pd.Series, **more: float) -> dict:
        # With equal propensities, the paper's value is the mean outcome of those who followed.
        figures = {
            "error": (chosen != test.best).mean(),
            "value": test.y[chosen == test.arm].mean(),
        }
        return {"example": example, "p": p, "repeat": repeat, "method": method} | figures | more

    def fitted(method: str, arguments: dict) -> tuple[dict, pd.DataFrame]:
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=MomlWarning):  # counted instead
            fit = moml("y ~ . - best", training, **shared, **arguments, progress=False)
        more = {"seconds": time.process_time() - start, "unconverged": int(not fit.converged)}
        if example in INFORMATIVE:
            used = np.isin([f"x{j + 1}" for j in range(p)], fit.selected)
            signal, noise = np.split(used, [INFORMATIVE[example]])
            more |= {"true kept": signal.mean(), "noise removed": 1 - noise.mean()}
        return scored(method, fit.predict(test), **more), fit.tuning

    settings = methods(example, tuning)
    fits = {method: fitted(method, arguments) for method, arguments in settings.items()}
    rows = [row for row, _ in fits.values()] + [scored("Bayes", bayes(example, data)[2 * n :])]
    if example in SOFT_AND_HARD:
        # MOML has scored every candidate already, so refit only the best one for each c.
        table = fits["MOML"][1]
        for c in C:
            losses = {str(LUM(a, c)): LUM(a, c) for a in A}
            best = table.loc[table.score[table.loss.isin(losses)].idxmax()]
            one = {
                "loss": losses[best.loss],
                "lam": best.lam,
                "validation": None,
                "criterion": None,
            }
            rows.append(fitted(f"c={c}", settings["MOML"] | one)[0])
    return rows


def bayes(example: int, data: pd.DataFrame) -> pd.Series:
    """The most probable best arm given the covariates, from the example's definition."""
    return pd.Series(datasets.bayes_arm(example, data.filter(like="x").to_numpy()) + 1, data.index)


def draw(results: pd.DataFrame, measure: str, path: Path) -> None:
    """The form of the paper's Figures 3 and 4: a panel per example, with means and their SDs."""
    examples, dimensions = sorted(set(results.example)), sorted(set(results.p))
    columns = min(len(examples), 3)
    rows = -(-len(examples) // columns)
    figure = Figure(figsize=(3.8 * columns + 1, 3.1 * rows), layout="constrained")
    for panel, example in enumerate(examples, 1):
        axes = figure.add_subplot(rows, columns, panel, title=f"Example {example}")
        names = [name for name in dict.fromkeys(results.method) if name != "Bayes"]
        for place, p in enumerate(dimensions):
            part = results[(results.example == example) & (results.p == p)]
            figures = part.groupby("method", observed=True)[measure].agg(["mean", "std"])
            style = {"color": f"C{place}", "marker": "os^d"[place % 4], "label": f"p = {p}"}
            where = np.arange(len(names)) + 0.2 * (place - (len(dimensions) - 1) / 2)
            axes.errorbar(where, *figures.reindex(names).to_numpy().T, linestyle="", **style)
        floor = results[(results.example == example) & (results.method == "Bayes")][measure]
        axes.axhline(floor.mean(), color="grey", linestyle="--", label="Bayes")
        axes.set_xticks(range(len(names)), names, fontsize="small")
        axes.set(xlim=(-0.5, len(names) - 0.5), ylabel=LABELS[measure])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=120)


def report(results: pd.DataFrame, folder: Path) -> None:
    hardness = [f"c={c}" for c in C]
    order = pd.CategoricalDtype([*METHODS, *hardness, "Bayes"], ordered=True)
    results = results.astype({"method": order}).sort_values("method", kind="stable")
    compared = results[~results.method.isin(hardness)]
    losses = results[results.example.isin(SOFT_AND_HARD) & ~results.method.isin(METHODS)]

    def show(title: str, part: pd.DataFrame, measure: str) -> None:
        groups = part.dropna(subset=measure).groupby(["example", "p", "method"], observed=True)
        cells = groups[measure].agg(lambda values: f"{values.mean():.3f} ({values.std():.3f})")
        print(f"\n{title}, mean (SD)\n{cells.unstack().fillna('-').to_string()}")

    folder.mkdir(parents=True, exist_ok=True)
    for measure, label in LABELS.items():
        show(label.capitalize(), compared, measure)
        draw(compared, measure, folder / f"replication-{measure}.png")
    if len(losses):
        show("Soft against hard losses: misclassification rate", losses, "error")
        draw(losses, "error", folder / "replication-losses.png")
    if "noise removed" in results:
        sparse = results[results.method.isin(["MOML-l1", "default"])]
        show("Share of true covariates kept", sparse, "true kept")
        show("Share of noise covariates removed", sparse, "noise removed")
    show("Processor seconds a fit", compared, "seconds")
    print(
        f"\n{results.unconverged.sum():.0f} of {results.unconverged.count()} fits did not converge."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--examples", type=int, nargs="+", default=[1, 2, 3, 4, 5, 6])
    parser.add_argument("--p", type=int, nargs="+", default=[10, 50])
    parser.add_argument("--jobs", type=int, default=-1, help="workers; by default, every core")
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs/figures")
    parser.add_argument("--csv", type=Path, help="also write every run's results here")
    given = parser.parse_args()
    start = time.perf_counter()
    runs = [(e, p, r) for r in range(given.repeats) for e in given.examples for p in given.p]
    done = Parallel(given.jobs, return_as="generator")(delayed(run)(*one) for one in runs)
    results = pd.DataFrame(
        [row for rows in tqdm(done, total=len(runs), disable=None) for row in rows]
    )
    if given.csv:
        results.to_csv(given.csv, index=False)
    report(results, given.figures)
    print(f"{len(runs)} runs took {(time.perf_counter() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
