"""The order in which rows arrive changes nothing, however many of them are tied."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from moml import AngleClassifier, FBSVMClassifier, fbsvm, moml
from moml.data.folds import Keys, canonical_order

FORMULA = "y ~ a + b + c"


def factorial(seed=0):
    """A simulated trial so balanced that every row is as far from the mean as any other."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(list(product([0, 1], [0, 1], [0, 1], "ABC")) * 12, columns=[*"abc", "arm"])
    n = len(data)
    y = 0.6 * (data.arm == "B") * (2 * data.a - 1) + rng.normal(size=n)
    return data.assign(
        y=y, cured=y > 0.2, time=np.ceil(np.exp(y)), dead=rng.random(n) < 0.7,
        ward=rng.permutation(n) // 2, w=rng.integers(1, 4, n), lab=rng.integers(0, 2, n),
        p=rng.choice([0.32, 0.35], n), partly=(y > 0).astype(float).mask(rng.random(n) < 0.1),
    )  # fmt: skip


def shuffled(data):
    return data.sample(frac=1, random_state=1).reset_index(drop=True)


def test_untied_rows_are_sorted_by_distance_alone():
    x = np.random.default_rng(0).normal(size=(200, 3))
    distance = (((x - x.mean(axis=0)) / x.std(axis=0)) ** 2).sum(axis=1)
    expected = distance.argsort()[np.random.default_rng(5).permutation(200)]
    np.testing.assert_array_equal(canonical_order(x, 5, pytest.fail), expected)


@pytest.mark.parametrize("seed", range(20))
def test_rows_left_tied_are_interchangeable(seed):
    rng = np.random.default_rng(seed)
    table, cluster = rng.integers(0, 2, (24, 2 + seed % 2)).astype(float), np.arange(24) // 2

    def ordered(rows):
        codes = pd.factorize(cluster[rows])[0]
        order = rows[canonical_order(table[rows, :1], 0, lambda: Keys(table[rows, 1:], codes))]
        return np.c_[table[order], pd.factorize(cluster[order])[0]]

    np.testing.assert_array_equal(ordered(rng.permutation(24)), ordered(np.arange(24)))


@pytest.mark.filterwarnings("ignore::moml.MomlWarning")
@pytest.mark.parametrize(
    ("left", "settings"),
    [
        ("y", {}),
        ("y", {"kernel": "auto"}),
        ("cured", {"kernel": "gaussian", "cluster": "ward"}),
        ("cured", {"weights": "w", "propensity": "p"}),
        ("cured", {"eligible": {"C": "lab > 0"}}),
        ("partly", {"dropout": "~ lab"}),
        ("Surv(time, dead)", {"horizon": 3, "cluster": "ward"}),
    ],
)
def test_shuffled_rows_give_the_same_fit(left, settings):
    data = factorial()
    one, other = (
        moml(f"{left} ~ a + b + c", rows, treatment="arm", cv=3, **settings)
        for rows in (data, shuffled(data))
    )
    np.testing.assert_allclose(
        one.decision_function(data), other.decision_function(data), atol=1e-7
    )
    pd.testing.assert_frame_equal(one.value(repeats=2), other.value(repeats=2), atol=1e-7)


@pytest.mark.parametrize("outcome", ["y", "cured"])
def test_ties_are_broken_alike_under_any_coding(outcome):
    data = factorial().assign(y=lambda d: d[outcome].astype(float))
    names = {"A": "z", "B": "x", "C": "y"}
    recoded = data.assign(a=1 - data.a, b=5 + 100 * data.b, y=1 - data.y, arm=data.arm.map(names))
    one = moml(FORMULA, data, treatment="arm")
    other = moml("y ~ c + a + b", shuffled(recoded), treatment="arm", maximize=False)
    scores = other.decision_function(recoded)[list(names.values())]
    np.testing.assert_allclose(scores, one.decision_function(data), atol=1e-4)


def test_classifiers_ignore_the_order_too():
    data = factorial().assign(y=lambda d: d.y.round().clip(-1, 1).astype(int))
    pair, x = (data, shuffled(data)), ["a", "b", "c"]
    for kind in (AngleClassifier, FBSVMClassifier):
        one, other = (kind(kernel="linear").fit(rows[x], rows.y) for rows in pair)
        assert one.tuning_.equals(other.tuning_)
        np.testing.assert_array_equal(
            one.decision_function(data[x]), other.decision_function(data[x])
        )
    one, other = (fbsvm(FORMULA, rows, kernel="linear", lam=0.01) for rows in pair)
    assert one.confusion.equals(other.confusion)
