"""FB-SVM and the angle-based classifier, as scikit-learn estimators."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array
from ..errors import MomlError, warn
from ..learners.fbsvm import Chains
from ..learners.options import Gaussian
from ..learners.task import recommend
from ..optimise.losses import NAMED, Loss
from ..parallel import working
from . import learning


class _Classifier(ClassifierMixin, BaseEstimator):
    """What the two share. Their parameters are named as those of `options.resolve`."""

    _method: str

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from an (n, p) numeric array and n labels."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        labels, codes = np.unique(y, return_inverse=True)
        if len(labels) < 2:
            raise MomlError(f"y has only one class, {labels[0]}. A classifier needs two or more.")
        parameters = self.get_params(deep=False)
        progress, seed = parameters.pop("progress"), parameters.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        options = learning.settings(self._method, random_state=seed, **parameters)
        with working(None, progress):
            learned = learning.learn(X, codes, len(labels), options)
        if not learned.converged:
            warn("The fit did not converge. Try a larger lam, or standardize=True.")
        self.classes_, self._rule, self.tuning_ = labels, learned.rule, pd.DataFrame(learned.tuning)
        chosen = learned.chosen[0]
        self.lam_ = chosen["lam"]
        self.loss_ = next(loss for loss in options.losses if str(loss) == chosen["loss"])
        return self

    def _read(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _scores(self, X: Any) -> Array:
        x = self._read(X)
        return self._rule.scores(x)

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        best = recommend(self._scores(X))
        return self.classes_[best]


class FBSVMClassifier(_Classifier):
    """The forward-backward support vector machine, for 2 to 12 classes.

    Chains of weighted binary SVMs rule out one class at a time. Unlike one-versus-rest, this
    tends to the most probable class even where no class has a probability above one half.

    Parameters
    ----------
    kernel : {"gaussian", "linear"} or Gaussian
        "gaussian" has the median distance between rows as its bandwidth. `Gaussian` sets the
        number of anchors, or learns a weight per covariate.
    lam : float or list, optional
        Each SVM minimises its weighted hinge loss, averaged over all n rows, plus ``lam`` times
        its squared norm. A list is tuned over; by default, a path made for the data.
    cv : int
        The number of folds for tuning.
    standardize : bool
        Put the covariates on a common scale.
    random_state : int, RandomState or None
        Decides the folds and the kernel's anchors.
    progress : bool or "auto"
        "auto" shows a bar once work has taken two seconds.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels. The last is the first target.
    lam_ : float
        The penalty used.
    tuning_ : DataFrame
        Each penalty tried, with the held-out hinge loss of the SVMs between pairs of classes.

    References
    ----------
    Zhou, Wang and Zeng (2020). Multicategory classification via forward-backward support vector
    machine. Communications in Mathematics and Statistics 8, 319-339.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> FBSVMClassifier().fit(X, y).predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    _method = "fbsvm"

    def __init__(
        self,
        *,
        kernel: str | Gaussian = "gaussian",
        lam: float | Sequence[float] | None = None,
        cv: int = 5,
        standardize: bool = True,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self.kernel, self.lam, self.cv, self.standardize = kernel, lam, cv, standardize
        self.random_state, self.progress = random_state, progress

    def decision_function(self, X: Any) -> Array:
        """With two classes, the SVM's margin for the second. With more, a rank for each class.

        A rank is above 1 for the predicted class, and between 0 and 1 for the others.
        """
        x, chains = self._read(X), cast(Chains, self._rule)
        return chains.scores(x) if chains.k > 2 else -chains.machines.scores(x)[:, -1]


def _is_soft(classifier: "AngleClassifier") -> bool:
    """Whether the loss, or each of a list, has a slope that tells probabilities apart."""
    given = classifier.loss if isinstance(classifier.loss, list | tuple) else [classifier.loss]
    losses = (NAMED.get(one) if isinstance(one, str) else one for one in given)
    return all(isinstance(loss, Loss) and loss.soft for loss in losses)


class AngleClassifier(_Classifier):
    """The angle-based classifier of Zhang and Liu (2014).

    Each class is a vertex W of a simplex. The fit minimises the mean of ``loss(<W_y, f(x)>)``
    plus a penalty, and predicts the class whose vertex is at the smallest angle to ``f(x)``.

    Parameters
    ----------
    loss : str, Loss or list
        "logistic", "exponential", "squared", a `LUM`, or for two classes "hinge". A list is tuned
        over. The soft losses give `predict_proba`: the first two, `LUM` with c = 0, and a `Loss`
        of your own that declares itself decreasing.
    penalty : {"l2", "l1", "group", "adaptive"}
        A kernel takes only "l2".
    kernel : {"linear", "gaussian"} or Gaussian
        As in `FBSVMClassifier`.
    lam : float or list, optional
        The penalty's size. A list is tuned over; by default, a path made for the data.
    cv, standardize, random_state, progress
        As in `FBSVMClassifier`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    lam_, loss_
        The penalty and the loss used.
    tuning_ : DataFrame
        Each candidate tried, with its held-out loss.

    References
    ----------
    Zhang and Liu (2014). Multicategory angle-based large-margin classification. Biometrika 101,
    625-640.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> AngleClassifier().fit(X, y).predict_proba(X[:1]).round(1).tolist()
    [[1.0, 0.0, 0.0]]
    """

    _method = "moml"

    def __init__(
        self,
        *,
        loss: Loss | str | Sequence[Loss | str] = "logistic",
        penalty: str = "l2",
        kernel: str | Gaussian = "linear",
        lam: float | Sequence[float] | None = None,
        cv: int = 5,
        standardize: bool = True,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self.loss, self.penalty = loss, penalty
        self.kernel, self.lam, self.cv, self.standardize = kernel, lam, cv, standardize
        self.random_state, self.progress = random_state, progress

    def decision_function(self, X: Any) -> Array:
        """A score for each class, or with two classes one that is positive for the second."""
        scores = self._scores(X)
        return scores if scores.shape[1] > 2 else (scores[:, 1] - scores[:, 0]) / 2

    @available_if(_is_soft)
    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, inversely proportional to the loss's slope at each score."""
        scores = self._scores(X)
        steepness = np.maximum(-self.loss_.slope(scores), 1e-300)
        odds = steepness.min(axis=1, keepdims=True) / steepness
        return odds / odds.sum(axis=1, keepdims=True)
