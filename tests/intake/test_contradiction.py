"""Known propensities that the data contradict are refused, and right ones are not."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from moml.errors import MomlError
from moml.intake import read


def trial(seed, chance, n=400):
    """A study whose column p holds P(arm received), and e holds P(arm 1)."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=n), "s": rng.integers(0, 2, n), "y": rng.normal(size=n)})
    table = np.asarray(chance(d), dtype=float)
    table = np.c_[1 - table, table] if table.ndim == 1 else table
    arm = (rng.random((n, 1)) > table.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return d.assign(arm=arm, p=table[np.arange(n), arm], e=table[:, 1]), pd.DataFrame(table)


def fit(data, propensity, formula="y ~ x + s", **options):
    return read(formula, data, treatment="arm", propensity=propensity, **options)


def constant(*shares):
    return lambda d: np.tile(shares, (len(d), 1))


def strata(d):
    return (1 + d.s) / 3


def logit(d, slope=1):
    return expit(slope * d.x)


def three(d, slope=1):
    return softmax(slope * np.c_[d.x, -d.x, d.s], axis=1)


def two_of_three(d):
    return np.where(d.s.to_numpy()[:, None], [0.5, 0.5, 0], [1 / 3] * 3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("chance", "formula", "n"),
    [
        (strata, "y ~ x + s", 200),
        (strata, "y ~ x", 200),
        (logit, "y ~ x", 200),
        (logit, "y ~ s", 400),
        (constant(0.7, 0.3), "y ~ x", 100),
        (constant(1 / 3, 2 / 3), "y ~ x", 100),
    ],
)
def test_one_arms_probability_is_named_and_the_remedy_works(chance, formula, n, seed):
    data = trial(seed, chance, n)[0]
    with pytest.raises(MomlError, match="propensity='e'.*probability of arm 1") as error:
        fit(data, "e", formula)
    exec(str(error.value).partition("Mend it with ")[2].rstrip("."), {"data": data})
    np.testing.assert_allclose(data.e, data.p)
    fit(data, "e", formula)


def test_the_strata_need_not_be_in_the_data():
    with pytest.raises(MomlError, match="probability of arm 1"):
        fit(trial(0, strata)[0].drop(columns="s"), "e", "y ~ x")


@pytest.mark.parametrize(
    ("chance", "stated", "words"),
    [
        (constant(1 / 3, 2 / 3), {0: 2 / 3, 1: 1 / 3}, "give 33.3%"),
        (constant(1 / 3, 2 / 3), {0: 0.5, 1: 0.5}, "give 50.0%"),
        (strata, {0: 0.5, 1: 0.5}, "with s of"),
        (logit, {0: 0.5, 1: 0.5}, "with x"),
        (logit, lambda table: table.rename(columns={0: 1, 1: 0}), "propensity="),
        (three, lambda table: table.rename(columns={0: 1, 1: 0}), "propensity="),
        (constant(0.6, 0.2, 0.2), 1 / 3, "'c'"),
        (constant(*[1 / 3] * 3), 0.5, "'c'"),
        (constant(0.5, 0.5), 0.25, "'c'"),
        (three, "e", "'e'"),
    ],
)
def test_other_contradictions(chance, stated, words):
    data, table = trial(0, chance)
    if isinstance(stated, float):
        data, stated = data.assign(c=stated), "c"
    with pytest.raises(MomlError, match=f"contradict.*{words}"):
        fit(data, stated(table) if callable(stated) else stated)


@pytest.mark.parametrize("chance", [strata, logit, constant(0.5, 0.3, 0.2)])
def test_an_absurd_propensity_names_its_row(chance):
    data = trial(0, chance)[0]
    data.loc[17, "p"] = 1e-5
    with pytest.raises(MomlError, match="'p' gives probability 1e-05 .* row 17"):
        fit(data, "p")


@pytest.mark.parametrize(
    "chance",
    [
        strata,
        constant(0.95, 0.05),
        lambda d: logit(d, 4),
        lambda d: three(d, 3),
        two_of_three,
        lambda d: np.where(d.s.to_numpy()[:, None], [0.5, 0.5, 0], [0, 0.5, 0.5]),
    ],
)
def test_right_propensities_are_used_as_given(chance):
    for seed in range(15):
        data, table = trial(seed, chance, 200 + 50 * seed)
        for form in ("p", table):
            study = fit(data, form).study
            np.testing.assert_allclose(study.known[np.arange(study.n), study.arm], data.p)


@pytest.mark.parametrize("seed", range(10))
def test_clusters_weights_and_gaps_are_no_contradiction(seed):
    rng, even = np.random.default_rng(seed), {0: 0.5, 1: 0.5}
    data = trial(seed, constant(0.5, 0.5), 3000)[0]
    site = rng.integers(0, 16, 3000)
    by_site = data.assign(g=site, arm=rng.integers(0, 2, 16)[site], x=data.x + site)
    assert fit(by_site, even, cluster="g").study.n == 3000
    sample = data.assign(w=1 + 49 * data.arm)[(data.arm == 0) | (rng.random(3000) < 0.02)]
    assert fit(sample, even, weights="w").study.n == len(sample)
    with pytest.raises(MomlError, match="contradict"):
        fit(sample, even)
    holed = data.assign(x=data.x.mask((data.arm == 1) & (data.x > 0)))
    assert fit(holed, even).study.n == holed.x.count()
    assert fit(holed, "p", missing="impute").study.n == 3000


def test_shares_apply_among_the_arms_that_a_patient_could_have():
    data, table = trial(0, two_of_three, 900)
    known = fit(data, dict.fromkeys(range(3), 1 / 3), eligible={2: "s == 0"}).study.known
    np.testing.assert_allclose(known, table)


def test_a_trivial_discrepancy_passes_in_a_large_study():
    data = trial(0, lambda d: expit(0.7 * d.x + 0.05 * d.x**2 - 0.05), 150_000)[0]
    rough = pd.DataFrame({0: 1 - logit(data, 0.7), 1: logit(data, 0.7)})
    assert fit(data, rough).study.n == 150_000
    data = trial(0, constant(*[1 / 3] * 3), 150_000)[0]
    assert fit(data.assign(p=0.33), "p").study.n == 150_000


def test_new_patients_are_checked_too():
    reader = fit(trial(0, constant(0.5, 0.5))[0], {0: 0.5, 1: 0.5}).reader
    with pytest.raises(MomlError, match="arms in the new data contradict"):
        reader.read(trial(1, constant(0.2, 0.8))[0])
