"""The arguments of a call as arrays: outcomes, arms, propensities, and one row mask."""

import pickle

import numpy as np
import pandas as pd
import pytest

from moml.classification.reading import read_classes
from moml.errors import MomlError
from moml.intake import read
from moml.outcomes.continuous import Continuous
from moml.outcomes.survival import RestrictedMean, Survival

SHARES = {"A": 0.5, "B": 0.3, "C": 0.2}


@pytest.fixture
def d():
    rng, n = np.random.default_rng(0), 90
    columns = {
        "y": rng.normal(size=n),
        "base": rng.normal(size=n),
        "arm": np.resize(["B", "A", "C"], n),
        "age": rng.uniform(20, 80, n),
        "egfr": rng.uniform(10, 90, n),
        "sex": rng.choice(["F", "M"], n),
        "time": rng.exponential(5, n),
        "dead": rng.integers(0, 2, n),
    }
    return pd.DataFrame(columns, index=rng.permutation(n) + 100)


def fit(data, formula="y ~ age", **options):
    return read(formula, data, treatment="arm", **options)


def holed(data, **rows):
    at = np.arange(len(data))
    return data.assign(**{name: data[name].mask(np.isin(at, r)) for name, r in rows.items()})


@pytest.mark.parametrize(
    ("left", "expected", "kind"),
    [
        ("y - base", lambda d: d.y - d.base, "continuous"),
        ("-y", lambda d: -d.y, "continuous"),
        ("1 - dead", lambda d: 1 - d.dead, "binary"),
        ("(y - base) / time", lambda d: (d.y - d.base) / d.time, "continuous"),
        ("scale(y)", lambda d: (d.y - d.y.mean()) / d.y.std(), "continuous"),
        ("sex == 'F'", lambda d: d.sex == "F", "binary"),
        ("y > 0 & dead == 0", lambda d: (d.y > 0) & (d.dead == 0), "binary"),
    ],
)
def test_the_left_side_is_arithmetic(d, left, expected, kind):
    study = fit(d, f"{left} ~ age").study
    np.testing.assert_allclose(study.y, expected(d))
    assert study.endpoint.kind == kind


def test_missing_outcomes_are_kept_with_rs_logic(d):
    data = holed(d, y=range(20), sex=[30])
    assert np.isnan(fit(data, "y > 0 ~ age").study.y).tolist() == [True] * 20 + [False] * 70
    assert np.flatnonzero(np.isnan(fit(data, "sex != 'F' ~ age").study.y)).tolist() == [30]
    y = fit(data, "y > 0 | dead == 1 ~ age").study.y[:20]
    np.testing.assert_array_equal(y, np.where(d.dead[:20], 1, np.nan))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("sex ~ age", {}, "sex == 'M'"),
        ("~ age", {}, "outcome is needed"),
        ("y + age", {}, "tilde"),
        (None, {}, "tilde"),
        ("log(y) ~ age", {}, "undefined"),
        ("0 * y ~ age", {}, "constant"),
        ("poly(y, 2) ~ age", {}, "several columns"),
        ("arm == 'A' ~ age", {}, "is the treatment"),
        ("y - base ~ y + base", {}, "given away"),
        ("y > 0 | dead == 1 ~ dead", {}, "given away by 'dead'"),
        ("y ~ age", {"adjust": "~ y"}, "adjust="),
        ("y ~ age", {"propensity": "~ arm"}, "propensity="),
        ("y ~ age", {"adjust": "y ~ sex"}, "no left side"),
        ("y ~ age", {"adjust": ["sex"]}, "tilde"),
        ("y ~ age", {"horizon": 3}, "Surv"),
        ("Surv(time, dead) ~ age", {}, "horizon"),
        ("Surv(time, dead) ~ age + time", {"horizon": 3}, "given away"),
        ("Surv(base, time, dead) ~ age", {"horizon": 3}, "right-censored"),
        ("Surv(y, dead) ~ age", {"horizon": 1}, "negative"),
        ("Surv(time, dead + (y > 0)) ~ age", {"horizon": 1}, "0, 1, 2"),
        ("Surv(time, dead) ~ age", {"horizon": 1e-6}, "no event"),
        ("Surv(time, dead) ~ age", {"horizon": 3, "estimand": "hr"}, "estimand"),
        ("y ~ age", {"missing": "omit"}, "'impute'"),
        ("y ~ age", {"reference": "D"}, "'D', which is not an arm"),
        ("y ~ age", {"cost": {"D": 1}}, "'D', which is not an arm"),
        ("y ~ age", {"cost": {"A": np.nan}}, "Give a number"),
        ("y ~ age", {"cost": [1, 2, 3]}, "dict"),
        ("y ~ age", {"weights": "base"}, "negative"),
        ("y ~ age", {"weights": np.ones(90)}, "name of a column"),
        ("y ~ age", {"cluster": "ward"}, "'ward'"),
        ("y ~ age", {"eligible": {"A": "egfr"}}, "Give a condition"),
        ("y ~ age", {"eligible": {"A": "y > 0"}}, "before treatment"),
        ("y ~ age", {"eligible": {"A": "sex == 'f'"}}, "not among the levels"),
        ("y ~ age", {"eligible": {"A": "sex = 'F'"}}, "=="),
        ("y ~ age", {"eligible": dict.fromkeys("ABC", "egfr > 30")}, "leaves no arm"),
        ("y ~ age", {"propensity": {"A": 0.5, "B": 0.5}}, "nothing for arm 'C'"),
        ("y ~ age", {"propensity": dict.fromkeys("ABC", 0.3)}, "sum to 0.9"),
        ("y ~ age", {"propensity": {"A": 0.5, "B": 0.5, "C": 0}}, "arm received"),
        ("y ~ age", {"propensity": "age"}, "at most 1"),
        ("y ~ age", {"propensity": "dead"}, "'dead' gives probability 0"),
        ("y ~ age", {"propensity": np.full((90, 3), 1 / 3)}, "labelled"),
    ],
)
def test_bad_arguments_are_explained(d, formula, options, message):
    with pytest.raises(MomlError, match=message):
        fit(d, formula, **options)


def test_a_baseline_may_be_a_covariate_but_a_copy_of_the_outcome_may_not(d):
    assert fit(d, "y - base ~ base").reader.names == ("base",)
    with pytest.raises(MomlError, match="change.*copy of the outcome"):
        fit(holed(d.assign(change=d.y - d.base), y=[3]), "y - base ~ .")


def test_a_copy_of_the_treatment_is_named(d):
    with pytest.raises(MomlError, match="'drug' determines the treatment"):
        fit(d.assign(drug=d.arm.map({"A": 10, "B": 20, "C": 5})), "y ~ age + drug")
    with pytest.raises(MomlError, match="'drug' determines the treatment"):
        fit(d.assign(drug=d.arm + "x"), adjust="~ drug", propensity=SHARES)


def test_a_cluster_level_covariate_is_not_taken_for_the_treatment(d):
    ward = np.arange(90) % 9
    assert fit(d.assign(ward=ward, beds=ward**2), "y ~ beds", cluster="ward").study.n == 90
    assert fit(pd.concat([d] * 10)).study.n == 900


@pytest.mark.parametrize(
    "status", ["dead", "dead + 1", "dead == 1", "event = flag", "word == 'died'"]
)
def test_status_codings(d, status):
    data = d.assign(flag=d.dead == 1, word=np.where(d.dead, "died", "alive"))
    study = fit(holed(data, time=[0]), f"Surv(time, {status}) ~ age", horizon=4).study
    np.testing.assert_array_equal(study.event, [False, *d.dead[1:]])
    np.testing.assert_array_equal(study.y, [0, *d.time[1:]])
    assert study.endpoint == RestrictedMean(4.0)


def test_the_largest_horizon_is_given_and_works(d):
    with pytest.raises(MomlError, match="largest usable") as caught:
        fit(d, "Surv(time, dead) ~ age", horizon=1000)
    largest = float(str(caught.value).split()[-1].rstrip("."))
    assert largest == d.groupby("arm").time.max().min()
    study = fit(d, "Surv(time, dead) ~ age", horizon=largest, estimand="survival").study
    assert study.endpoint == Survival(largest)


@pytest.mark.parametrize(
    ("recode", "labels"),
    [
        (lambda a: a, ("A", "B", "C")),
        (lambda a: a.map({"A": 2, "B": 10, "C": 30}).astype("int8"), (2, 10, 30)),
        (lambda a: a.map({"A": 0.1, "B": 0.2, "C": 1}).astype("float32"), (0.1, 0.2, 1)),
        (lambda a: a.map({"A": 0, "B": "high", "C": "low"}), (0, "high", "low")),
        (lambda a: a == "A", (False, True)),
        (lambda a: pd.Categorical(a, ["C", "D", "A", "B"]), ("C", "A", "B")),
    ],
)
def test_arms_keep_their_labels(d, recode, labels):
    data = d.assign(arm=recode(d.arm))
    intake = fit(data, reference=labels[-1])
    assert repr(intake.study.labels) == repr(labels)
    assert intake.reader.reference == len(labels) - 1
    for j, label in enumerate(labels):
        np.testing.assert_array_equal(intake.study.arm == j, data.arm == label)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(arm="A"), "one arm"),
        (lambda d: d.assign(arm=d.age), "90 different values"),
        (lambda d: holed(d, arm=[2]), "keep_default_na"),
        (lambda d: d.assign(arm=d.arm.replace("C", "a ")), "'A' and 'a '"),
        (lambda d: d.assign(age=d.age.mask(d.arm == "C")), "no usable row in arm 'C'"),
        (lambda d: d.assign(y=d.y.mask(d.arm == "C")), "every patient in arm 'C'"),
        (lambda d: d.assign(age=np.nan), "'age' has no values"),
        (lambda d: d.set_index("arm"), "reset_index"),
        (lambda d: d[:0], "no rows"),
        (lambda d: d.to_numpy(), "data frame"),
        (lambda d: pd.concat([d, d.age], axis=1), "2 columns named 'age'"),
    ],
)
def test_bad_frames_are_explained(d, change, message):
    with pytest.raises(MomlError, match=message):
        fit(change(d))


def test_one_mask_covers_every_formula(d):
    data = holed(d, age=[0, 1], sex=[1, 2], base=[3], egfr=[4], time=[5], dead=[6])
    data = data.assign(w=np.where(np.arange(90) == 7, 0, 3.0))
    data = data.reindex([*data.index, -1, -2]).set_axis(np.arange(92) // 2)
    intake = fit(
        data, "y ~ I(age > 50) + center(age)", adjust="~ sex", propensity="~ base + center(age)",
        dropout="~ time", eligible={"A": "egfr > 30"}, weights="w",
    )  # fmt: skip
    account, study, kept = intake.account, intake.study, d.iloc[[6, *range(8, 90)]]
    assert (account.given, account.used, account.empty, account.dropped) == (92, 83, 2, 6)
    assert account.zero_weights == 1
    assert account.missing_by_column == {"age": 2, "sex": 2, "base": 1, "time": 1, "egfr": 1}
    assert intake.reader.z_names == ("I(age > 50)", "center(age)", "sex[T.M]", "base")
    assert intake.frame.index.tolist() == data.index[[6, *range(8, 90)]].tolist()
    assert study.assignment.tolist() == [1, 3]
    np.testing.assert_array_equal(study.y, kept.y)
    np.testing.assert_allclose(study.z[:, 1], kept.age - kept.age.mean())
    np.testing.assert_array_equal(study.dropout[:, 0], kept.time)
    np.testing.assert_array_equal(study.eligible[:, 0], kept.egfr > 30)
    np.testing.assert_array_equal(study.weight, 1)
    with pytest.raises(MomlError, match="'age' in 2"):
        fit(data, missing="raise")


def test_imputation_is_learned_once(d):
    data = holed(d, age=range(12), sex=[20], dead=[21])
    intake = fit(data, "y ~ log(age) + sex + dead", missing="impute")
    assert intake.reader.names == ("log(age)", "is.na(age)", "sex[T.M]", "dead")
    assert intake.reader.terms == ("log(age)", "sex", "dead")
    assert intake.account.imputed_by_column == {"age": 12, "sex": 1, "dead": 1}
    np.testing.assert_allclose(intake.study.x[:, 0], np.log(data.age.fillna(data.age.median())))
    new = pd.DataFrame({"age": [None, 30], "sex": [None, "M"], "dead": [None, 1]})
    typical = [np.log(data.age.median()), 1, data.sex.mode()[0] == "M", data.dead.mode()[0]]
    np.testing.assert_allclose(intake.reader.x(new), [typical, [np.log(30), 0, 1, 1]])


def test_propensity_forms(d):
    default, shares = fit(d, adjust="~ sex"), fit(d, propensity="~ 1", dropout="~1")
    assert (default.reader.propensity_kind, default.study.assignment.tolist()) == (
        "estimated",
        [0, 1],
    )
    assert (shares.reader.propensity_kind, shares.study.assignment.size) == ("shares", 0)
    assert default.study.dropout is None and shares.study.dropout.shape == (90, 0)
    known = fit(d, propensity=dict(reversed(SHARES.items()))).study.known
    np.testing.assert_array_equal(known, [[0.5, 0.3, 0.2]] * 90)
    study = fit(d.assign(p=d.arm.map(SHARES)), propensity="p").study
    np.testing.assert_array_equal(study.known, np.where(np.eye(3)[study.arm], known, np.nan))


def test_tables_and_series_are_matched_by_label(d):
    table = pd.DataFrame(np.random.default_rng(1).dirichlet([5] * 3, 90), d.index, list("ABC"))
    data = holed(d, age=[0])
    intake = fit(data, propensity=table.sort_index()[["C", "A", "B"]])
    np.testing.assert_allclose(intake.study.known, table[1:])
    repeated = fit(data.set_axis([0] * 90), propensity=table.set_axis([0] * 90))
    np.testing.assert_allclose(repeated.study.known, table[1:])
    for bad, message in [
        (table.reset_index(drop=True), "no row for"),
        (pd.concat([table, table]), "repeats"),
        (table.set_axis([0, 1, 2], axis=1), "not an arm"),
        (table * 2, "sum to 1"),
    ]:
        with pytest.raises(MomlError, match=message):
            fit(d, propensity=bad)
    align = intake.reader.align
    np.testing.assert_array_equal(align(d.y.sort_index(), d.index[1:], "against="), d.y[1:])
    with pytest.raises(MomlError, match="Series"):
        align(d.y.to_numpy(), d.index, "against=")
    with pytest.raises(MomlError, match="Give propensity="):
        intake.reader.read(d)
    with pytest.raises(MomlError, match="in validation=.*column of both frames"):
        intake.reader.read(d, name="validation=")


def test_eligibility_of_new_patients(d):
    conditions = {"A": "egfr > 30", "B": "egfr > 30 | sex == 'F'", "C": "age < 90"}
    reader = fit(d, eligible=conditions, cost={"B": 2}).reader
    new = pd.DataFrame({"egfr": [50, None, 5], "sex": ["M", "F", "M"], "age": [40, 40, 95]})
    allowed, unknown = reader.eligible(new)
    assert allowed.tolist() == [[True] * 3, [False, True, True], [False] * 3]
    assert unknown.tolist() == [False, True, False]
    assert reader.conditions == conditions and reader.cost.tolist() == [0, 2, 0]


def test_a_validation_set_has_the_training_encoding(d):
    data = d.assign(ward=np.arange(90) // 5)
    first = fit(data, "scale(y) ~ scale(age) + sex", propensity="~ egfr", cluster="ward")
    reader = pickle.loads(pickle.dumps(first.reader))
    study = reader.read(data[40:]).study
    np.testing.assert_allclose(study.z, first.study.z[40:])
    np.testing.assert_allclose(study.y, first.study.y[40:])
    np.testing.assert_array_equal(study.cluster, np.arange(50) // 5)
    other = reader.read(data, propensity="~ sex + base", outcome="dead")
    assert other.reader.z_names == (*reader.z_names, "base")
    assert other.study.assignment.tolist() == [1, 3]
    assert (other.reader.outcome, other.study.endpoint.kind) == ("dead", "binary")
    assert reader.read(data, propensity=SHARES).reader.propensity_kind == "known"
    with pytest.raises(MomlError, match="No patient in the new data received arm 'C'") as caught:
        reader.read(data[data.arm != "C"])
    assert "impute" not in str(caught.value)
    with pytest.raises(MomlError, match="'sex', which is not in validation="):
        reader.read(data.drop(columns="sex"), name="validation=")
    with pytest.raises(MomlError, match="'D', which is not an arm"):
        reader.read(data.assign(arm=data.arm.replace("C", "D")))


def test_another_outcome_on_the_same_rows(d):
    intake = fit(d, "Surv(time, dead) ~ age", horizon=3)
    y, event, endpoint = intake.reader.response(intake.frame, "y - shift", {"shift": 2})
    np.testing.assert_array_equal(y, d.y - 2)
    assert event is None and endpoint == Continuous()
    assert intake.reader.response(d, "Surv(time, y > 0)", None)[2] == RestrictedMean(3)


def test_the_intake_shares_no_memory_with_the_input(d):
    intake = fit(d.assign(w=1.0), weights="w")
    for array in (intake.study.y, intake.study.z, intake.frame.y.to_numpy()):
        assert not any(np.shares_memory(array, d[name].to_numpy()) for name in ("y", "age"))


def test_classes(d):
    classes = read_classes("arm ~ . - y", holed(d, age=[0]))
    assert classes.labels == ("A", "B", "C") and classes.account.dropped == 1
    assert [classes.labels[j] for j in classes.codes] == d.arm[1:].tolist()
    np.testing.assert_array_equal(classes.encoding.transform(classes.frame), classes.x)
    for formula, message in [("age ~ y", "different values"), ("arm ~ arm", "right side")]:
        with pytest.raises(MomlError, match=message):
            read_classes(formula, d)


@pytest.mark.parametrize("argument", ["weights", "cluster", "propensity"])
@pytest.mark.parametrize(
    ("left", "name"), [("time", "time"), ("time", "arm"), ("time - egfr", "time")]
)
def test_the_outcome_and_treatment_have_no_other_role(d, argument, left, name):
    data = d.assign(arm=d.arm.map({"A": 1, "B": 2, "C": 3}))
    with pytest.raises(MomlError, match=f"{argument}= names column '{name}'"):
        fit(data, f"{left} ~ age", **{argument: name})


def test_a_rate_may_be_weighted_by_its_denominator(d):
    study = fit(d, "dead / time ~ age", weights="time").study
    np.testing.assert_allclose(study.weight, d.time / d.time.mean())


def test_surv_may_say_that_it_is_right_censored(d):
    study = fit(d, "Surv(time, dead, type='right') ~ age", horizon=3).study
    np.testing.assert_array_equal(study.event, d.dead)
    with pytest.raises(MomlError, match="right-censored"):
        fit(d, "Surv(time, dead, type='left') ~ age", horizon=3)


def test_a_series_indexed_by_the_arms_is_a_dict(d):
    series = pd.Series(SHARES)[::-1]
    study = fit(d, propensity=series, cost=series).study
    np.testing.assert_array_equal([study.known[0], study.cost], [[0.5, 0.3, 0.2]] * 2)
    for bad in (series[:2], d.arm.map(SHARES)):
        with pytest.raises(MomlError, match="index is not the arms"):
            fit(d, propensity=bad)


def test_a_propensity_formula_without_its_tilde(d):
    with pytest.raises(MomlError, match=r"write '~ age\+sex'"):
        fit(d, propensity="age+sex")


def test_arms_that_spell_numbers_sort_as_numbers(d):
    data = d.assign(arm=d.arm.map({"A": "5", "B": "10", "C": "20"}))
    study = fit(data).study
    assert study.labels == ("5", "10", "20")
    np.testing.assert_array_equal(study.arm, fit(d).study.arm)
