"""How a column is stored must not change what it means."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from moml.data.labels import typed
from moml.errors import MomlError
from moml.intake import read

RNG, N = np.random.default_rng(0), 240
TRIAL = pd.DataFrame(
    {
        "y": RNG.normal(size=N).round(2),
        "arm": np.resize([0.1, 0.3], N),
        "creat": RNG.choice([0.7, 1.1, 1.3, 1.7, np.nan], N),
        "age": RNG.integers(35, 91, N),
        "female": RNG.random(N) < 0.5,
    }
)


def fit(right, data=TRIAL, **options):
    return read(f"y ~ {right}", data, treatment="arm", **options)


def stored(dtype):
    return TRIAL.astype({"arm": dtype, "creat": dtype})


def each(convert):
    narrow = stored("float32")
    return narrow.assign(arm=convert(narrow.arm), creat=convert(narrow.creat))


NARROW = {
    "float32": lambda: stored("float32"),
    "float16": lambda: stored("float16"),
    "nullable": lambda: stored("Float32"),
    "arrow type": lambda: stored("float32[pyarrow]"),
    "sparse": lambda: stored("Sparse[float32]"),
    "arrow": lambda: pa.Table.from_pandas(stored("float32")),
    "arrow half": lambda: pa.Table.from_pandas(stored("float16")),
    "polars": lambda: pl.from_pandas(stored("float32")),
    "widened": lambda: each(lambda x: x.astype(float)),
    "widened text": lambda: each(lambda x: x.map("{:.15g}".format).astype(float)),
    "objects": lambda: each(lambda x: pd.Series(list(x.to_numpy()), dtype=object)),
    "widened objects": lambda: each(lambda x: x.astype(object)),
    "joined to float64": lambda: pd.concat([TRIAL[:100], stored("float32")[100:]]),
    "categorical": lambda: each(lambda x: x.astype("category")),
    "arrow dictionary": lambda: each(
        lambda x: pd.arrays.ArrowExtensionArray(pa.array(x).dictionary_encode())
    ),
}


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize(
    "right", ["I(creat >= 1.3) + I(creat == 0.7)", "cut(creat, c(0, 1.1, 1.7))", "C(creat)"]
)
def test_narrow_floats_are_the_decimals_typed(right, name):
    data, conditions = NARROW[name](), {0.3: "creat < 1.3"}
    clean, found = (fit(right, one, eligible=conditions) for one in (TRIAL, data))
    assert found.study.labels == (0.1, 0.3)
    levels = [set(one.reader.encodings[0].factors[0].levels or ()) for one in (clean, found)]
    assert levels[0] == levels[1]
    np.testing.assert_array_equal(found.study.eligible[:, 1], TRIAL.creat.dropna() < 1.3)
    np.testing.assert_array_equal(found.reader.x(TRIAL), found.reader.x(data))
    np.testing.assert_array_equal(clean.reader.x(data), clean.reader.x(TRIAL))
    np.testing.assert_array_equal(clean.reader.eligible(data)[0][:, 1], TRIAL.creat < 1.3)


@pytest.mark.parametrize(
    "limit", [np.float32(1.3), np.float16(1.3), float(np.float32(1.3)), np.float32([1.3])]
)
def test_so_are_constants(limit):
    found = fit("I(creat <= limit)", scope={"limit": limit})
    np.testing.assert_array_equal(found.study.x[:, 0], TRIAL.creat.dropna() <= 1.3)


def test_a_value_taken_from_a_float32_column_equals_its_row():
    data = TRIAL.assign(x=RNG.normal(size=N).astype("float32"))
    for row in range(10):
        x = fit(f"I(x == {float(data.x[row])!r})", data).study.x[:, 0]
        assert np.flatnonzero(x).tolist() == [row]


def test_decimals_are_those_that_numpy_prints():
    rng = np.random.default_rng(1)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    singles = rng.integers(0, 0x7F800000, 20_000, dtype=np.uint32).view(np.float32)
    for x in (halves[np.isfinite(halves)], singles, np.float32([np.nan, np.inf, 0, -0.1])):
        np.testing.assert_array_equal(typed(x), x.astype(str).astype(float))


def test_numbers_that_may_be_meant_are_left_alone():
    exact = [600000.125, 1234.5625, 2.0**-30, 3 / 4096, 2.0**24 + 2, 0.5 + 1e-16, 1.29999995]
    x = np.r_[exact, np.random.default_rng(2).normal(size=100_000)]
    np.testing.assert_array_equal(typed(x), x)


def test_levels_fitted_from_widened_values_still_match():
    encoding = fit("C(creat)").reader.encodings[0]
    (factor,) = encoding.factors
    widened = type(factor)(factor.expression, tuple(np.float32(factor.levels).tolist()))
    old = type(encoding)(encoding.sources, (widened,), encoding.columns)
    np.testing.assert_array_equal(old.transform(stored("float32")), encoding.transform(TRIAL))


def labelled(top=90.0):
    ages = TRIAL.age.astype(float).astype("category")
    return TRIAL.assign(age=ages.cat.rename_categories({90.0: top}))


@pytest.mark.parametrize("right", ["age", ".", "age:female", "I(age)", "age + C(age):female"])
@pytest.mark.parametrize("top", [90.0, "90 or older"])
def test_a_categorical_of_many_numbers_is_not_a_dummy_each(right, top):
    with pytest.raises(MomlError, match=r"'age' is a categorical of 5\d numbers.*C\(age\)"):
        fit(right, labelled(top=top))


@pytest.mark.parametrize("right", ["log(age)", "ns(age, 3)", "as.numeric(as.character(age))"])
def test_it_is_numbers_where_the_formula_computes_with_it(right):
    new = pd.DataFrame({"age": [50.5]})
    np.testing.assert_array_equal(fit(right, labelled()).reader.x(new), fit(right).reader.x(new))
    with pytest.raises(MomlError, match="'age'.*'90 or older'"):
        fit(right, labelled(top="90 or older"))


def test_codes_stay_categories():
    assert len(fit("C(age)", labelled()).reader.names) == TRIAL.age.nunique() - 1
    pain = ["none", *range(1, 10), "worst"]
    for levels in (list(range(20)), pain, [f"{j:03}" for j in range(40)]):
        site = pd.Categorical.from_codes(np.arange(N) // 2 % len(levels), levels)
        assert len(fit("site", TRIAL.assign(site=site)).reader.names) == len(levels) - 1


def with_sites(*sites, name="site"):
    cells = pd.Series([sites[j // 2 % len(sites)] for j in range(N)], dtype=object)
    return TRIAL.assign(**{name: cells})


def test_bytes_are_utf8_text():
    text = with_sites("Köln", "Käln", "Köln", "")
    data = with_sites("Köln".encode(), "Käln".encode(), "Köln", b"")
    found = fit("site", data.rename(columns=str.encode))
    assert found.reader.names == ("site[T.Köln]",)
    np.testing.assert_array_equal(found.reader.x(data), fit("site", text).reader.x(text))
    clusters = fit("age", with_sites("a", b"a", b"b"), cluster="site").study.cluster
    assert clusters[:6].tolist() == [0, 0, 0, 0, 1, 1]
    with pytest.raises(MomlError, match=r"name has the bytes b'\\xe2ge'"):
        fit("creat", TRIAL.rename(columns={"age": "âge".encode("latin-1")}))


ROLES = {
    "covariate": lambda *labels: fit("C(site)", with_sites(*labels)),
    "cluster": lambda *labels: fit("age", with_sites(*labels), cluster="site"),
    "arm": lambda *labels: read("y ~ age", with_sites(*labels), treatment="site"),
}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    "pair",
    [(1, "1"), ("1", "1.0"), (1, "01"), ("01", "1"), (True, "True"), (1.1, "1.10"), (1, b"1")],
)
def test_two_spellings_are_both_shown(role, pair):
    with pytest.raises(MomlError, match="'site' has both") as error:
        ROLES[role](*pair, 7)
    assert all(repr(one).lstrip("b") in str(error.value) for one in pair)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("label", "message"), [(b"K\xf6ln", "not UTF-8"), ("K\ufffdln", "letter was lost")]
)
def test_undecoded_text_is_refused(role, label, message):
    with pytest.raises(MomlError, match=f"'site'.*{message}"):
        ROLES[role](label, "Oslo")


def test_numbered_ids_may_differ_by_a_last_zero_but_arms_may_not():
    ids = ("1.1", "1.10", "10", "100", "12345678901234567890", "12345678901234567891")
    assert ROLES["cluster"](*ids).study.cluster.max() == 5
    assert len(ROLES["covariate"](*ids).reader.names) == 5
    with pytest.raises(MomlError, match="both '0.5' and '0.50'"):
        ROLES["arm"]("0.5", "0.50", "1")


@pytest.mark.parametrize("form", [bool, "boolean", object, str, "category"])
def test_a_logical_column_cannot_be_two(form):
    data, new = TRIAL.astype({"female": form}), TRIAL.assign(female=TRIAL.female + 1)
    for right in ("female", "female:age", "ifelse(female, age, 0)"):
        reader = fit(right, data).reader
        np.testing.assert_array_equal(reader.x(TRIAL.astype({"female": int})), reader.x(data))
        with pytest.raises(MomlError, match="'female'.* 2"):
            reader.x(new)
    with pytest.raises(MomlError, match="'female'.* 2"):
        fit("age", data, eligible={0.3: "!female | age > 50"}).reader.eligible(new)
