"""Making the doubly robust scores less noisy, for learning only. Values never use these."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, softmax
from ..features.search import Dictionary, search_rows
from ..intake.study import Study
from ..nuisance import outcome
from ..nuisance.propensity import shares
from ..nuisance.protocols import Followed
from ..outcomes.continuous import Continuous

TEMPERATURES = np.array([0.1, 0.3, 1.0])  # of the margins' spread: from a step to a gentle slope
# Each step is taken only if it leaves at most this share of the residuals' squares. Smaller gains
# arise by chance, and clipping normal residuals gives about 0.98.
SHARPENED_MISFIT = 0.93
TAMED_SQUARES = 0.85
REACH = 2.5  # standard deviations at which residuals are clipped, in an arm of up to SMALL_ARM
SMALL_ARM = 200


def sharpened(
    study: Study, followed: Followed, mean: Array, margins: Array, sign: float, fold: Array
) -> Array | None:
    """Cross-fitted means that also use a first rule's held-out margins, if those help.

    Where the best arm's advantage sets in abruptly, a softened indicator of being the rule's
    choice explains outcomes that the outcome model's smooth terms cannot.
    """
    from scipy.optimize import nnls

    if not margins.any():
        return None
    rows, share = np.arange(study.n), shares(study)
    gaps = (margins - margins.max(axis=1, keepdims=True)) / margins.std()
    effects = np.concatenate(
        [mean[None], sign * softmax(gaps / TEMPERATURES[:, None, None], axis=2)]
    )
    effects -= (effects @ share)[..., None]
    root = np.sqrt(study.weight * followed.weight)
    design, target = (
        effects[:, rows, study.arm].T * root[:, None],
        (followed.y - mean @ share) * root,
    )
    weights, misfit = nnls(design, target)
    if misfit**2 >= SHARPENED_MISFIT * nnls(design[:, :1], target)[1] ** 2:
        return None
    effect = np.tensordot(weights[1:], effects[1:], axes=1)
    rest = replace(followed, y=followed.y - effect[rows, study.arm])
    return outcome.fit(replace(study, endpoint=Continuous()), rest, fold)[1] + effect


def tamed(study: Study, followed: Followed, mean: Array, inverse: Array) -> Followed | None:
    """Outcomes with their residuals clipped and each arm's mean kept, if the tails are heavy.

    The bound grows with the arm's size, so the rule still aims at the mean in a large study.
    """
    weight = study.weight * followed.weight * inverse
    residual = (followed.y - mean[np.arange(study.n), study.arm]) * (weight > 0)
    cut = np.zeros(study.n)
    for j in np.unique(study.arm[weight > 0]):
        rows = np.flatnonzero((study.arm == j) & (weight > 0))
        r, w = residual[rows], weight[rows]
        reach, clipped = REACH * max(len(rows) / SMALL_ARM, 1) ** 0.25, r
        for _ in range(3):
            bound = reach * np.sqrt(np.mean(clipped**2))
            clipped = r.clip(-bound, bound)
        cut[rows] = r - clipped - w @ (r - clipped) / w.sum()
    if ((residual - cut) ** 2).sum() >= TAMED_SQUARES * (residual**2).sum():
        return None
    # Extreme outcomes that go with the covariates are a real effect, such as a rare large benefit.
    rows = np.flatnonzero(weight)[: search_rows(study.z.shape[1])]
    by_arm = cut[rows, None] * (study.arm[rows, None] == np.arange(study.k))
    dictionary = Dictionary(study.z[rows], by_arm)
    if any(dictionary.scan(column[:, None], 0.05 / study.k) for column in by_arm.T):
        return None
    return replace(followed, y=followed.y - cut)
