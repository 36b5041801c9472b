"""Generated frames and formulas give a finite result or a MomlError, and are left unchanged."""

import warnings

import numpy as np
import pandas as pd
import pytest

from moml import MomlError, moml
from moml.intake import read

TERMS = [
    "a", "b", "g", "flag", "C(k)", "a:b", "a * g", "g:C(k)", "log(b)", "I(a^2)", "I(a > 0 & flag)",
    "ns(a, 3)", "bs(b, df=4)", "poly(b, 2)", "scale(a)", "factor(flag)", "is.na(b)", "g / b",
    "ifelse(g == 'u', a, 0)", "cut(a, c(-Inf, 0, Inf))", "(a + b + g)^2", "relevel(factor(k), 2)",
    "I(a > 0 | b > 9)", "ifelse(a > 0, NA, b)", "pmax(a, b, na.rm=TRUE)", "ordered(k)",
]  # fmt: skip
LEFT = ["y", "y", "y - b", "y > 0", "-y", "Surv(t, y > -1)"]
ODD_CELLS = [None, np.nan, np.inf, 0, -1, 1e300, 1e-300, 9999, "", ".", "NA", "1,5", "U", "new"]
OPTIONS = [
    {"propensity": "~ 1"}, {"propensity": "~ a + g"}, {"propensity": "p"}, {"adjust": "~ b + g"},
    {"weights": "w"}, {"cluster": "ward"}, {"missing": "impute"}, {"dropout": "~ a"},
    {"missing": "raise"},
]  # fmt: skip


def pick(rng, items):
    return items[rng.integers(len(items))]


def spoil(rng, frame):
    """The frame with one fault, or one change of form."""
    name, n = pick(rng, frame.columns), len(frame)
    some = rng.random(n) < pick(rng, [0.02, 0.2])
    column = frame[name].astype(object)
    changes = [
        lambda: frame.assign(**{name: column.mask(some, pick(rng, ODD_CELLS))}),
        lambda: frame.assign(**{name: column.mask(some, None).infer_objects()}),
        lambda: frame.assign(**{name: column.mask(some, None).infer_objects()}),
        lambda: frame.assign(**{name: pick(rng, ODD_CELLS)}),
        lambda: frame.assign(**{name: column.astype(pick(rng, [str, "category", "string"]))}),
        lambda: frame.assign(b=frame.a),
        lambda: frame.convert_dtypes(),
        lambda: frame.set_axis(rng.integers(0, n + 1, n)),
        lambda: frame.set_axis(pd.MultiIndex.from_arrays([some, rng.permutation(n)])),
        lambda: frame.reset_index(drop=True).reindex(range(-1, n + 1)),
        lambda: frame[: pick(rng, [0, 1, 4, 12, 30])],
    ]
    with np.errstate(all="ignore"):
        return pick(rng, changes)()


def generate(seed):
    rng = np.random.default_rng(seed)
    n, arms = 90, pick(rng, [["x", "y"], [3, 1, 2], [True, False], ["a", "b", "c", "d"]])
    frame = pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "t": rng.exponential(3, n),
            "arm": rng.choice(arms, n),
            "a": rng.normal(size=n) * 10.0 ** rng.integers(-6, 7),
            "b": rng.integers(1, 30, n),
            "g": rng.choice(["u", "v", "w"], n, p=[0.6, 0.37, 0.03]),
            "k": rng.integers(1, 4, n),
            "flag": rng.random(n) < 0.5,
            "w": rng.integers(0, 5, n),
            "p": rng.uniform(0.1, 0.9, n),
            "ward": rng.integers(0, 25, n),
        }
    )
    for _ in range(rng.integers(0, 4)):
        frame = spoil(rng, frame)
    left = pick(rng, LEFT)
    right = " + ".join(rng.choice([*TERMS, "."], rng.integers(1, 4), replace=False))
    options = {"treatment": "arm"} | ({"horizon": 2} if "Surv" in left else {})
    for extra in [*OPTIONS, {"eligible": {arms[0]: "b > 5"}}, {"cost": {arms[1]: 0.1}}]:
        options |= extra if rng.random() < 0.15 else {}
    return f"{left} ~ {right}", frame, options


def outcome_of(function, seed):
    """What the call returns, or None if it is refused."""
    formula, frame, options = generate(seed)
    before = frame.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            result = function(formula, frame, **options)
        except MomlError:
            result = None
    pd.testing.assert_frame_equal(frame, before)
    return result


def check_reading(seed):
    intake = outcome_of(read, seed)
    if intake is None:
        return False
    study, account = intake.study, intake.account
    assert np.isfinite(study.z).all() and np.ptp(study.z, axis=0).all()
    assert account.given == account.used + account.empty + account.dropped + account.zero_weights
    assert account.used == study.n == len(intake.frame)
    assert np.unique(study.groups).tolist() == list(range(len(intake.reader.terms)))
    np.testing.assert_allclose(intake.reader.z(intake.frame), study.z, atol=1e-12)
    np.testing.assert_allclose(intake.reader.z(intake.frame[-1:]), study.z[-1:], atol=1e-12)
    np.testing.assert_array_equal(intake.reader.read(intake.frame).study.y, study.y)
    return True


def check_fitting(seed):
    fit = outcome_of(moml, seed)
    if fit is None:
        return False
    scores = fit.decision_function()
    assert np.isfinite(scores.to_numpy()).all() and np.isfinite(fit.coef().to_numpy()).all()
    assert np.isfinite(fit.expected_outcome().to_numpy()).all()
    best = scores.where(fit.eligible().to_numpy(), -np.inf).to_numpy()
    chosen = scores.columns.get_indexer(fit.predict().to_numpy())
    np.testing.assert_allclose(best[np.arange(fit.nobs), chosen], best.max(axis=1))
    return True


@pytest.mark.parametrize(("check", "runs"), [(check_reading, 250), (check_fitting, 60)])
def test_a_finite_result_or_a_clear_error(check, runs):
    accepted = sum(check(seed) for seed in range(runs))
    assert 0.4 * runs < accepted < runs
