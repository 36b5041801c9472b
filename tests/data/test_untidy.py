"""Data as people store and save it: the same study as from clean data, or the cause."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from moml.errors import MomlError
from moml.intake import read


def trial():
    rng, n = np.random.default_rng(0), 60
    columns = {
        "age": rng.integers(20, 80, n),
        "y": rng.normal(size=n).round(2),
        "arm": np.resize([0, 1, 2], n),
        "wt": np.where(np.arange(n) == 4, np.nan, rng.uniform(50, 100, n).round(1)),
        "site": np.where(np.arange(n) == 9, None, rng.choice(["New York", "Köln", "Oslo"], n)),
        "smoker": rng.random(n) < 0.4,
        "stage": rng.choice([2, 10, 30], n),
    }
    return pd.DataFrame(columns)


TRIAL = trial()
CSV = TRIAL.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


def fit(data, formula="y ~ . - stage + C(stage) + age:I(age * age)"):
    return read(formula, data, treatment="arm")


def from_csv(text, **options):
    return pd.read_csv(io.BytesIO(text.encode()), **options)


SAME = {
    "polars": lambda: pl.from_pandas(TRIAL),
    "polars NaN": lambda: pl.from_pandas(TRIAL, nan_to_null=False),
    "polars categorical": lambda: pl.from_pandas(TRIAL).cast({"site": pl.Categorical}),
    "arrow": lambda: pa.Table.from_pandas(TRIAL),
    "nullable": lambda: TRIAL.convert_dtypes(),
    "arrow types": lambda: TRIAL.convert_dtypes(dtype_backend="pyarrow"),
    "small integers": lambda: TRIAL.astype({"age": "int8", "arm": "uint8"}),
    "objects": lambda: TRIAL.astype(object),
    "decimals": lambda: TRIAL.assign(wt=TRIAL.wt.map(lambda v: Decimal(str(v)))),
    "sparse": lambda: TRIAL.astype({"age": "Sparse[int]", "smoker": "Sparse[bool]"}),
    "repeated index": lambda: TRIAL.set_axis([5] * 60),
    "multi-level index": lambda: TRIAL.set_axis(pd.MultiIndex.from_product([range(6), range(10)])),
    "byte-order mark": lambda: TRIAL.rename(columns={"age": "\ufeffage"}),
    "misread mark": lambda: TRIAL.rename(columns={"age": 'ï»¿"age"'}),
    "windows lines": lambda: from_csv("\ufeff" + CSV.replace("\n", "\r\n")),
    "spaces": lambda: from_csv(CSV.replace(",", " , ")),
    "non-breaking spaces": lambda: from_csv(
        HEADER.replace(",", "\xa0,") + "\n" + BODY.replace(" ", "\xa0").replace(".5,", ".5\xa0,")
    ),
    "row numbers": lambda: from_csv(TRIAL.to_csv()),
    "empty columns": lambda: from_csv(CSV.replace("\n", ",,\n")),
    "empty rows": lambda: from_csv(f"{HEADER}\n,,,,,,\n{BODY},,,,,,\n, , ,,,,\n"),
    "full stops": lambda: from_csv(TRIAL.to_csv(index=False, na_rep=".")),
    "padded NA": lambda: from_csv(TRIAL.to_csv(index=False, na_rep=" NA")),
    "TRUE": lambda: from_csv(CSV.replace("True", "TRUE ").replace("False", "FALSE ")),
    "all text": lambda: from_csv(CSV, dtype=str).astype({"arm": int}),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_study_as_from_clean_data(name):
    clean, data = fit(TRIAL), SAME[name]()
    found = fit(data)
    assert found.reader.names == clean.reader.names
    assert found.account.missing_by_column == {"wt": 1, "site": 1}
    assert list(map(str, found.study.labels)) == ["0", "1", "2"]
    for part in ("z", "y", "arm"):
        np.testing.assert_array_equal(getattr(found.study, part), getattr(clean.study, part))
    x = clean.reader.x(data)
    np.testing.assert_array_equal(x[~np.isnan(x[:, 0])], clean.study.x)


def cell(column, value):
    return TRIAL.assign(**{column: TRIAL[column].astype(object).mask(TRIAL.index == 7, value)})


DAYS = pd.date_range("2020-01-01", periods=60)
REFUSED = {
    "sep=';'": lambda: from_csv(CSV.replace(",", ";")),
    "decimal=','": lambda: from_csv(TRIAL.to_csv(index=False, sep=";", decimal=","), sep=";"),
    "separated by tabs": lambda: from_csv(CSV.replace(",", "\t")),
    "skiprows=": lambda: from_csv("Trial export,,,,,,\n" + CSV),
    "header is repeated in row 60": lambda: from_csv(CSV + CSV),
    "index_col=False": lambda: from_csv(HEADER + "\n" + BODY.replace("\n", ",\n")),
    "'wt'.*'<0.1'": lambda: cell("wt", "<0.1"),
    "'wt'.*'1,5'": lambda: cell("wt", "1,5"),
    "'wt'.*'#DIV/0!'": lambda: cell("wt", "#DIV/0!"),
    "'y'.*'died'": lambda: cell("y", "died"),
    "'wt'.*kg'": lambda: TRIAL.assign(wt=TRIAL.wt.map("{} kg".format)),
    "'wt'.*infinite.*row 7": lambda: cell("wt", np.inf),
    "'Oslo' and 'oslo'": lambda: cell("site", "oslo"),
    "'Oslo' and 'Oslo '|'Oslo ' and 'Oslo'": lambda: cell("site", "Oslo "),
    "'Oslo' and 'Oslo.'": lambda: cell("site", "Oslo."),
    "u0308": lambda: cell("site", "Ko\u0308ln"),
    "first line": lambda: from_csv("sep=,\n" + CSV),
    "'site'.*'NA'.*missing": lambda: cell("site", "NA"),
    "'seen' holds dates.*2020": lambda: TRIAL.assign(seen=DAYS),
    "'day' holds dates.*2020": lambda: TRIAL.assign(day=DAYS.date),
    "'visit' holds dates.*2020": lambda: TRIAL.assign(
        visit=np.resize(DAYS[:3].strftime("%d/%m/%Y"), 60)
    ),
    "'stay' holds dates or times": lambda: TRIAL.assign(stay=DAYS - DAYS[0]),
    "'code' has 60 different.*'PT0'": lambda: TRIAL.assign(code=[f"PT{j}" for j in range(60)]),
    "'patient_id'.*identifier": lambda: TRIAL.assign(patient_id=np.arange(60) ** 2),
    "'n'.*identifier": lambda: TRIAL.assign(n=np.arange(60)[::-1]),
    "'tags' holds lists": lambda: TRIAL.assign(tags=[[1]] * 60),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named(message):
    with pytest.raises(MomlError, match=message):
        fit(REFUSED[message]())


def test_the_remedies_work():
    assert "n" in fit(TRIAL.assign(n=np.arange(60)), "y ~ . + n").reader.names
    assert "n" not in fit(TRIAL.assign(n=DAYS), "y ~ . - n").reader.names
    assert "site[T.NA]" in fit(cell("site", "NA").astype({"site": "category"})).reader.names
    assert "C(stage)[T.4a]" in fit(cell("stage", "4a")).reader.names


def test_vast_numbers_of_labels_are_refused_unless_they_are_numbers():
    x = np.arange(12_000) / 7
    data = pd.DataFrame({"y": np.sin(x), "arm": np.resize([0, 1], len(x)), "x": x.astype(str)})
    np.testing.assert_array_equal(fit(data, "y ~ x").study.x[:, 0], x)
    for bad in (data.assign(x="P" + data.x), data.assign(arm=x)):
        with pytest.raises(MomlError, match="12,000 different values"):
            fit(bad, "y ~ x")


def test_bands_are_categories():
    bands = TRIAL.assign(band=np.resize(["<18", "18-65", ">65", "18-65"], 60))
    assert len(fit(bands, "y ~ band").reader.names) == 2
    cuts = TRIAL.assign(band=pd.cut(TRIAL.age, [0, 50, 100]))
    np.testing.assert_array_equal(fit(cuts, "y ~ band").reader.x(cuts)[:, 0], TRIAL.age > 50)


def test_a_polars_enum_keeps_its_order():
    data = pl.from_pandas(TRIAL).cast({"site": pl.Enum(["Oslo", "Rome", "New York", "Köln"])})
    assert fit(data, "y ~ C(site)").reader.names == ("C(site)[T.New York]", "C(site)[T.Köln]")


def test_genotypes_need_a_categorical_covariate():
    text = TRIAL.assign(snp=np.repeat(["aa", "AA", "Aa"], 20))
    with pytest.raises(MomlError, match=r"genotypes.*astype\('category'\)"):
        fit(text, "y ~ snp")
    declared = text.astype({"snp": "category"})
    x = fit(declared, "y ~ snp").reader.x(text)
    np.testing.assert_array_equal(x.T, [text.snp == "Aa", text.snp == "aa"])
    for bad in (
        declared.assign(arm=declared.snp, snp=TRIAL.age),
        cell("site", "oslo").assign(snp=lambda d: d.site.astype("category")),
        TRIAL.assign(snp=pd.Categorical(np.repeat(["Aa", "aA"], 30))),
    ):
        with pytest.raises(MomlError, match="differ only by case"):
            fit(bad, "y ~ snp")


@pytest.mark.parametrize(
    ("value", "remedy"),
    [("1,068.0", "thousands=','"), ("1,5", "decimal=','"), ("1.068,5", "decimal=',' and thous")],
)
def test_the_likeliest_separator_comes_first(value, remedy):
    with pytest.raises(MomlError, match=f"Read the file with {remedy}"):
        fit(cell("wt", value))
