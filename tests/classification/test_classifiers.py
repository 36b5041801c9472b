"""The classifiers, as scikit-learn estimators and through a formula."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris, load_wine, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from moml.classification.estimators import AngleClassifier, FBSVMClassifier
from moml.errors import MomlError
from moml.optimise.losses import LUM, Loss, simplex


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("classifier", [FBSVMClassifier(), AngleClassifier()], ids=repr)
def test_check_estimator(classifier):
    results = check_estimator(classifier)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("classifier", [FBSVMClassifier(), AngleClassifier()], ids=repr)
def test_grid_search_over_a_pipeline(classifier):
    x, y = make_circles(200, noise=0.1, factor=0.4, random_state=0)
    pipeline = make_pipeline(StandardScaler(), classifier)
    name = pipeline.steps[-1][0]
    grid = {f"{name}__kernel": ["linear", "gaussian"], f"{name}__lam": [0.1, 0.0003]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(x, y)
    assert search.best_params_[f"{name}__kernel"] == "gaussian"
    assert search.best_score_ > 0.95
    assert (pickle.loads(pickle.dumps(search)).predict(x) == search.predict(x)).all()


def test_angle_classifier_solves_equation_2_8():
    x, y = load_iris(return_X_y=True)
    slopes, intercept = cp.Variable((4, 2)), cp.Variable((1, 2))
    f = x @ slopes + np.ones((150, 1)) @ intercept
    margins = cp.sum(cp.multiply(f, simplex(3)[y]), axis=1)
    cp.Problem(cp.Minimize(cp.mean(cp.logistic(-margins)) + 0.05 * cp.sum_squares(slopes))).solve()
    fit = AngleClassifier(lam=0.05, standardize=False).fit(x, y)
    np.testing.assert_allclose(fit.decision_function(x), f.value @ simplex(3).T, atol=2e-3)


def test_two_classes_give_logistic_regression():
    x, y = load_wine(return_X_y=True)
    x, y = StandardScaler().fit_transform(x), y == 1
    peer = LogisticRegression(C=1 / (2 * len(y) * 0.01), tol=1e-10).fit(x, y)
    fit = AngleClassifier(lam=0.01).fit(x, y)
    np.testing.assert_allclose(fit.predict_proba(x), peer.predict_proba(x), atol=1e-4)
    np.testing.assert_allclose(fit.decision_function(x), peer.decision_function(x), atol=1e-3)


def test_two_classes_give_the_svms_margin():
    x, y = load_iris(return_X_y=True)
    x, y = x[51:], y[51:]
    peer = SVC(kernel="linear", C=1 / (4 * len(y) * 0.01), tol=1e-6).fit(x, y)  # weights of 1/2
    fit = FBSVMClassifier(kernel="linear", lam=0.01, standardize=False).fit(x, y)
    np.testing.assert_allclose(fit.decision_function(x), peer.decision_function(x), atol=0.01)


class Hyperbolic(Loss):
    decreasing, stiffness = True, 1.0

    def value(self, u):
        return np.hypot(1, u) - u

    def slope(self, u):
        return u / np.hypot(1, u) - 1

    def curvature(self, u):
        return np.hypot(1, u) ** -3


class Bowl(Loss):
    def value(self, u):
        return (2 - u) ** 2

    def slope(self, u):
        return 2 * (u - 2)

    def curvature(self, u):
        return np.full_like(u, 2.0)


@pytest.mark.parametrize("loss", ["logistic", "exponential", LUM(a=2), Hyperbolic()], ids=str)
def test_soft_losses_recover_class_shares(loss):
    counts = np.array([[10, 6, 4], [2, 3, 15], [7, 8, 5]])
    kind, y = np.divmod(np.arange(9).repeat(counts.ravel()), 3)
    fit = AngleClassifier(loss=loss, lam=1e-9).fit(np.eye(3)[kind], y)
    np.testing.assert_allclose(fit.predict_proba(np.eye(3)), counts / 20, atol=1e-3)


def test_tuned_probabilities_are_near_the_truth():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 5))
    truth = softmax(0.7 * x[:, :3], axis=1)
    y = (np.log(truth) + rng.gumbel(size=truth.shape)).argmax(axis=1)
    assert np.abs(AngleClassifier().fit(x, y).predict_proba(x) - truth).mean() < 0.035


@pytest.mark.parametrize(
    "loss", ["hinge", "squared", Bowl(), LUM(c=10), ["logistic", LUM(c=1)]], ids=str
)
def test_hard_losses_give_no_probabilities(loss):
    x, y = load_wine(return_X_y=True)
    fit = AngleClassifier(loss=loss).fit(x, y == 0)
    assert fit.score(x, y == 0) > 0.95
    assert not hasattr(fit, "predict_proba")


@pytest.mark.parametrize("classifier", [FBSVMClassifier(), AngleClassifier()], ids=repr)
def test_row_order_and_units_do_not_matter(classifier):
    x, y = load_wine(return_X_y=True)
    scores = classifier.fit(x, y).decision_function(x)
    other = x * np.geomspace(1e-3, 1e3, 13) + 5
    again = classifier.fit(other[::-1], y[::-1]).decision_function(other)
    np.testing.assert_allclose(again, scores, atol=1e-3)


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (AngleClassifier(loss="hinge"), "LUM"),
        (AngleClassifier(kernel="gaussian", penalty="l1"), "penalty"),
        (FBSVMClassifier(kernel="rbf"), "'linear' or 'gaussian'"),
        (FBSVMClassifier(lam=0), "lam=0"),
    ],
)
def test_bad_settings_are_named(classifier, message):
    with pytest.raises(MomlError, match=message):
        classifier.fit(*load_iris(return_X_y=True))
