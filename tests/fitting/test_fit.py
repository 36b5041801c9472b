"""The linear rule and the members of its result."""

import numpy as np
import pandas as pd
import pytest
from simulated import FORMULA, means, regret, trial

from moml import LUM, MomlError, MomlWarning, datasets, moml


@pytest.fixture(scope="module")
def data():
    return trial(900, confounding=0.5)


@pytest.fixture(scope="module")
def fit(data):
    return moml(FORMULA, data, treatment="arm")


def test_finds_the_rule_and_its_covariates(fit):
    assert regret(fit) < 0.06
    assert {"x1", "x2"} <= set(fit.selected) and "x4" not in fit.selected
    assert fit.converged and fit.nobs == 900


def test_members_agree(fit):
    new = trial(300, seed=1).set_axis(range(1000, 700, -1))
    scores, best = fit.decision_function(new), fit.predict(new)
    np.testing.assert_allclose(
        np.c_[np.ones(300), new.iloc[:, :4]] @ fit.coef(), scores, atol=1e-12
    )
    np.testing.assert_allclose(scores.sum(axis=1), 0, atol=1e-12)
    for table in (scores, fit.expected_outcome(new), fit.contrast(new), fit.reward_ratio(new)):
        assert table.where(fit.eligible(new)).idxmax(axis=1).tolist() == best.tolist()
        assert table.index.equals(new.index)
    assert (fit.contrast(new, reference="C")["C"] == 0).all()
    assert (fit.reward_ratio(new)["A"] == 1).all()
    assert len(fit.tidy()) == 15 and fit.tuning.chosen.sum() == 1


def test_expected_outcomes_are_near_the_truth(fit):
    new = trial(2000, seed=1)
    assert np.median(np.abs(fit.expected_outcome(new) - means(new))) < 0.15


def test_default_rows_are_the_fitted_ones(fit, data):
    pd.testing.assert_series_equal(fit.predict(), fit.predict(data))
    pd.testing.assert_frame_equal(fit.expected_outcome(), fit.expected_outcome(data))


def test_one_row_out_for_each_row_in(fit, data):
    new = data.head(4).assign(x2=[0.1, np.nan, 0.3, 0.4])
    assert fit.predict(new).isna().tolist() == [False, True, False, False]
    assert fit.contrast(new).isna().all(axis=1).tolist() == [False, True, False, False]
    for member in (fit.predict, fit.eligible, fit.decision_function, fit.reward_ratio):
        assert len(member(data.head(0))) == 0


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "auto"])
@pytest.mark.parametrize(
    ("change", "settings"),
    [
        (lambda d: d.assign(y=1000 * d.y - 77), {}),
        (lambda d: d.assign(y=-d.y), {"maximize": False}),
        (lambda d: d.assign(x1=d.x1 * 1e4 + 5, x3=d.x3 / 300), {}),
        (lambda d: d.assign(arm=d.arm.map({"A": "zA", "B": "aB", "C": "mC"})), {}),
        (lambda d: d.sample(frac=1, random_state=3), {}),
    ],
    ids=["outcome", "flipped", "units", "arms", "rows"],
)
def test_invariance(kernel, change, settings):
    data = trial(300, confounding=0.5)
    first = moml(FORMULA, data, treatment="arm", kernel=kernel)
    second = moml(FORMULA, change(data), treatment="arm", kernel=kernel, **settings)
    scores = second.decision_function().rename(columns=lambda arm: arm[-1])
    np.testing.assert_allclose(
        scores.loc[data.index, ["A", "B", "C"]], first.decision_function(), atol=1e-4
    )
    if kernel == "linear":
        assert second.held_out.fold.sort_index().equals(first.held_out.fold)


def test_recoding_a_yes_no_outcome_changes_nothing(data):
    first = moml("y > 11 ~ x1 + x2", data, treatment="arm")
    second = moml("7 * (y > 11) - 2 ~ x1 + x2", data, treatment="arm")
    np.testing.assert_allclose(first.coef(), second.coef(), atol=1e-6)


def test_adjusted_covariates_remove_confounding_but_stay_out_of_the_rule():
    data = trial(3000, confounding=1.0)
    fit = moml("y ~ x2", data, treatment="arm", adjust="~ x1 + x3")
    assert fit.predict(data[["x2"]]).notna().all()
    np.testing.assert_allclose(fit.value().estimate.iloc[2:], means(data).mean(axis=0), atol=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty": "l1"},
        {"penalty": "l2", "standardize": False},
        {"penalty": "group", "loss": "exponential"},
        {"loss": [LUM(1, 0), LUM(1, 10), "logistic", "squared"]},
        {"criterion": "value", "lam": [1e-4, 1e-3, 1e-2, 1]},
        {"validation": trial(500, seed=5)},
        {"method": "qlearning"},
        {"method": "qlearning", "penalty": "group"},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_other_settings_find_the_rule(data, settings):
    fit = moml(FORMULA, data, treatment="arm", **settings)
    assert fit.converged and regret(fit) < 0.15


def test_qlearning_is_least_squares_without_a_penalty():
    data = trial(4000, seed=2)
    coef = moml(FORMULA, data, treatment="arm", method="qlearning", lam=1e-9).coef()
    truth = np.array([[-1, 2, -1], [-1, -1, 2]]) / 3
    slopes = coef.loc[["x1", "x2"]].to_numpy()
    np.testing.assert_allclose(
        slopes / np.linalg.norm(slopes), truth / np.linalg.norm(truth), atol=0.05
    )


def test_a_rare_large_benefit_is_not_clipped_away():
    rng, data = (
        np.random.default_rng(0),
        trial(3000, truth=lambda d: np.tile([1.0, 0, 0], (len(d), 1))),
    )
    data["y"] += 60 * (rng.random(3000) < 0.08) * (data.arm == "B") * (data.x1 > 0)
    fit = moml(FORMULA, data, treatment="arm", propensity="~ 1")
    new = pd.DataFrame({"x1": [-1.5, 1.5], "x2": 0.0, "x3": 0.0, "x4": 0.0})
    assert fit.predict(new).tolist() == ["A", "B"]


def test_noise_covariates_are_removed():
    data = datasets.simulate(4, p=50, random_state=1).drop(columns="best")
    selected = moml("y ~ .", data, treatment="arm", propensity="~ 1").selected
    assert selected[:4] == ["x1", "x2", "x3", "x4"] and len(selected) <= 8


def test_theorem_5_recovers_ratios_from_raw_rewards():
    rng, n = np.random.default_rng(0), 40_000
    data = pd.DataFrame({"g": rng.integers(2, size=n), "arm": rng.integers(3, size=n)})
    truth = np.array([[1.0, 1.5, 2.0], [2.0, 1.0, 1.6]])
    data["y"] = rng.gamma(4, truth[data.g, data.arm] / 4)
    settings = {"reward": "raw", "loss": "logistic", "penalty": "l2", "lam": 1e-8}
    fit = moml("y ~ g", data, treatment="arm", propensity="~ 1", **settings)
    ratios = fit.reward_ratio(pd.DataFrame({"g": [0, 1]}))
    assert ratios.attrs["kind"] == "theorem"
    np.testing.assert_allclose(ratios, truth / truth[:, :1], rtol=0.04)


def test_ratios_say_when_they_are_undefined_or_bounds(data):
    signed = data.assign(y=data.y - 11)
    with pytest.warns(MomlWarning, match="not positive"):
        assert moml(FORMULA, signed, treatment="arm").reward_ratio().isna().any(axis=None)
    with pytest.warns(MomlWarning, match="bounds"):
        moml(FORMULA, signed[signed.arm != "C"], treatment="arm", reward="raw").reward_ratio()
    with pytest.warns(MomlWarning, match="linear part"):
        moml(FORMULA, data, treatment="arm", reward="raw", loss=LUM(1, 5), lam=0.01).reward_ratio()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "hinge"}, "Theorem 4"),
        ({"lam": 0.1, "criterion": "value"}, "nothing to tune"),
        ({"max_weight": 0.5}, "max_weight"),
        ({"kernel": "gaussian", "penalty": "l1"}, "only penalty='l2'"),
        ({"method": "qlearning", "reward": "raw"}, "do not apply"),
        ({"cv": 1}, "cv=1"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_options_that_cannot_apply_are_errors(data, settings, message):
    with pytest.raises(MomlError, match=message):
        moml(FORMULA, data, treatment="arm", **settings)


def test_a_tiny_arm_is_named_with_counts(data):
    small = data.assign(arm=data.arm.mask(data.index < 3, "D"))
    with pytest.raises(MomlError, match="'D' has 3 patients"):
        moml(FORMULA, small, treatment="arm")


def test_a_fit_that_has_not_converged_says_so(data, monkeypatch):
    monkeypatch.setattr("moml.optimise.exact.minimise", lambda _, __, beta, *rest: (beta, False))
    with pytest.warns(MomlWarning, match="did not converge"):
        fit = moml(FORMULA, data, treatment="arm")
    assert not fit.converged and "NOT CONVERGED" in str(fit.summary())


@pytest.mark.parametrize(
    "settings",
    [{"kernel": kernel} for kernel in ("linear", "gaussian", "auto")]
    + [{"method": method} for method in ("owl_ovr", "owl_ovo", "fbsvm", "qlearning")],
    ids=str,
)
def test_no_covariates_gives_the_best_arm(settings):
    data = trial(200, truth=lambda d: np.tile([0.0, 1, 0], (len(d), 1)))
    fit = moml("y ~ 1", data, treatment="arm", **settings)
    assert set(fit.predict()) == {"B"} and "NOT SHOWN" in str(fit.summary())


@pytest.mark.parametrize("penalty", ["adaptive", "group", "l1", "l2"])
def test_unstandardised_tuning_gets_past_a_column_in_large_units(penalty):
    data = trial(600).assign(x4=lambda d: d.x4 * 1e4)
    fit = moml(FORMULA, data, treatment="arm", standardize=False, penalty=penalty)
    assert (fit.predict() == np.array(list("ABC"))[means(data).argmax(axis=1)]).mean() > 0.75
