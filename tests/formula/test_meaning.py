"""Expressions where R, Python and missing values could give different answers."""

import numpy as np
import pandas as pd
import pytest

from moml import load, moml
from moml.errors import MomlError
from moml.intake import read


@pytest.fixture
def d():
    rng, n = np.random.default_rng(0), 150
    columns = {
        "y": rng.normal(size=n),
        "arm": np.resize(["A", "B", "C"], n),
        "age": rng.integers(21, 80, n),
        "g": np.where(rng.random(n) < 0.3, np.nan, rng.uniform(40, 100, n)),
        "smoker": rng.random(n) < 0.5,
        "site": rng.choice(["north", "south", "west"], n),
        "stage": rng.choice([0, 1, 2], n),
        "dose": rng.choice([10, 20, 50], n),
    }
    return pd.DataFrame(columns).assign(grade=lambda d: d.dose.astype("category"))


def fit(right, data, **options):
    return read(f"y ~ {right}", data, treatment="arm", **options)


def check(term, data, expected):
    """The term has these values in fitting and in prediction, together and row by row."""
    expected = np.asarray(expected, dtype=float).reshape(len(data), -1)
    intake, kept = fit(term, data), ~np.isnan(expected[:, 0])
    assert intake.account.dropped == (~kept).sum()
    np.testing.assert_allclose(intake.study.x, expected[kept])
    np.testing.assert_allclose(intake.reader.x(data), expected)
    for row in range(12):
        np.testing.assert_allclose(intake.reader.x(data[row : row + 1])[0], expected[row])


@pytest.mark.parametrize(
    "text",
    [
        "age*3//2", "age*3%7", "1000/age//2", "age//7*2", "-age//7", "age%7**2", "age+9%4",
        "stage + 1 in [1, 3]", "stage * 2 not in [2]", "not stage in [0] and age > 40",
        "site not in ['north', 'west'] or age % 2 == 0",
    ],
)  # fmt: skip
def test_pythons_operators_mean_what_python_does(d, text):
    check(f"I({text})", d, [eval(text, {}, row) for row in d.to_dict("records")])


def test_rs_operators_keep_rs_precedence(d):
    check("I(age * 7 %/% 2 + age * 7 %% 4)", d, d.age * 6)


def known(d, values):
    return values.astype(float).mask(d.g.isna())


def dummies(column, *levels):
    return np.column_stack([column == level for level in levels])


VALUES = {
    "I(age > 50 | g > 70)": lambda d: known(d, d.g > 70).mask(d.age > 50, 1),
    "I(age > 50 & g > 70)": lambda d: known(d, d.g > 70).mask(d.age <= 50, 0),
    "ifelse(smoker, g, 0)": lambda d: d.g.where(d.smoker, 0),
    "ifelse(no=0, yes=log(g), test=smoker)": lambda d: np.log(d.g).where(d.smoker, 0),
    "C(ifelse(smoker & g > 70, 'b', 'a'))": lambda d: known(d, d.g > 70).where(d.smoker, 0),
    "ifelse(age > 70, NA, age)": lambda d: d.age.mask(d.age > 70),
    "ifelse(age > 70, np.nan, g)": lambda d: d.g.mask(d.age > 70),
    "ifelse(scale(age) > 1, NA, age)": lambda d: d.age.mask(d.age > d.age.mean() + d.age.std()),
    "center(ifelse(smoker, g, 0))": lambda d: (x := d.g.where(d.smoker, 0)) - x.mean(),
    "pmax(g, 60, na.rm=TRUE)": lambda d: d.g.fillna(60).clip(60),
    "pmin(g, 60, na.rm=FALSE)": lambda d: d.g.clip(None, 60),
    "cut(age, c(0, 40, 60, Inf), labels=FALSE)": lambda d: 1 + 1 * (d.age > 40) + (d.age > 60),
    "as.integer(cut(age, seq(20, 80, by=20)))": lambda d: 1 + 1 * (d.age > 40) + (d.age > 60),
    "cut(age, seq(20, 80, 20))": lambda d: dummies((d.age - 1) // 20, 2, 3),
    "cut(age, seq(20, 80, length.out=3))": lambda d: d.age > 50,
    "as.numeric(factor(dose, levels=c(50, 10, 20)))": lambda d: d.dose.map({50: 1, 10: 2, 20: 3}),
    "as.numeric(as.character(grade))": lambda d: d.dose,
    "as.numeric(smoker)": lambda d: d.smoker,
    "factor(dose, labels=c('z', 'y', 'x'))": lambda d: dummies(d.dose, 20, 50),
    "factor(dose, ordered=TRUE)": lambda d: dummies(d.dose, 20, 50),
    "I(factor(dose, ordered=TRUE) > 10)": lambda d: d.dose > 10,
    "relevel(factor(dose), ref=2)": lambda d: dummies(d.dose, 10, 50),
    "relevel(factor(dose), ref=50)": lambda d: dummies(d.dose, 10, 20),
    "relevel(factor(stage), ref='2')": lambda d: dummies(d.stage, 0, 1),
    "relevel(factor(stage + 1), ref=2)": lambda d: dummies(d.stage, 0, 2),
    "C(site, contr.treatment(base=2))": lambda d: dummies(d.site, "north", "west"),
    "C(site, contr.treatment)": lambda d: dummies(d.site, "south", "west"),
}


@pytest.mark.parametrize("term", VALUES)
def test_values_are_rs(d, term):
    check(term, d, VALUES[term](d))


def test_rows_are_counted_under_their_cause(d):
    account = fit("I(age > 50 | g > 70) + ifelse(age > 70, NA, age)", d).account
    assert account.missing_by_column == {
        "g": (d.g.isna() & (d.age <= 50)).sum(),
        "ifelse(age > 70, NA, age)": (d.age > 70).sum(),
    }
    assert fit("g + ifelse(smoker, g, 0)", d).account.dropped == d.g.isna().sum()
    conditions = {"A": "ifelse(age > 70, NA, smoker)"}
    assert fit("age", d, eligible=conditions).account.dropped == (d.age > 70).sum()


def test_a_users_function_settles_nothing(d):
    intake = fit("I(high(g) | age > 50)", d, scope={"high": lambda x: x > 70})
    assert intake.account.dropped == d.g.isna().sum()


def test_imputation_fills_columns_only(d):
    x = fit("pmax(g, 60, na.rm=TRUE)", d, missing="impute").study.x
    np.testing.assert_array_equal(x[:, 0], d.g.fillna(60).clip(60))
    with pytest.raises(MomlError, match="fills columns, not expressions"):
        fit("ifelse(age > 70, NA, age)", d, missing="impute")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("ifelse(age > 70, NA, sqrt(age - 30))", "undefined"),
        ("ifelse(smoker, g, sqrt(ifelse(is.na(g), -1, 1)))", "undefined"),
        ("relevel(factor(stage), ref=2)", "ambiguous.*'1' or '2'"),
        ("C(stage, contr.treatment(base=1))", "ambiguous.*'0' or '1'"),
        ("as.numeric(factor(dose))", r"levels=c\(10, 20, 50\)"),
        ("as.numeric(factor(smoker))", "no one numbering"),
        ("as.integer(grade)", r"as.character\(x\)"),
        ("factor(dose, labels=c('a', 'b'))", "each of 10, 20, 50"),
        ("factor(ifelse(smoker, 'Yes', 'no'), labels=c('a', 'b'))", "levels="),
        ("C(site, contr.sum)", "contrast contr.sum, which is not supported"),
        ("C(site, Sum)", "contrast Sum"),
        ("C(site, contrasts=contr.helmert(3))", "contrast contr.helmert"),
        ("log(g, na.rm=TRUE)", "argument 'na.rm'"),
        ("poly(age, g, degree=2)", r"poly\(age, 2\) \+ poly\(g, 2\) \+ age:g"),
        ("poly(age, degree=2, raw=T)", "'T', which is a column.*TRUE"),
        ("pmax(g, 60, na.rm=T)", "'T', which is a column.*TRUE"),
        ("I(site == c('north', 'west'))", "%in%"),
        ("I(age != c(30, 40))", r"!\(x %in%"),
        ("I(stage %in% c(1, NA))", r"is.na\(x\)"),
        ("cut(age, seq(0, 100, 0))", "steps"),
    ],
)
def test_what_is_refused_has_a_remedy(d, right, message):
    with pytest.raises(MomlError, match=message):
        fit(right, d.assign(T=d.age))


def test_a_value_outside_the_breaks_is_named_with_its_row(d):
    reader = fit("cut(age, c(20, 50, 80))", d).reader
    with pytest.raises(MomlError, match="95 is outside the breaks in row 'Cy'"):
        reader.x(pd.DataFrame({"age": [None, 30, 95]}, index=["Al", "Bo", "Cy"]))


def test_a_librarys_function_is_not_called_the_users(d):
    reason = fit("pd.cut(age, [0, 50, 100])", d, scope={"pd": pd}).reader.unsavable()
    assert "calls pd.cut" in reason and "Write cut()" in reason and "your own" not in reason


def test_learned_levels_are_saved(d, tmp_path):
    right = "factor(dose, labels=c('a', 'b', 'c')) + relevel(site, 2) + ifelse(smoker, g, 0)"
    rule = moml(f"y ~ {right}", d, treatment="arm", method="qlearning", propensity="~ 1")
    rule.save(tmp_path / "rule.moml")
    new = d[~d.smoker & d.g.isna()][:1]
    assert rule.predict(new).notna().all()
    pd.testing.assert_frame_equal(
        load(tmp_path / "rule.moml").expected_outcome(new), rule.expected_outcome(new)
    )
