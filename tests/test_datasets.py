"""The simulated studies match their descriptions."""

import numpy as np
import pandas as pd
import pytest

from moml import datasets
from moml.errors import MomlError

SIGNS = np.repeat([1.0, -1.0], 10)
# From Section 3 of the paper, at p = 20: rows, arms, constant, gain, noise variance, slopes.
PAPER = {
    1: (300, 3, 0, 5, 1, SIGNS),
    2: (500, 5, 1, 3, 0.1, 0.1 * SIGNS),
    3: (600, 10, -2, 5, 1, np.repeat([1, -1, 0], [5, 5, 10])),
    4: (500, 5, 1, 3, 0.1, np.repeat([0.1, -0.1, 0], [2, 2, 16])),
    5: (300, 3, -1, 5, 1, SIGNS),
    6: (500, 4, -1, 5, 1, SIGNS),
}


@pytest.mark.parametrize("example", PAPER)
def test_outcomes_follow_the_paper(example):
    n, k, constant, gain, variance, slopes = PAPER[example]
    assert datasets.simulate(example).shape == (n, 13)
    trial = datasets.simulate(example, n=40_000, p=20, random_state=1)
    assert list(trial.columns) == [*(f"x{j}" for j in range(1, 21)), "arm", "y", "best"]
    noise = trial.y - constant - trial.iloc[:, :20] @ slopes - gain * (trial.arm == trial.best)
    assert abs(noise.mean()) < 0.02
    assert noise.var() == pytest.approx(variance, rel=0.03)
    shares = pd.crosstab(trial.arm, trial.best, normalize=True)
    assert list(shares.index) == list(shares.columns) == list(range(1, k + 1))
    np.testing.assert_allclose(shares, 1 / k**2, atol=0.006)


@pytest.mark.parametrize(("example", "radius", "variance"), [(1, 2, 1), (2, 1, 0.1), (3, 1, 0.03)])
def test_clusters(example, radius, variance):
    clusters = datasets.simulate(example, n=40_000).drop(columns=["arm", "y"]).groupby("best")
    np.testing.assert_allclose(np.linalg.norm(clusters.mean(), axis=1), radius, atol=0.03)
    np.testing.assert_allclose(clusters.var(), variance, rtol=0.1)


def test_example_5_has_opposite_clusters():
    trial = datasets.simulate(5, n=40_000)
    for j, part in trial.groupby("best"):
        along = part.x1 * np.cos(j * np.pi / 3) + part.x2 * np.sin(j * np.pi / 3)
        assert abs(along.mean()) < 0.03
        assert along.abs().mean() == pytest.approx(1, abs=0.01)


def test_example_6_splits_at_the_medians():
    t = datasets.simulate(6, n=100_000)
    first, second = t.x1**2 + t.x2**2 + np.exp(t.x3 / 2), t.x4**2 - t.x5**3 - t.x6
    best = 1 + (first > first.median()) + 2 * (second > second.median())
    assert (best == t.best).mean() == pytest.approx(0.95 + 0.05 / 4, abs=0.006)


def test_the_seed_decides_the_draw():
    assert datasets.simulate(2, random_state=5).equals(datasets.simulate(2, random_state=5))
    assert not datasets.simulate(2, random_state=5).equals(datasets.simulate(2, random_state=6))
    assert datasets.diabetes().equals(datasets.diabetes())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"example": 7}, "example"), ({"example": 3, "p": 4}, "p="), ({"example": 1, "n": 0}, "n=")],
)
def test_impossible_studies_are_refused(arguments, named):
    with pytest.raises(MomlError, match=named):
        datasets.simulate(**arguments)


def test_diabetes_has_confounding_gaps_and_a_best_therapy():
    cohort = datasets.diabetes(20_000)
    assert 0.03 < cohort.notna().all(axis=1).mean() < 0.07
    assert cohort.ethnicity.isna().mean() > 0.7
    by_therapy = cohort.groupby("therapy", observed=True)
    assert by_therapy.bmi.mean().idxmax() == "GLP-1"
    assert by_therapy.hba1c.mean().idxmax() == "short-acting"
    assert by_therapy.weight_gain.mean().idxmin() == by_therapy.hypoglycaemia.mean().idxmin()
    change = cohort.pivot_table("hba1c_change", "best", "therapy", observed=True)
    assert list(change.idxmin(axis=1)) == list(change.index)
