"""The rules behind the saved fixtures, on simulated data.

Running this file writes the current format's folder under `saved/`. It refuses to overwrite one,
because every later release must open those files as they are.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from simulated import trial

from moml import Gaussian, moml
from moml.saving.schema import KINDS
from moml.saving.storage import FORMAT

SAVED = Path(__file__).with_name("saved")
PLAIN = "y ~ x1 + x2 + x3"
RULES = {
    "linear": (
        "y - x4 ~ ns(x1, 3) + poly(x2, 2) + site * scale(x3) + I(x3 > 0) + log(egfr)",
        {
            "adjust": "~ bs(x4, df=4)",
            "eligible": {"B": "egfr > 30"},
            "cost": {"C": 0.2},
            "missing": "impute",
        },
    ),
    "survival": (
        "Surv(time, dead) ~ x1 + x2",
        {"horizon": 11, "dropout": "~ x3", "cluster": "ward"},
    ),
    "yes-no": (
        "y < 11 ~ x1 + x2 + C(site)",
        {"maximize": False, "propensity": dict.fromkeys("ABC", 1 / 3)},
    ),
    "splines": ("y ~ cr(x1, 4) + cc(ward, 3) + ns(x3, 2):site + gap:x4", {"propensity": "~ 1"}),
    "limits": ("lost ~ x1 + x2 + site + egfr", {"missing": "impute", "propensity": "~ x1"}),
    "overlap": ("y ~ x1 + x2 + gap", {}),
    "raw": (PLAIN, {"reward": "raw", "loss": "logistic", "penalty": "l1", "propensity": "~ 1"}),
    "gaussian": (PLAIN, {"kernel": Gaussian(anchors=15), "loss": "exponential"}),
    "exact": (PLAIN, {"kernel": Gaussian(weighted=False, anchors=1000), "lam": 0.01}),
    "auto": ("bent ~ x1 + x2 + x3", {"kernel": "auto"}),
    "regions": ("slanted ~ x1 + x2 + x3", {"kernel": "auto", "cv": 2}),
    "qlearning": (PLAIN, {"method": "qlearning"}),
    "owl_ovr": (PLAIN, {"method": "owl_ovr", "kernel": Gaussian(False, 15), "loss": "logistic"}),
    "owl_ovo": (PLAIN, {"method": "owl_ovo", "lam": 0.01}),
    "fbsvm": (PLAIN, {"method": "fbsvm", "lam": 0.01}),
}


def patients(n, seed):
    data, rng = trial(n, seed), np.random.default_rng([seed, 1])
    bonus = (data.x1 * data.x2 > 0) * (data.arm == "A") + (data.x3 > 0.5) * (data.arm == "C")
    return data.assign(
        site=rng.choice(["Köln", "Lyon", "Porto"], n),
        egfr=rng.uniform(10, 100, n),
        x2=data.x2.mask(data.index % 15 == 7),
        time=np.minimum(data.y, loss := rng.uniform(5, 30, n)),
        dead=data.y < loss,
        ward=data.index % 20,
        gap=(data.index % 2 == 0) & (data.arm != "B"),
        lost=lambda d: d.y.mask((d.site == "Köln") & (d.arm == "C")),
        bent=data.y + 4 * bonus,
        slanted=data.y + 9 * (((data.x1 + data.x3) * data.x2.fillna(0) > 0) == (data.arm == "A")),
    )


def fitted(name):
    formula, settings = RULES[name]
    return moml(formula, patients(150 if name == "exact" else 400, 0), treatment="arm", **settings)


def results(rule, new):
    """All that a saved rule must go on giving."""
    tables = (rule.decision_function, rule.expected_outcome, rule.reward_ratio, rule.eligible)
    return {
        "predict": rule.predict(new).fillna("missing").tolist(),
        "summary": str(rule.summary()),
        "selected": rule.selected,
        "numbers": {member.__name__: member(new).to_numpy(float).tolist() for member in tables}
        | {
            name: rule.value(estimator=name).to_numpy().tolist()
            for name in ("doubly_robust", "ipw")
        },
    }


def schema():
    """Each stored kind's fields, with their forms."""
    return {
        name: {field: repr(form) for field, form in kind.fields.items()}
        for name, kind in KINDS.items()
    }


if __name__ == "__main__":
    folder = SAVED / f"format-{FORMAT}"
    folder.mkdir()
    (folder / "schema.txt").write_text(json.dumps(schema(), indent=1) + "\n")
    patients(10, 1).to_csv(folder / "patients.csv", index=False)
    for name in RULES:
        fit = fitted(name)
        fit.save(folder / f"{name}.moml", allow_patient_data=name == "exact")
        expected = results(fit, pd.read_csv(folder / "patients.csv"))
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
