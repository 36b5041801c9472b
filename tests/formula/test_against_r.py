"""Design matrices beside those of R's `model.matrix`, which r/answers.R recorded."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from moml.data.table import Table
from moml.formula.plan import plan

FOLDER = Path(__file__).with_name("r")
PATIENTS, NEW = (
    pd.read_csv(FOLDER / name, float_precision="round_trip") for name in ("patients.csv", "new.csv")
)
ANSWERS = pd.read_csv(FOLDER / "answers.tsv", sep="\t", quoting=3, index_col=0, dtype=str)
# Here R keeps a column that is zero or that the others determine, and its model then drops it.
ALIASED = {"ns(z, 7)": [0, 6], "bs(z, 6)": 0, "bs(-z, 6)": 4, "bs(z, df = 4, degree = 1)": 0}
ALIASED |= {"bs(z, 4)": 3, "bs(-z, 4)": 3}
TIED = ["bs(z, 4)", "bs(-z, 4)"]  # every knot is at one end, beyond which R's curve breaks off


def encoding(right, data=PATIENTS):
    table = Table(data)
    return plan(right, table, None, "The formula", ()).learn(table, False)[0]


def check(right, x, answer):
    found, expected = np.sin(np.arange(1, len(x) + 1)) @ x, np.array(answer.split(), dtype=float)
    if right in ALIASED:
        expected = np.delete(expected, ALIASED[right])
    if ":" in right or "*" in right or "/" in right or "%in%" in right:  # R orders their columns
        found, expected = np.sort(found), np.sort(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("right", ANSWERS.index)
def test_the_columns_are_rs(right):
    check(right, encoding(right).transform(PATIENTS), ANSWERS.fitted[right])


@pytest.mark.parametrize("right", ANSWERS.new.dropna().index.drop(TIED))
def test_the_columns_beyond_the_fitted_range_are_rs(right):
    extended = re.sub(r"^(bs\(.*)\)", r"\1, extrapolation='extend')", right)
    check(right, encoding(extended).transform(NEW), ANSWERS.new[right])


def test_a_logical_keeps_its_name_unless_both_values_have_a_column():
    assert encoding("female * x").names == ("female", "x", "female:x")
    assert encoding("female / x").names == ("female", "female[False]:x", "female[True]:x")


def test_a_logical_is_known_in_any_form():
    expected = np.column_stack([PATIENTS.x * ~PATIENTS.female, PATIENTS.x * PATIENTS.female])
    text = PATIENTS.female.map({True: "TRUE", False: "FALSE"})
    for column in (text, PATIENTS.female.astype("boolean"), PATIENTS.female.astype(object)):
        fitted = encoding("female:x", PATIENTS.assign(female=column))
        np.testing.assert_array_equal(fitted.transform(PATIENTS.astype({"female": int})), expected)
    table = Table(PATIENTS)
    own = plan("woman(female):x", table, {"woman": lambda x: x > 0}, "The formula", ())
    np.testing.assert_array_equal(own.learn(table, False)[0].transform(PATIENTS), expected)
