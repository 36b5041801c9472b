"""A feature map holds all that its features depend on, and no one patient's values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from moml.features import maps
from moml.features.kernels import plain_kernel
from moml.features.search import Dictionary, Term
from moml.learners.explorer import Explorer
from moml.learners.task import Task, recommend

VISITS = np.arange(100).repeat(5)


def visits(jitter):
    """Five simulated rows for each of 100 patients, in random order, and each row's patient."""
    rng = np.random.default_rng(0)
    patient = rng.permutation(VISITS)
    return rng.normal(size=(100, 3))[patient] + jitter * rng.normal(size=(500, 3)), patient


def task(x, gain, cluster):
    n, positive = len(x), np.c_[gain, -gain].clip(0)
    every = np.ones((n, 2), dtype=bool)
    return Task(
        x, np.arange(x.shape[1]), positive, 0 * positive, positive, 1.0 * every, every,
        np.full(n, -1), every[:, 0], cluster=cluster,
    )  # fmt: skip


@pytest.mark.parametrize("anchors", [None, 499])
@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_no_anchor_is_a_patient(jitter, anchors):
    x, patient = visits(jitter)
    cluster = patient if jitter else None
    plain = plain_kernel(x, anchors, True, cluster)
    assert not plain.exact
    assert cdist(plain.anchors / plain.scale, plain.inputs.transform(x)).min() > 0.005
    problem = task(x, x.sum(axis=1), cluster)
    weighted = Explorer(problem).weighted_kernel(problem.final, anchors)
    points = weighted.inputs.transform(x, weighted.columns)
    assert cdist(weighted.anchors / weighted.scale, points).min() > 0.005


def test_an_anchor_is_the_mean_of_the_five_nearest_patients():
    x = visits(0)[0]
    kernel, records = plain_kernel(x, 10, False), np.unique(x, axis=0)
    nearest = records[cdist(x[:1], records)[0].argsort()[:5]]
    np.testing.assert_allclose(
        kernel.anchors[0] / kernel.scale + x.mean(axis=0), nearest.mean(axis=0)
    )


@pytest.mark.parametrize("sites", [None, 3, 6])
def test_anchors_still_tell_yes_no_patterns_apart(sites):
    x = np.random.default_rng(0).integers(0, 2, (600, 3)).astype(float)
    features = plain_kernel(x, None, True, sites and np.arange(600) % sites).transform(x)
    assert np.linalg.matrix_rank(features, 1e-6) == 7


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_knots_keep_away_from_the_extremes_and_from_any_one_value(jitter):
    x, patient = visits(jitter)
    x = np.exp(x)
    warp = maps.Warp.learn(x, patient if jitter else None)
    assert len(warp.curves) == 3
    for j, (knots, scores) in warp.curves.items():
        values = warp.linear.transform(x)[:, j]
        assert len(set(patient[values > knots[-1]])) >= 3 <= len(set(patient[values < knots[0]]))
        assert jitter or np.abs(values - knots[:, None]).min() > 1e-7
        assert np.corrcoef(np.interp(values, knots, scores), np.log(x[:, j]))[0, 1] > 0.95


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_no_box_singles_out_a_patient(jitter):
    x, patient = visits(jitter)
    extreme = patient == patient[x[:, 0].argmax()]
    problem = task(x, np.sign(x[:, 1]) + 20 * extreme, patient if jitter else None)
    inside = Explorer(problem).tree(problem.final).transform(x) > 0
    assert min(len(set(patient[box])) for box in inside.T) >= 5


def test_terms_take_their_constants_from_their_fields():
    x = np.linspace(-1, 1, 50)[:, None]
    terms = Dictionary(x, x).basis([Term("curve", 0, 0)])[0]
    warp = replace(terms.warp, limit=1.0)
    other = replace(terms, warp=warp, centres=np.array([0.2]), height=2.0, offsets=np.array([0, 7]))
    w = (x / x.std()).clip(-1, 1)
    np.testing.assert_allclose(other.transform(x), np.c_[w, 2 * np.exp(-((w - 0.2) ** 2)) - 7])


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("k", [2, 5, 300])
def test_recommend_is_the_first_highest_allowed_score(k, layout):
    rng = np.random.default_rng(0)
    scores = np.array(rng.integers(0, k, (200, k)), dtype=float, order=layout)
    allowed = np.array(rng.random((200, k)) < 0.7, order=layout)
    np.testing.assert_array_equal(recommend(scores), scores.argmax(axis=1))
    expected = np.where(allowed, scores, -1).argmax(axis=1)
    np.testing.assert_array_equal(recommend(scores, allowed), expected)
