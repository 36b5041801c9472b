"""Fitted rows do not pass as new patients, and new patients are not taken for fitted ones."""

import io

import numpy as np
import pandas as pd
import pytest

from moml.errors import MomlError
from moml.intake import check_not_fitted, read

DRAWS = {
    "continuous": lambda rng, size: rng.normal(size=size),
    "scores": lambda rng, size: rng.binomial(20, 0.4, size),
    "yes/no": lambda rng, size: rng.integers(0, 2, size),
    "rare": lambda rng, size: 1 * (rng.random(size) < 0.1),
}


def study(rng, covariates="continuous", outcome="continuous", n=300, p=4):
    data = pd.DataFrame(DRAWS[covariates](rng, (n, p))).add_prefix("x")
    return data.assign(arm=rng.choice(["A", "B"], n), y=DRAWS[outcome](rng, n))


def check(old, new, loaded=False):
    intake = read("y ~ .", old, treatment="arm")
    return check_not_fitted(intake.reader, None if loaded else intake.frame, new, "`new`")


DISGUISES = {
    "sorted": lambda d: d.sort_values("x1").reset_index(drop=True),
    "other types": lambda d: d.astype({"x0": "float32", "arm": "category", "y": object}),
    "more columns": lambda d: d.assign(note="a", k=1).iloc[::-1, ::-1],
    "CSV": lambda d: pd.read_csv(io.StringIO(d.to_csv())),
}


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("kind", ["continuous", "yes/no"])
def test_the_whole_study_is_recognised(kind, disguise, loaded):
    old = study(np.random.default_rng(0), kind, kind)
    with pytest.raises(MomlError, match="300 of the 300 rows used from `new` were fitted"):
        check(old, DISGUISES[disguise](old), loaded)


@pytest.mark.parametrize(
    ("covariates", "outcome", "count"),
    [
        ("continuous", "continuous", 1),
        ("continuous", "yes/no", 3),
        ("yes/no", "continuous", 10),
        ("scores", "yes/no", 60),
    ],
)
def test_a_part_is_recognised_alone_or_among_new_patients(covariates, outcome, count):
    rng = np.random.default_rng(1)
    old, new = (study(rng, covariates, outcome) for _ in range(2))
    with pytest.raises(MomlError, match="were fitted") as error:
        check(old, pd.concat([new, old.head(count)]))
    assert count <= int(str(error.value).split()[0]) <= 1.2 * count
    with pytest.raises(MomlError, match="40 of the 40"):
        check(old, old.tail(40))


def test_the_fitted_outcome_may_be_absent():
    rng = np.random.default_rng(2)
    old = study(rng)
    with pytest.raises(MomlError, match="in covariates and arm"):
        check(old, old.drop(columns="y"))
    assert check(old, old.drop(columns="y").assign(arm=rng.permutation(old.arm))) is None


@pytest.mark.parametrize("outcome", DRAWS)
@pytest.mark.parametrize("covariates", DRAWS)
def test_new_patients_and_fresh_outcomes_pass(covariates, outcome):
    rng = np.random.default_rng(3)
    for n, m, p in [(100, 2000, 2), (300, 300, 4), (500, 100, 10), (2000, 2000, 7)]:
        old = study(rng, covariates, outcome, n, p)
        assert check(old, study(rng, covariates, outcome, m, p)) is None
        assert check(old, old.assign(y=DRAWS[outcome](rng, n))) is None
