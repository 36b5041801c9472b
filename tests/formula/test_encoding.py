"""Formulas: R's meaning, formulaic's matrices, and the same coding for new patients."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from scipy.interpolate import CubicSpline

from moml.errors import MomlError, MomlWarning
from moml.formula.scope import caller_scope
from moml.intake import read


@pytest.fixture
def d():
    rng, n = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "arm": np.resize(["A", "B", "C"], n),
            "age": rng.integers(20, 80, n),
            "wt": rng.uniform(50, 100, n),
            "sex": rng.choice(["F", "M"], n),
            "site": rng.choice(["north", "south", "west"], n),
            "race": rng.integers(1, 4, n),
        }
    )


def fit(right, data, **options):
    return read(f"y ~ {right}", data, treatment="arm", **options)


def same_span(a, b):
    a, b = (np.column_stack([np.ones(len(m)), m]) for m in (a, b))
    ranks = [np.linalg.matrix_rank(m, tol=1e-7) for m in (a, b, np.hstack([a, b]))]
    return len(set(ranks)) == 1


@pytest.mark.parametrize(
    "right",
    [
        "age + log(wt) + sex + C(race)",
        "age * site",
        "site:age",
        "sex + sex:site",
        "sex * site * wt",
        "site / wt",
        "(age + wt + sex)**2 - age:wt",
        "age:wt + sex",
        "poly(age, 3) * site",
        "bs(wt, df=5) + scale(age) + center(wt):sex",
        "cr(wt, df=4, constraints='center', lower_bound=40, upper_bound=100)",
        "cc(age, df=3, constraints='center', lower_bound=0, upper_bound=90)",
        "C(site, contr.treatment(base='west')) + C(race, levels=[3, 1, 2])",
        "np.sqrt(age) + I(age * wt)",
    ],
)
def test_names_and_values_are_formulaics(d, right):
    expected = model_matrix(right, d)
    reader = fit(right, d).reader
    assert reader.names == tuple(expected.columns[1:])
    np.testing.assert_allclose(reader.x(d), expected.to_numpy(float)[:, 1:], atol=1e-12)
    new = d.iloc[[7, 3]]
    np.testing.assert_allclose(
        reader.x(new), expected.model_spec.get_model_matrix(new).to_numpy(float)[:, 1:], atol=1e-12
    )


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(age^2)", lambda d: d.age**2),
        ("I(-wt^2)", lambda d: -(d.wt**2)),
        ("I(wt^-1)", lambda d: 1 / d.wt),
        ("I(2^race^2)", lambda d: 2 ** (d.race**2)),
        ("I(wt - age - race)", lambda d: d.wt - d.age - d.race),
        ("I(wt / age * 2)", lambda d: d.wt / d.age * 2),
        ("{wt + age}", lambda d: d.wt + d.age),
        ("I(age %% 10 + age %/% 10)", lambda d: d.age % 10 + d.age // 10),
        ("I(age > 50 & wt < 70 | race == 1)", lambda d: (d.age > 50) & (d.wt < 70) | (d.race == 1)),
        (
            "I(race == 1 or age > 50 and wt < 70)",
            lambda d: (d.age > 50) & (d.wt < 70) | (d.race == 1),
        ),
        ("I(!age > 50)", lambda d: d.age <= 50),
        ("I(~(age > 50))", lambda d: d.age <= 50),
        ("I((age > 50) + (wt > 70))", lambda d: 1 * (d.age > 50) + (d.wt > 70)),
        ("I((age > 50) == TRUE)", lambda d: d.age > 50),
        ("I(site %in% c('north', \"west\"))", lambda d: d.site != "south"),
        ("I(race %in% 2:3)", lambda d: d.race > 1),
        ("I(race in [1, 3])", lambda d: d.race != 2),
        ("ifelse(sex == 'F', wt, 0)", lambda d: d.wt * (d.sex == "F")),
        ("factor(ifelse(age > 50, 'old', 'young'))", lambda d: d.age <= 50),
        ("cut(age, c(0, 50, Inf))", lambda d: d.age > 50),
        ("cut(age, c(0, 50, Inf), right = FALSE)", lambda d: d.age >= 50),
        ("relevel(factor(sex), ref = 'M')", lambda d: d.sex == "F"),
        ("factor(sex, levels = c('M', 'F'), labels = c('man', 'woman'))", lambda d: d.sex == "F"),
        ("exp10(race)", lambda d: 10.0**d.race),
        ("log(wt, base = 2)", lambda d: np.log2(d.wt)),
        ("pmin(sqrt(wt), 8L)", lambda d: np.minimum(d.wt**0.5, 8)),
        ("splines::bs(wt, degree=1)", lambda d: (d.wt - d.wt.min()) / (d.wt.max() - d.wt.min())),
    ],
)
def test_r_spellings(d, term, expected):
    intake = fit(term, d)
    assert intake.reader.terms == (term,)
    np.testing.assert_allclose(intake.study.x, expected(d).to_numpy(float)[:, None])
    np.testing.assert_allclose(intake.reader.x(d[5:6]), intake.study.x[5:6])


def test_nesting_is_rs(d):
    assert fit("site + wt %in% site", d).reader.terms == ("site", "wt:site")
    assert fit("wt %in% (site + sex)", d).reader.terms == ("wt:site:sex",)


def test_ns_spans_natural_splines_on_rs_knots_and_continues_straight(d):
    intake = fit("ns(age, df = 4)", d)
    knots = np.quantile(d.age, np.linspace(0, 1, 5))
    assert intake.study.x.shape[1] == 4
    assert same_span(intake.study.x, CubicSpline(knots, np.eye(5), bc_type="natural")(d.age))
    beyond = intake.reader.x(pd.DataFrame({"age": [90, 100, 110]}))
    np.testing.assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-10)


def test_bs_stays_level_beyond_its_range_and_says_so(d):
    reader = fit("bs(wt, df=4)", d).reader
    with pytest.warns(MomlWarning, match="outside"):
        x = reader.x(pd.DataFrame({"wt": [500, 110]}))
    np.testing.assert_array_equal(x[0], x[1])


@pytest.mark.parametrize("term", ["cr(wt, df=4)", "bs(race, df=6)", "poly(race, 4, raw=TRUE)"])
def test_bases_have_full_rank_beside_the_intercept(d, term):
    x = fit(term, d).study.x
    assert np.linalg.matrix_rank(x - x.mean(axis=0)) == x.shape[1] >= 2


@pytest.mark.parametrize(
    "name", ["wt.kg", "dose_µg", "âge", "C", "I", "log", "lambda", "T", "体重"]
)
def test_awkward_names_need_no_quotes(d, name):
    x = fit(f"log({name}) + C(race) + I(age^2)", d.rename(columns={"wt": name})).study.x
    np.testing.assert_allclose(x[:, 0], np.log(d.wt))


@pytest.mark.parametrize("name", ["body weight", "a-b (kg)", "a~b", "in", "NA", "it`s", 7])
def test_any_name_works_in_a_full_stop(d, name):
    data = d[["y", "arm", "wt"]].rename(columns={"wt": name})
    reader = fit(".", data).reader
    expression = reader.encodings[0].factors[0].expression
    assert reader.names == type(expression)(expression.text).columns == (str(name),)
    np.testing.assert_array_equal(reader.x(data)[:, 0], d.wt)


def test_similar_names_keep_their_own_state(d):
    data = d.rename(columns={"wt": "a b", "age": "a.b"})
    x = fit("scale(`a b`) + scale(a.b) + log(Q('a b'))", data).reader.x(data[:3])
    np.testing.assert_allclose(x[:, 0], ((d.wt - d.wt.mean()) / d.wt.std())[:3])
    np.testing.assert_allclose(x[:, 1], ((d.age - d.age.mean()) / d.age.std())[:3])


def test_bare_power_and_removed_intercept_warn(d):
    with pytest.warns(MomlWarning, match=r"I\(age\^2\)"):
        assert fit("age^2", d).reader.names == ("age",)
    for right in ("0 + sex", "sex - 1"):
        with pytest.warns(MomlWarning, match="intercept"):
            assert fit(right, d).reader.names == ("sex[T.M]",)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("", "nothing after"),
        ("agee", "Did you mean 'age'"),
        (". - idd", "'idd'"),
        ("age +", "ends too soon"),
        ("log(age", "ends too soon"),
        ("age wt", "backticks"),
        ("age > 50", r"I\(age > 50\)"),
        ("site %in% c('north')", r"I\(site %in%"),
        ("race %in% 1:2", r"I\(race %in%"),
        ("2 * age", r"I\(2 \* age\)"),
        ("age + (1 | site)", "cluster="),
        ("d$age", "name alone"),
        ("age + arm", "treatment"),
        ("age:C(arm)", "treatment"),
        ("age + log(abs(y))", "outcome"),
        ("I(wt - wt.mean())", "other rows"),
        ("I(wt - mean(wt))", "other rows"),
        ("I(wt - np.mean(wt))", "other rows"),
        ("I(wt - np.nanmean(wt))", "other rows"),
        ("pd.qcut(wt, 3)", "other rows"),
        ("pd.cut(wt, 3)", "other rows"),
        ("lag(wt)", "other rows"),
        ("cut(wt, 3)", "breaks"),
        ("cut(wt, c(60, 70, 80))", "outside the breaks"),
        ("s(age)", r"ns\(x"),
        ("log(race - 1)", "infinite.*row"),
        ("sqrt(age - 50)", "undefined"),
        ("scale(log(race - 1))", "undefined"),
        ("log(sex)", "text 'F'"),
        ("I(sex == 'm')", "not among the levels"),
        ("I(site > 'north')", "no order"),
        ("I(20 < age < 50)", "chains"),
        ("relevel(site, ref='east')", "reference level 'east'"),
        ("factor(site, levels=c('north', 'south'))", "'west'"),
        ("poly(race, 3)", "degree"),
        ("bs(wt, df=1e9)", "whole number"),
        ("C(wt)", "120 different values"),
        ("I(" * 200 + "age" + ")" * 200, "too deeply"),
    ],
)
def test_bad_right_sides_are_explained(d, right, message):
    with pytest.raises(MomlError, match=message):
        fit(right, d, scope={"np": np, "pd": pd})


def test_full_stop_leaves_out_every_other_role(d):
    data = d.assign(w=2.0, p=0.3, ward=np.arange(120) // 7, base=d.wt**2)
    intake = read(
        "scale(y) - base ~ . - race", data, treatment="arm", weights="w", propensity="p",
        cluster="ward", adjust="~ log(wt)",
    )  # fmt: skip
    assert intake.account.dot == intake.reader.terms == ("age", "sex", "site")
    assert "arm" not in "".join(fit(".^2 - arm", d, propensity="~ .").reader.z_names)
    assert fit("age", d, adjust="~ .").reader.adjust_terms == ("wt", "sex", "site", "race")


def test_constants_are_frozen_and_never_replace_a_column(d):
    cutoff, knots = 50, np.array([60.0, 80.0])
    scope = dict((lambda: caller_scope(1))(), wt=1.0, T=70)
    reader = fit("I(age > cutoff) + ns(wt, knots=knots) + I(wt > T)", d, scope=scope).reader
    before = reader.x(d)
    scope["cutoff"], knots[:] = 0, 0
    np.testing.assert_array_equal(reader.x(d.assign(cutoff=0)), before)
    np.testing.assert_array_equal(before[:, [0, -1]].T, [d.age > cutoff, d.wt > 70])
    assert reader.unsavable() is None
    with pytest.raises(MomlError, match="'wt'"):
        reader.x(d.drop(columns="wt"))
    for right in ("age + other", "age + I(age * other)"):
        with pytest.raises(MomlError, match="'other'"):
            fit(right, d, scope={"other": d.wt})


def test_a_users_function_works_but_cannot_be_saved(d):
    scope = {"half": lambda x: x / 2, "demean": lambda x: x - x.mean()}
    reader = fit("half(wt)", d, scope=scope).reader
    np.testing.assert_array_equal(reader.x(d)[:, 0], d.wt / 2)
    assert "half" in reader.unsavable()
    with pytest.raises(MomlError, match="other rows"):
        fit("demean(wt)", d, scope=scope)


@pytest.mark.parametrize("text", ["print(age)", "age.__class__", "[v for v in age]", "age[0]"])
def test_stored_text_outside_the_language_is_not_run(d, text, capsys):
    encoding = fit("age", d).reader.encodings[0]
    factor = type(encoding.factors[0])(type(encoding.factors[0].expression)(text))
    with pytest.raises(MomlError):
        type(encoding)(encoding.sources, (factor,), encoding.columns).transform(d)
    assert capsys.readouterr().out == ""


def test_each_new_row_is_coded_alone(d):
    reader = fit(
        "scale(wt) * site + ns(age, 3) + C(race) + I(age > 50) + poly(wt, 2):sex", d
    ).reader
    whole = reader.x(d)
    for row in range(0, 120, 17):
        np.testing.assert_allclose(reader.x(d.iloc[[row], ::-1])[0], whole[row], atol=1e-12)
    assert reader.x(d[:0]).shape == (0, whole.shape[1])
    assert reader.x(pd.DataFrame(columns=d.columns)).shape == (0, whole.shape[1])
    many = pd.concat([d] * 500)
    np.testing.assert_allclose(reader.x(many), np.tile(whole, (500, 1)), atol=1e-12)


@pytest.mark.parametrize("column", ["age", "site", "race", "wt"])
def test_a_missing_value_gives_a_missing_row(d, column):
    reader = fit("I(age > 50) + site + C(race) + center(wt)", d).reader
    new = d[:4].assign(**{column: d[column][:4].where(d.index[:4] != 1)}).set_axis([0, 0, 1, 1])
    x = reader.x(new)
    assert np.isnan(x[1]).all()
    np.testing.assert_array_equal(x[[0, 2, 3]], reader.x(d)[[0, 2, 3]])
    assert np.isnan(reader.x(d[:1].assign(**{column: None}))).all()


def test_is_na_keeps_the_row(d):
    data = d.assign(wt=d.wt.where(d.index > 9))
    x = fit("is.na(wt) + ifelse(is.na(wt), 0, wt)", data).study.x
    np.testing.assert_array_equal(x.T, [data.wt.isna(), data.wt.fillna(0)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "east"}, "'site' has the level 'east'"),
        ({"site": 2}, "'site' has the level 2"),
        ({"sex": "m"}, "'sex' has the level 'm'"),
        ({"race": 7}, r"C\(race\) has the level 7"),
        ({"race": False}, r"C\(race\) has the level 0"),
        ({"age": "old"}, "'age' should hold numbers"),
        ({"age": np.inf}, "'age' has an infinite"),
        ({"age": 0}, r"log\(age\) is infinite"),
    ],
)
def test_new_rows_must_fit_the_schema(d, change, message):
    reader = fit("site + C(race) + log(age) + I(sex == 'M')", d).reader
    with pytest.raises(MomlError, match=message):
        reader.x(d[:3].assign(**change))


@pytest.mark.parametrize("dtype", [float, str, "category", "Int8", object])
def test_a_level_is_the_same_in_any_type(d, dtype):
    reader = fit("C(race)", d).reader
    np.testing.assert_array_equal(reader.x(d.astype({"race": dtype})), reader.x(d))


def test_categoricals_keep_their_order_and_lose_unused_levels(d):
    site = pd.Categorical(d.site, ["east", "west", "south", "north"], ordered=True)
    intake = fit("site + age:I(site > 'south')", d.assign(site=site))
    assert intake.reader.names[:2] == ("site[T.south]", "site[T.north]")
    np.testing.assert_array_equal(intake.reader.x(d)[:, 3], d.age * (d.site == "north"))
    with pytest.raises(MomlError, match="'east'"):
        intake.reader.x(d.assign(site="east"))


def test_constant_and_duplicate_columns_are_dropped_and_reported(d):
    data = d.assign(one=1, lb=d.wt * 2.2, country="UK", female=d.sex == "F")
    intake = fit("scale(one) + wt + lb + country + sex + female + age", data)
    assert intake.reader.terms == intake.reader.variables == ("wt", "sex", "age")
    assert intake.study.groups.tolist() == [0, 1, 2]
    assert intake.account.dropped_columns == {
        "scale(one)": "constant",
        "country": "constant",
        "lb": "duplicate of wt",
        "female": "duplicate of sex[T.M]",
    }
    np.testing.assert_array_equal(intake.reader.x(d), intake.study.x)


def test_wide_designs_fit_and_wider_ones_are_refused(d):
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 1500))).add_prefix("x")
    data = pd.concat([d[["y", "arm", "sex"]], wide], axis=1)
    assert fit(" + ".join(wide), data).study.x.shape == (120, 1500)
    for right in (".^2", ". * .", ".^50"):
        with pytest.raises(MomlError, match="limit is 5,000"):
            fit(right, data)
    codes = np.arange(1_000_000)
    tall = pd.DataFrame(
        {"y": codes, "arm": codes % 2, "a": codes % 61, "b": codes % 59, "c": codes % 53}
    )
    with pytest.raises(MomlError, match="500,000,000 cells"):
        fit("C(a) * C(b)", tall)
    with pytest.raises(MomlError, match="limit is 5,000"):
        fit("C(a):C(b):C(c)", tall[:5000])
    with pytest.raises(MomlError, match="limit is 200"):
        fit("C(y2)", tall[:5000].assign(y2=codes[:5000] % 201))
