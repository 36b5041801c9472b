"""Losses, the simplex and penalties, against their definitions and finite differences."""

import numpy as np
import pytest

from moml.errors import MomlError
from moml.optimise import penalties
from moml.optimise.losses import LUM, Exponential, Hinge, Logistic, Squared, simplex

LUMS = [LUM(a, c) for a in (0.1, 1, 10) for c in (0, 0.1, 10, 1000)]
SMOOTH = [*LUMS, Logistic(), Exponential(), Squared()]
U = np.r_[np.random.default_rng(0).normal(0, 2, 200), 0.9995, 1.0005]


def derivative(function, u, h=1e-7):
    return (function(u + h) - function(u - h)) / (2 * h)


@pytest.mark.parametrize("k", range(2, 12))
def test_the_simplex_is_regular_and_centred(k):
    vertices = simplex(k)
    assert vertices @ vertices.T == pytest.approx((k * np.eye(k) - 1) / (k - 1))
    assert vertices.sum(axis=0) == pytest.approx(0, abs=1e-12)
    assert vertices[0] == pytest.approx((k - 1) ** -0.5)


@pytest.mark.parametrize("loss", LUMS, ids=str)
def test_lum_is_the_published_formula(loss):
    a, c = loss.a, loss.c
    wanted = [1 - u if u < c / (1 + c) else (a / ((1 + c) * u - c + a)) ** a / (1 + c) for u in U]
    assert loss.value(U) == pytest.approx(wanted)
    assert loss.curvature(np.array([c / (1 + c)])) == pytest.approx(loss.stiffness)


def test_the_other_losses_are_their_formulas():
    assert Logistic().value(U) == pytest.approx(np.log(1 + np.exp(-U)))
    assert Exponential().value(U) == pytest.approx(np.exp(-U))
    assert Squared().value(U) == pytest.approx((1 - U) ** 2)
    assert Hinge().value(U) == pytest.approx(LUM(1, 1e9).value(U), abs=1e-8)


@pytest.mark.parametrize("loss", SMOOTH, ids=str)
def test_derivatives_match_finite_differences(loss):
    assert loss.slope(U) == pytest.approx(derivative(loss.value, U), rel=1e-5, abs=1e-7)
    assert loss.curvature(U) == pytest.approx(derivative(loss.slope, U), rel=1e-5, abs=1e-7)
    assert (loss.curvature(U) <= loss.stiffness).all()


@pytest.mark.parametrize("loss", SMOOTH, ids=str)
def test_weighted_forms_are_the_two_sided_sum(loss):
    (up, down), u = np.random.default_rng(1).random((2, len(U))), U.copy()
    assert loss.weighted(u, up, down) == pytest.approx(up * loss.value(U) + down * loss.value(-U))
    wanted = up * loss.slope(U) - down * loss.slope(-U)
    assert loss.weighted_slope(u, up, down) == pytest.approx(wanted)
    assert (u == U).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("loss", SMOOTH, ids=str)
def test_huge_margins_do_not_overflow(loss, dtype):
    u = np.array([-1e8, -800, 0, 800, 1e8], dtype=dtype)
    for values in (loss.value(u), loss.slope(u), loss.curvature(u)):
        assert np.isfinite(values).all()


@pytest.mark.parametrize(("a", "c"), [(0, 1), (1, -1), (np.nan, 0), (1, np.inf), ("1", 0)])
def test_lum_refuses_bad_parameters(a, c):
    with pytest.raises(MomlError, match="a > 0"):
        LUM(a, c)


@pytest.mark.parametrize("name", ["l1", "l2", "group"])
def test_a_penalty_is_its_formula_and_shrinks_to_its_proximal_point(name):
    rng = np.random.default_rng(2)
    coef, penalty = rng.normal(size=(5, 2)), penalties.build(name, np.array([0, 1, 1, 2]), 3)
    norm, slopes = np.linalg.norm, coef[1:]
    group = norm(slopes[0]) + 2**0.5 * norm(slopes[1:3]) + norm(slopes[3])
    wanted = {"l1": np.abs(slopes).sum(), "l2": (slopes**2).sum(), "group": group}
    assert penalty.value(coef.ravel()) == pytest.approx(wanted[name])

    def cost(beta):
        return norm(beta - coef.ravel()) ** 2 / 2 + 0.8 * penalty.value(beta)

    best = penalty.shrinker(np.full(len(penalty.sizes), 0.8))(coef.ravel())
    assert all(cost(best) < cost(best + nudge) for nudge in rng.normal(0, 1e-4, (200, 10)))


def test_the_adaptive_penalty_is_heavier_where_the_pilot_is_weaker():
    pilot = np.array([[2.0], [1.0], [0.0]])
    weights = penalties.build("adaptive", np.arange(3), 2, pilot).weights
    assert weights[:3] == pytest.approx([0, 1, 4])
    assert 1e6 < weights[3] < np.inf
