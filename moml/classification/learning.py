"""Plain classification, as the treatment problem in which only the true class is rewarded."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arguments import choice
from ..arrays import Array
from ..data.folds import Keys, canonical_order, deal
from ..learners import angle, fbsvm, owl
from ..learners.options import Gaussian, Options, resolve
from ..learners.task import Task, TunedRule
from ..optimise.losses import Hinge


def settings(method: str, kernel: Any, **others: Any) -> Options:
    """A classifier's options. It is tuned by held-out loss, and its kernel is the plain one."""
    if not isinstance(kernel, Gaussian):
        gaussian = choice("kernel", kernel, ("linear", "gaussian")) == "gaussian"
        kernel = Gaussian(weighted=False) if gaussian else kernel
    return replace(resolve(method=method, kernel=kernel, **others), criterion="loss")


def row_order(x: Array, codes: Array, k: int, options: Options) -> Array:
    """The rows in a random order that does not depend on how they arrived."""
    return canonical_order(x, options.random_state, lambda: Keys(np.eye(k)[codes]))


def learn(x: Array, codes: Array, k: int, options: Options) -> TunedRule:
    """Fit FB-SVM or the angle-based classifier to classes numbered from 0 to k - 1."""
    if options.method == "fbsvm":
        fbsvm.check_classes(k)
    order = row_order(x, codes, k, options)
    x, codes = x[order], codes[order]
    truth = (codes[:, None] == np.arange(k)).astype(float)
    task = Task(
        x=x,
        groups=np.arange(x.shape[1]),
        positive=truth,
        negative=np.zeros_like(truth),
        reward=truth,
        mass=np.ones_like(truth),
        allowed=np.ones(truth.shape, dtype=bool),
        fold=deal(codes, None, options.cv) if options.tuned else np.full(len(x), -1),
        final=np.ones(len(x), dtype=bool),
    )
    if options.method == "fbsvm":
        return fbsvm.learn(task, options)
    return (owl if Hinge() in options.losses else angle).learn(task, options)
