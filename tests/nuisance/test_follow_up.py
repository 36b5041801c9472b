"""Patients whose outcomes were not seen: gaps in follow-up, and models that are held out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated import FORMULA, trial
from statsmodels.duration.survfunc import SurvfuncRight

from moml import MomlError, MomlWarning, intake, moml
from moml.fitting.prepared import prepare
from moml.fitting.procedure import Procedure
from moml.learners.options import resolve
from moml.nuisance import dropout
from moml.nuisance.models import Learners

pytestmark = pytest.mark.filterwarnings("ignore::moml.MomlWarning")


def survival(seed, n=600):
    """Arm B lowers the hazard. Patients enter over eight years, and the study ends in its ninth."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "age": rng.uniform(40, 90, n)})
    data = data.assign(arm=rng.choice(["A", "B"], n), year=rng.uniform(0, 8, n))
    return data.assign(death=rng.exponential(5 * np.exp(0.5 * (data.arm == "B") - 0.5 * data.x)))


def censored(data, end):
    return data.assign(time=np.minimum(data.death, end), dead=data.death <= end)


@pytest.mark.parametrize("timed", [False, True])
def test_an_arm_is_not_offered_where_nobody_on_it_has_an_outcome(timed):
    data = survival(0, 900)
    lost = (data.age > 75) & (data.arm == "B")
    data = censored(data, np.where(lost, 0.5, 99)).assign(y=np.log(data.death).mask(lost))
    left, settings = ("Surv(time, dead)", {"horizon": 5}) if timed else ("y", {})
    with pytest.warns(MomlWarning, match=r"\(age > 7\d\S*\) practically never .* on B"):
        fit = moml(f"{left} ~ x + age", data, treatment="arm", propensity="~ 1", **settings)
    chosen = fit.predict()
    assert set(chosen[data.age > 76]) == {"A"} and (chosen[data.age < 74] == "B").mean() > 0.8


def test_a_group_that_nobody_outlives_is_no_gap():
    data = survival(0, 20_000)
    data["death"] /= 1 + 15 * ((data.age > 75) & (data.arm == "B"))
    data = censored(data, np.random.default_rng(1).exponential(6, len(data)))
    assert moml("Surv(time, dead) ~ age", data, treatment="arm", horizon=5).limits().empty


def test_staggered_entry_covers_and_says_what_is_extrapolated():
    rate = np.exp(0.5 * np.random.default_rng(0).normal(size=200_000)) / 5
    truth, rows = np.exp(-5 * rate).mean(), []
    for seed in range(25):
        data = survival(seed)
        fit = moml(
            "Surv(time, dead) ~ x + year", censored(data, 9 - data.year), treatment="arm",
            propensity="~ 1", horizon=5, estimand="survival",
        )  # fmt: skip
        rows.append(fit.value().loc["all A"])
    table = pd.DataFrame(rows)
    assert ((table.lower < truth) & (truth < table.upper)).sum() >= 23
    assert abs(table.estimate.mean() - truth) < 0.02 and table.se.mean() < 0.06
    assert "rests on extrapolation" in " ".join(str(fit.summary()).split())
    assert fit.limits().empty


@pytest.mark.parametrize("estimand", ["rmst", "survival"])
@pytest.mark.parametrize("visits", [False, True])
def test_completed_outcomes_are_unbiased_if_the_censoring_model_alone_is_right(estimand, visits):
    data = survival(0, 60_000)
    end = np.random.default_rng(1).exponential(5 * np.exp(-0.4 * data.x * (not visits)))
    study = intake.read(
        "Surv(time, dead) ~ age", censored(data, np.ceil(end) if visits else end), treatment="arm",
        horizon=5, estimand=estimand, dropout="~ x",
    ).study  # fmt: skip
    truth = data.death.clip(upper=5) if estimand == "rmst" else data.death > 5
    errors = dropout.fit(study).completed(study).y - truth
    assert abs(errors.mean()) < 3 * errors.sem()


@pytest.mark.parametrize("lost", [0.4, 1])
@pytest.mark.parametrize("propensity", ["~ 1", None])
def test_no_arm_is_barred_for_missingness_in_a_trial(lost, propensity):
    def truth(frame):
        return np.outer(frame.x1, [1, 1, 1]) + [0, 1, 0]

    data = trial(1500, truth=truth)
    gaps = (data.arm == "A") & (np.random.default_rng(1).random(1500) < lost)
    data["x1"] = data.x1.mask(gaps)
    fit = moml("y ~ x1 + x2", data, treatment="arm", propensity=propensity, missing="impute")
    assert fit.limits().empty and (fit.predict() == "B").mean() > 0.97
    row = fit.value().loc["all B"]
    assert abs(row.estimate - 1) < 0.15
    assert (
        row.se < 0.08 if propensity else "were randomised" in " ".join(str(fit.summary()).split())
    )


@pytest.mark.parametrize("timed", [False, True])
def test_no_outcome_bears_on_any_other_in_its_fold(timed):
    data = trial(600).assign(harm=lambda d: (d.y + d.x3**2).mask(d.index % 7 == 0))
    data = censored(data.assign(death=data.y), np.random.default_rng(1).uniform(5, 25, 600))
    left, settings = ("Surv(time, dead)", {"horizon": 12}) if timed else ("harm", {})
    first = moml(f"{left} ~ x1 + x2 + x3", data, treatment="arm", **settings).held_out
    moved = (first.fold == 2) & (data.index % 2 == 0)
    changed = data.assign(
        harm=data.harm.mask(moved, (40 - data.y).where(data.x1 > 0)),
        time=data.time.mask(moved, data.time / 2),
        dead=data.dead ^ (moved & (data.x1 > 0)),
    )
    second = moml(f"{left} ~ x1 + x2 + x3", changed, treatment="arm", **settings).held_out
    kept = (first.fold == 2) & ~moved
    pd.testing.assert_frame_equal(first[kept], second[kept])


def test_another_outcome_is_scored_as_a_fit_to_it_would_be():
    data = trial(600).assign(harm=lambda d: (d.x3**2 + d.x1 * d.x2 + d.y).mask(d.index % 7 == 0))
    other = moml(FORMULA, data, treatment="arm").value(outcome="harm")
    own = moml("harm ~ x1 + x2 + x3 + x4", data, treatment="arm").value()
    np.testing.assert_allclose(other.iloc[1:, :4], own.iloc[1:, :4])


@pytest.mark.parametrize("name", ["CNSR", "censored", "os_censor", "as.numeric(is_alive)"])
def test_a_status_that_says_censored_must_be_a_comparison(name):
    data = censored(survival(0), 4)
    column, settings = (
        name.removeprefix("as.numeric(").rstrip(")"),
        {"treatment": "arm", "horizon": 3},
    )
    data = data.assign(**{column: 1 - data.dead}, cens=data.dead * 1)
    with pytest.raises(MomlError, match=f"'{column}'.*{column} == 0"):
        moml(f"Surv(time, {name}) ~ x", data, **settings)
    right, usual = (
        moml(f"Surv(time, {s}) ~ x", data, **settings) for s in (f"{column} == 0", "cens")
    )
    pd.testing.assert_frame_equal(right.coef(), usual.coef())


def test_another_learner_can_take_the_outcome_models_place():
    class Flat:
        def mean(self, z):
            return np.full((len(z), 3), 11.0)

    procedure = Procedure(
        resolve(), replace(Learners(), outcome=lambda s, *_: (Flat(), Flat().mean(s.z)))
    )
    taken = intake.read(FORMULA, trial(2000), treatment="arm")
    prepared = prepare(taken, 0, None, procedure.learners.propensity)[0]
    fitted = procedure.fit(prepared)
    assert (fitted.nuisance.applied(prepared.study)[1] == 11).all()
    assert fitted.tuned.rule.scores(np.array([[2.0, 0, 0, 0], [0, 2, 0, 0]])).argmax(
        1
    ).tolist() == [1, 2]


def test_a_few_followed_to_the_horizon_give_a_wider_interval_than_greenwoods():
    data = censored(survival(1, 700), np.random.default_rng(0).uniform(0, 5.2, 700))
    fit = moml("Surv(time, dead) ~ 1", data, treatment="arm", horizon=5, estimand="survival")
    for arm, rows in data.groupby("arm"):
        curve = SurvfuncRight(rows.time, rows.dead)
        greenwood = curve.surv_prob_se[curve.surv_times <= 5][-1]
        assert 1.1 * greenwood < fit.value().se[f"all {arm}"] < 2.5 * greenwood
