"""The theorems of Zhang et al. (2020) and Zhou et al. (2020), on known populations.

A population is written out with a row for each kind of patient and arm, weighted by its
probability. The package's own solvers then give the population minimiser.
"""

import cvxpy as cp
import numpy as np
import pytest

from moml.errors import MomlError
from moml.learners import angle, fbsvm, owl
from moml.learners.options import resolve
from moml.learners.task import Task
from moml.optimise.losses import LUM, NAMED, Hinge, simplex

STRICTLY_DECREASING = [NAMED["logistic"], NAMED["exponential"], LUM(1, 0), LUM(10, 1), LUM(1, 1000)]
SMOOTH = [*STRICTLY_DECREASING, NAMED["squared"]]


def population(gains, harms=None, propensity=None):
    """Kinds of patient by arms: the means of the reward's positive and negative parts."""
    gains = np.atleast_2d(gains).astype(float)
    harms = np.zeros_like(gains) if harms is None else np.atleast_2d(harms)
    kinds, k = gains.shape
    # The chance of an arm cancels against the inverse propensity, which leaves the mean reward.
    received = np.tile(np.eye(k), (kinds, 1))
    positive, negative = received * gains.reshape(-1, 1), received * harms.reshape(-1, 1)
    n = len(received)
    return Task(
        x=np.eye(kinds).repeat(k, axis=0),
        groups=np.arange(kinds),
        positive=positive,
        negative=negative,
        reward=positive - negative,
        mass=received,
        allowed=np.ones((n, k), dtype=bool),
        fold=np.full(n, -1),
        final=np.ones(n, dtype=bool),
        propensity=None if propensity is None else np.tile(propensity, (n, 1)),
    )


def minimiser(task, loss, method="moml"):
    """Kinds of patient by arms: the scores with next to no penalty."""
    options = resolve(method=method, reward="raw", loss=loss, penalty="l2", lam=1e-10)
    learner = angle if method == "moml" and loss != Hinge() else owl
    learned = (fbsvm if method == "fbsvm" else learner).learn(task, options)
    return learned.rule.scores(np.eye(task.x.shape[1]))


def distinct_means(rng, kinds, k):
    """Positive means that differ by at least 0.2 between the arms."""
    return rng.permuted(0.5 + rng.uniform(0.2, 1, (kinds, k)).cumsum(axis=1), axis=1)


@pytest.mark.parametrize("loss", [*SMOOTH, Hinge()], ids=str)
def test_proposition_1_two_arms_with_non_negative_rewards(loss):
    means = distinct_means(np.random.default_rng(1), 12, 2)
    assert (minimiser(population(means), loss).argmax(axis=1) == means.argmax(axis=1)).all()


@pytest.mark.parametrize("loss", [*SMOOTH, Hinge()], ids=str)
def test_theorem_2_two_arms_with_any_rewards(loss):
    rng = np.random.default_rng(2)
    means, harms = distinct_means(rng, 12, 2) - 1.5, rng.uniform(1, 4, (12, 2))
    scores = minimiser(population(means + harms, harms), loss)
    assert (scores.argmax(axis=1) == means.argmax(axis=1)).all()


@pytest.mark.parametrize("loss", STRICTLY_DECREASING, ids=str)
@pytest.mark.parametrize("k", [2, 3, 6], ids=["theorem_1", "theorem_5_k3", "theorem_5_k6"])
def test_theorems_1_and_5_slopes_give_reward_ratios(loss, k):
    means = distinct_means(np.random.default_rng(k), 6, k)
    slopes = loss.slope(minimiser(population(means), loss))
    np.testing.assert_allclose(slopes[:, :1] / slopes, means / means[:, :1], rtol=2e-3)


@pytest.mark.parametrize("loss", STRICTLY_DECREASING, ids=str)
def test_theorem_3_negative_rewards_pull_the_ratio_towards_1(loss):
    rng = np.random.default_rng(3)
    means, harms = distinct_means(rng, 12, 2), rng.uniform(0.2, 2, (12, 2))
    slopes = loss.slope(minimiser(population(means + harms, harms), loss))
    implied, true = slopes[:, 1] / slopes[:, 0], means[:, 0] / means[:, 1]
    assert (true > 1).any() and (true < 1).any()
    assert np.where(
        true > 1, (true > implied) & (implied > 1), (true < implied) & (implied < 1)
    ).all()
    # The bound is the ratio with both arms' negative parts added above and below.
    both = harms.sum(axis=1)
    np.testing.assert_allclose(implied, (means[:, 0] + both) / (means[:, 1] + both), rtol=2e-3)


@pytest.mark.parametrize("loss", SMOOTH, ids=str)
@pytest.mark.parametrize("k", [3, 5])
def test_theorem_4_many_arms_under_assumption_1(loss, k):
    rng = np.random.default_rng(k)
    means, harms = distinct_means(rng, 10, k), rng.uniform(0.5, 2, (10, k))
    best = means.argmax(axis=1)
    harms[np.arange(10), best] = harms.min(axis=1)
    assert (minimiser(population(means + harms, harms), loss).argmax(axis=1) == best).all()


def test_theorem_4_needs_assumption_1():
    means, harms = np.array([1.0, 0.8, -2.0]), np.array([5.0, 0.0, 2.0])
    assert minimiser(population(means + harms, harms), NAMED["logistic"]).argmax() == 1


def test_theorem_4_the_hinge_picks_the_wrong_one_of_three_arms():
    means = np.array([[5.0, 3.0, 1.0], [3.0, 5.0, 1.0]])
    for row in means:  # the package refuses this fit, so a linear programme makes it
        f = cp.Variable(2)
        cp.Problem(cp.Minimize(row @ cp.pos(1 - simplex(3) @ f))).solve()
        # Both kinds of patient get the same scores, so one of them gets the wrong arm.
        np.testing.assert_allclose(simplex(3) @ f.value, [1, 1, -2], atol=1e-6)
    with pytest.raises(MomlError, match="LUM"):
        minimiser(population(means), Hinge())
    assert minimiser(population(means), LUM(1, 1000)).argmax(axis=1).tolist() == [0, 1]


def test_one_versus_rest_with_the_hinge_cannot_tell_two_good_arms_apart():
    means = np.array([[5.0, 4.0, 1.0], [4.0, 5.0, 1.0]])
    scores = minimiser(population(means), Hinge(), "owl_ovr")
    np.testing.assert_allclose(scores, [[1, 1, -1], [1, 1, -1]], atol=1e-4)
    assert minimiser(population(means), Hinge(), "fbsvm").argmax(axis=1).tolist() == [0, 1]


def test_one_versus_rest_prefers_the_wrong_arm_under_unequal_allocation():
    means, shares = np.array([5.0, 4.5, 1.0]), np.array([0.05, 0.45, 0.5])
    task = population(means, propensity=shares)
    scores = minimiser(task, NAMED["logistic"], "owl_ovr")[0]
    rest = (shares @ means - shares * means) / (1 - shares)
    np.testing.assert_allclose(scores, np.log(means / rest), atol=1e-4)
    assert scores.argmax() == 1
    assert minimiser(task, NAMED["logistic"]).argmax() == 0


@pytest.mark.parametrize("k", [2, 3, 4, 5, 7, 10])
@pytest.mark.parametrize("concentration", [0.5, 20])
def test_fbsvm_gives_the_most_probable_class(k, concentration):
    chances = np.random.default_rng(k).dirichlet(np.full(k, concentration), 30 if k < 10 else 8)
    if concentration > 1 and k > 2:
        assert (chances.max(axis=1) < 0.5).mean() > 0.9
    scores = minimiser(population(chances), Hinge(), "fbsvm")
    assert (scores.argmax(axis=1) == chances.argmax(axis=1)).all()
    # The other classes follow in order, for patients who may not have the best arm.
    assert (scores.argsort(axis=1) == chances.argsort(axis=1)).all()
