"""What transforms learn: plain arrays without anyone's extreme, and format 1's as before."""

import ast
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from moml.errors import MomlError
from moml.formula.expression import Expression
from moml.saving.spline_states import check, check_expression, upgrade_expression

LINES = Path(__file__).with_name("format-1-states.txt").read_text().splitlines()
OLD = [ast.literal_eval(line) for line in LINES[1:]]
TERMS = ["ns(x)", "ns(x, 4)", "bs(x, 5)", "cr(x, 4)", "cc(x, 3)", "poly(x, 3)", "scale(x)"]
RNG = np.random.default_rng(0)
COLUMNS = {
    "normal": RNG.normal(size=200),
    "skewed": np.exp(2 * RNG.normal(size=200)),
    "round extremes": np.r_[20.0, RNG.integers(21, 90, 198), 90],
    "five visits": np.repeat(RNG.normal(size=40), 5),
}


def learned(text, x):
    expression = Expression(text)
    expression.evaluate({"x": x}, {})
    return expression


def columns(expression, x):
    found = expression.evaluate({"x": np.array(x, dtype=float)}, {})
    return np.atleast_2d(getattr(found, "columns", found))


@pytest.mark.filterwarnings("ignore:Some values are outside")
@pytest.mark.parametrize("case", OLD, ids=[case[0] for case in OLD])
def test_format_1_keeps_its_columns(case):
    text, constants, states, x, expected = case
    for state in states.values():
        if "constraints" in state:
            state["constraints"] = np.array(state["constraints"])
    expression = upgrade_expression(Expression(text, constants, {}, states))
    check_expression(expression)
    np.testing.assert_allclose(columns(expression, x), expected, rtol=1e-10, atol=1e-10)


def test_format_1_constants_are_read_as_the_columns_are():
    old = Expression("x <= limit", {"limit": float(np.float32(1.3))})
    assert columns(upgrade_expression(old), [1.3, 1.31]).tolist() == [[1, 0]]


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("text", TERMS)
def test_no_stored_number_is_an_extreme(text, name):
    x = COLUMNS[name]
    expression = learned(text, x)
    check_expression(expression)
    stored = np.concatenate([np.ravel(one) for one in expression.states[0].values()])
    assert not np.isclose(stored[:, None], [x.min(), x.max()], rtol=1e-9, atol=0).any()


@pytest.mark.parametrize(
    "text", ["cr(x, 4)", "ns(x, 3, Boundary.knots=c(0, 100))", "bs(x, 4, Boundary.knots=c(0, 100))"]
)
def test_some_curves_do_not_depend_on_where_exactly_the_range_ends(text):
    x = np.r_[21.0, np.linspace(30, 80, 48), 91]
    first, second = (learned(text, np.r_[low, x[1:-1], 112 - low]) for low in (21, 21.5))
    np.testing.assert_array_equal(first.states[0]["breaks"], second.states[0]["breaks"])
    both = np.vstack([np.ones(len(x)), columns(first, x), columns(second, x)])
    assert np.linalg.matrix_rank(both, tol=1e-8) == 1 + len(columns(first, x))


@pytest.mark.parametrize("df", [1, 4])
def test_a_cyclic_spline_is_smooth_and_keeps_shared_ends(df):
    hours = np.tile(np.arange(24.0), 5)
    expression = learned(f"cc(x, {df})", hours)
    breaks = expression.states[0]["breaks"]
    assert breaks[[0, -1]].tolist() == [0, 23]
    curve = CubicSpline(breaks, columns(expression, breaks).T, bc_type="periodic")
    x = np.linspace(-30, 60, 101)
    np.testing.assert_allclose(columns(expression, x), curve(x).T, atol=1e-12)


@pytest.mark.parametrize("text", ["ns(x, 4)", "bs(x, 5)"])
def test_a_spline_is_exactly_zero_at_its_least_value(text):
    """Else its product with a group who all have that value would be rounding error."""
    x = np.r_[np.full(40, 0.1), COLUMNS["skewed"] + 0.1]
    assert not columns(learned(text, x), [0.1]).any()


@pytest.mark.parametrize("text", ["ns(x, 2)", "ns(x, knots=c(1, 50))", "bs(x, knots=-1)"])
def test_knots_must_be_inside_and_the_message_holds_no_extreme(text):
    with pytest.raises(MomlError, match="knot") as error:
        learned(text, np.r_[np.zeros(60), np.arange(1.0, 38)])
    assert "37" not in str(error.value)


@pytest.mark.parametrize("text", TERMS)
def test_a_damaged_state_is_refused(text):
    expression = learned(text, COLUMNS["normal"])
    state = expression.states[0]
    damaged = [{}, {0: {}}, {0: state, 1: state}, {0: state, -1: {"levels": 3}}]
    for key, one in state.items():
        for bad in (np.array([one]), np.atleast_1d(one)[1:], one * np.nan, "1"):
            damaged.append({0: state | {key: bad}})
    for states in damaged:
        with pytest.raises(ValueError, match="state"):
            check_expression(replace(expression, states=states))


def test_breaks_must_increase():
    state = learned("ns(x, 3)", COLUMNS["normal"]).states[0]
    with pytest.raises(ValueError, match="wrong form"):
        check("ns", state | {"breaks": state["breaks"][::-1]})


def test_curves_need_no_other_library():
    code = (
        "import sys, numpy; from moml.formula.expression import Expression\n"
        f"for text in {TERMS}: Expression(text).evaluate({{'x': numpy.arange(30.0)}}, {{}})\n"
        "assert not {'formulaic', 'scipy.linalg', 'scipy.interpolate'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
