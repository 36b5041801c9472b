"""Values, their intervals and the summary."""

import numpy as np
import pandas as pd
import pytest
from simulated import FORMULA, means, trial, true_value

from moml import MomlError, moml


@pytest.fixture(scope="module")
def data():
    return trial(600)


@pytest.fixture(scope="module")
def fit(data):
    return moml(FORMULA, data, treatment="arm", propensity="chance")


def test_value_is_the_mean_of_the_held_out_scores(fit, data):
    table, held = fit.value(), fit.held_out
    assert table.index.tolist() == ["rule", "observed", "all A", "all B", "all C"]
    scores = [held.at[i, f"outcome {arm}"] for i, arm in held.recommended.items()]
    assert table.estimate["rule"] == pytest.approx(np.mean(scores))
    assert table.estimate["observed"] == pytest.approx(data.y.mean())
    assert table.se["all B"] == pytest.approx(held["outcome B"].sem())
    np.testing.assert_allclose(table.gain, table.estimate["rule"] - table.estimate, atol=1e-12)


def test_the_rules_variance_allows_for_instability_and_for_smaller_refits():
    data = trial(600, truth=lambda d: 0.3 * means(d))
    fit = moml(FORMULA, data, treatment="arm", propensity="chance")
    held, refits = fit.held_out, fit._analysis.refits
    gamma, rows = held.filter(like="outcome").to_numpy(), np.arange(600)
    choices = [*refits.splits()[0].choices, refits.choice]
    every = np.array([gamma[rows, refits.prepared.restore(one)] for one in choices])
    own = every[held.fold, rows]
    usual, spread = (
        own.var(ddof=1) / 600,
        (every - every.mean(axis=0)).var(axis=1, ddof=1).sum() / 5,
    )
    jackknife, bias = 4 * spread / 600, (every[-1].mean() - own.mean()) / 9
    assert 0.05 * usual < jackknife < usual and bias > 0
    assert fit.value().se["rule"] ** 2 == pytest.approx(usual + jackknife + bias**2)


def test_ipw_is_the_papers_value_function(fit, data):
    followed = data[fit.held_out.recommended == data.arm]
    assert fit.value(estimator="ipw").estimate["rule"] == pytest.approx(followed.y.mean())


def test_level_sets_the_width(fit):
    table = fit.value(level=0.8)
    np.testing.assert_allclose(table.upper - table.estimate, 1.2815516 * table.se)
    with pytest.raises(MomlError, match="level=95"):
        fit.value(level=95)


@pytest.mark.parametrize("kernel", ["linear", "auto"])
def test_no_outcome_bears_on_its_own_fold(kernel):
    data = trial(250).assign(y=lambda d: d.y.mask(d.index % 9 == 0))
    first = moml(FORMULA, data, treatment="arm", kernel=kernel).held_out
    own = first.fold == 2
    changed = data.assign(y=data.y.mask(own, 50 - 3 * data.y))
    second = moml(FORMULA, changed, treatment="arm", kernel=kernel).held_out
    pd.testing.assert_frame_equal(first[own].filter(like="score"), second[own].filter(like="score"))


def test_intervals_cover_and_claim_no_false_gain():
    def flat(frame):
        return means(frame)[:, [0, 0, 0]]

    covered, claims = [], []
    for seed in range(40):
        fit = moml(FORMULA, trial(200, seed, truth=flat), treatment="arm", propensity="~ 1")
        table = fit.value()
        covered.append(table.lower["rule"] <= 11 <= table.upper["rule"])
        claims.append((table.gain_lower.iloc[2:] > 0).all())
    # With true coverage of 95%, more than five misses in forty has a chance of 1.4%.
    assert sum(covered) >= 35 and sum(claims) <= 1


def test_lower_is_better_keeps_the_users_scale(fit, data):
    flipped = moml(
        "-y ~ x1 + x2 + x3 + x4", data, treatment="arm", propensity="chance", maximize=False
    )
    np.testing.assert_allclose(flipped.value().estimate, -fit.value().estimate)
    np.testing.assert_allclose(flipped.value().gain, fit.value().gain, atol=1e-10)


def test_external_validation(fit):
    new = trial(6000, seed=3, confounding=0.7)
    for propensity in (None, "~ x1"):
        rule = fit.value(new, propensity=propensity).loc["rule"]
        assert abs(rule.estimate - true_value(fit)) < 3 * rule.se < 0.15


def test_against_is_matched_by_label(fit, data):
    guideline = pd.Series("B", data.index).mask(data.x1 < 0, "A")
    table = fit.value(against={"guideline": guideline[::-1], "B": pd.Series("B", data.index)})
    held = fit.held_out
    scores = held["outcome B"].mask(data.x1 < 0, held["outcome A"])
    assert table.estimate["guideline"] == pytest.approx(scores.mean())
    np.testing.assert_allclose(table.loc["B"], table.loc["all B"])
    with pytest.raises(MomlError, match="guideline"):
        fit.value(against={"guideline": guideline.replace("A", "Z")})


def test_the_same_rule_on_a_harm(data):
    harmed = data.assign(harm=(data.arm == "B") * 2.0 + data.x4 / 100)
    fit = moml(FORMULA, harmed, treatment="arm", propensity="chance")
    table = fit.value(outcome="harm", maximize=False)
    assert table.estimate["rule"] == pytest.approx(
        2 * (fit.held_out.recommended == "B").mean(), abs=0.01
    )
    assert table.gain["all B"] > 0 > table.gain["all A"]


def test_repeats_average_over_splits(fit):
    once, thrice = fit.value(), fit.value(repeats=3)
    assert 0 < abs(once.estimate["rule"] - thrice.estimate["rule"]) < once.se["rule"]
    pd.testing.assert_frame_equal(fit.value(), once)


def test_summary_leads_with_the_answer(fit):
    lines = str(fit.summary()).splitlines()
    assert lines[2].startswith("Tailoring BEATS every single arm")
    assert max(map(len, lines)) <= 80
    assert fit.glance().p_value[0] < 0.05


def test_summary_names_a_wild_outcome(data):
    wild = data.set_axis([f"p{i}" for i in data.index])
    wild.loc["p41", "y"] = 9999
    text = " ".join(str(moml(FORMULA, wild, treatment="arm").summary()).split())
    assert "row p41 (outcome 9999)" in text and "FAR FROM THE REST" in text


def test_ten_long_named_arms_fit_80_columns_and_stay_text():
    names = np.array([f"<b>Regimen {j} & extended-release 50% $ combination" for j in range(10)])
    data = trial(600).assign(arm=names[np.arange(600) % 10], y=lambda d: d.y * 1e7)
    summary = moml(FORMULA, data, treatment="arm").summary()
    assert max(map(len, str(summary).splitlines())) <= 80
    assert "<b>Regimen" not in summary.as_html()


def test_fitted_rows_are_not_taken_for_new_ones(fit, data):
    with pytest.raises(MomlError, match="were fitted"):
        fit.value(data.sort_values("x1", ignore_index=True))
    with pytest.raises(MomlError, match="validation= were fitted"):
        moml(FORMULA, data, treatment="arm", validation=data)


def test_a_dot_that_takes_in_the_outcomes_parts_is_refused(data):
    with pytest.raises(MomlError, match="almost exactly"):
        moml(
            "change ~ .", data.assign(change=data.y - data.x3), treatment="arm", propensity="chance"
        )
