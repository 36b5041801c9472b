"""The FB-SVM chains: against all orderings written out, and against scikit-learn's SVC."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from moml import FBSVMClassifier, MomlError, fbsvm


def all_orderings(gram, y, lam):
    """The algorithm as the proof has it, by libsvm. The Gram matrix ends with the new points."""
    n = len(y)
    given, playing = np.zeros(len(gram), dtype=int), np.ones(len(gram), dtype=bool)
    for target in range(y.max(), 0, -1):
        claimed = np.zeros(len(gram), dtype=bool)
        for ordering in permutations(range(target)):
            alive, left = playing.copy(), list(range(target + 1))
            for j in ordering:
                rows = np.flatnonzero(alive[:n] & np.isin(y, left))
                above, s = y[rows] == j, len(left)
                if above.all():
                    alive[:] = False
                elif above.any():
                    machine = SVC(kernel="precomputed", C=1 / (2 * n * lam))
                    weights = np.where(above, s - 1, 1) / s
                    machine.fit(gram[np.ix_(rows, rows)], above, sample_weight=weights)
                    alive &= machine.decision_function(gram[:, rows]) < 0
                left.remove(j)
            claimed |= alive
        given[claimed] = target
        playing &= ~claimed
    return given[n:]


@pytest.mark.parametrize("k", [3, 4, 5])
def test_agrees_exactly_with_all_orderings_on_a_population(k):
    counts = np.random.default_rng(k).permuted(np.tile(np.arange(3, 3 + k), (12, 1)), axis=1)
    kind, y = np.divmod(np.arange(counts.size).repeat(counts.ravel()), k)
    x, new = np.eye(12)[kind], np.eye(12)
    ours = FBSVMClassifier(kernel="linear", lam=1e-5, standardize=False).fit(x, y).predict(new)
    both = np.vstack([x, new])
    assert (ours == all_orderings(both @ both.T, y, 1e-5)).all()
    assert (ours == counts.argmax(axis=1)).all()


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("k", [3, 4, 5])
def test_agrees_with_all_orderings_in_small_samples(kernel, k):
    x, y = make_blobs(200 + 1000, centers=3 * np.eye(k), random_state=k)
    gram = x @ x.T
    if kernel == "gaussian":
        gram = np.exp(-cdist(x, x, "sqeuclidean") / (2 * np.median(pdist(x[:200])) ** 2))
    lam = 0.01 if kernel == "linear" else 0.001
    ours = FBSVMClassifier(kernel=kernel, lam=lam, standardize=False).fit(x[:200], y[:200])
    plain = all_orderings(gram, y[:200], lam)
    assert 0.8 < (plain == y[200:]).mean() < 0.99  # the classes overlap
    assert (ours.predict(x[200:]) == plain).mean() >= 0.95


def blobs(return_X_y):
    return make_blobs(600, centers=5, cluster_std=2.5, random_state=11)


@pytest.mark.parametrize(("ours", "theirs"), [("gaussian", "rbf"), ("linear", "linear")])
@pytest.mark.parametrize("load", [load_iris, load_wine, blobs])
def test_within_two_points_of_svc(load, ours, theirs):
    x, y = load(return_X_y=True)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    peer = cross_val_score(make_pipeline(StandardScaler(), SVC(kernel=theirs)), x, y, cv=folds)
    assert cross_val_score(FBSVMClassifier(kernel=ours), x, y, cv=folds).mean() > peer.mean() - 0.02


def test_ten_digits_are_within_two_points_of_svc_with_few_machines():
    x, new, y, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    ours = FBSVMClassifier().fit(x, y)
    assert ours.score(new, truth) > SVC().fit(x, y).score(new, truth) - 0.02
    assert len(ours._rule.steps) < 4097 / 4


def test_too_many_classes_are_refused():
    with pytest.raises(MomlError, match="at most 12 classes.*there are 13"):
        FBSVMClassifier().fit(np.arange(26.0)[:, None], np.arange(26) % 13)


@pytest.mark.parametrize("rare", [0, 1, 3])
def test_a_class_with_one_row_leaves_the_others_alone(rare):
    x, y = make_blobs(90, centers=8 * np.eye(3), random_state=0)
    y = y + (y >= rare)
    fit = FBSVMClassifier().fit(np.vstack([x, [0, 0, 0]]), np.r_[y, rare])
    assert (fit.predict(x) == y).all()


def test_covariates_that_never_vary_give_the_commonest_class():
    y = np.repeat([0, 1, 2], [10, 14, 11])
    assert FBSVMClassifier().fit(np.ones((35, 2)), y).predict([[1, 1], [0, 5]]).tolist() == [1, 1]


def test_progress_is_shown(capsys):
    FBSVMClassifier(progress=True).fit(*load_iris(return_X_y=True))
    shown = capsys.readouterr().err
    assert "Tuning" in shown and "Chains" in shown


@pytest.fixture
def flowers():
    iris = load_iris(as_frame=True)
    frame = iris.data.set_axis(["sl", "sw", "pl", "pw"], axis=1)
    return frame.assign(kind=iris.target_names[iris.target]).set_axis(range(300, 0, -2))


def test_a_formula_gives_the_estimators_predictions(flowers):
    fit = fbsvm("kind ~ .", flowers)
    x = flowers.drop(columns="kind")
    assert fit.predict().tolist() == FBSVMClassifier().fit(x, flowers.kind).predict(x).tolist()
    assert fit.predict(x).equals(fit.predict()) and fit.predict().index.equals(flowers.index)
    assert fit.predict(x[:0]).empty


def test_the_summary_counts_held_out_predictions(flowers):
    flowers = flowers.assign(kind=flowers.kind.replace("setosa", "<s&t>"))
    flowers.iloc[:4, 0] = np.nan
    fit = fbsvm("kind ~ log(sl) + pl + pw", flowers, kernel="linear")
    truth = flowers.kind[4:]
    assert fit.accuracy == (fit.held_out == truth).mean() > 0.92
    assert (fit.confusion.to_numpy() == pd.crosstab(truth, fit.held_out).to_numpy()).all()
    text = str(fit.summary())
    assert f"{fit.accuracy:.1%}" in text and "146 used of 150" in text and "sl 4" in text
    assert max(map(len, text.splitlines())) <= 80
    assert "&lt;s&amp;t&gt;" in fit.summary()._repr_html_()
    assert fit.predict(flowers).isna().tolist() == [True] * 4 + [False] * 146


def test_held_out_accuracy_is_chance_when_labels_are_noise():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 20))).add_prefix("x").assign(y=np.arange(150) % 3)
    fit = fbsvm("y ~ .", frame, lam=1e-6)
    assert (fit.predict() == frame.y).mean() > 0.95
    assert fit.accuracy < 0.45
