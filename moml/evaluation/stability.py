"""Which terms a rule uses when the procedure is rerun on half of the patients."""

import numpy as np

from ..cohort import Cohort
from ..errors import MomlError
from ..folds import deal
from ..nuisance import dropout
from ..parallel import spread
from ..procedure import Procedure
from ..study import Array, Study


def selection_shares(procedure: Procedure, cohort: Cohort, resamples: int, seed: int) -> Array:
    """For each term, the share of half-samples whose rule uses it."""
    masks = halves(cohort.study, resamples, seed)
    calls = [(procedure, cohort, half) for half in masks]
    return np.mean(spread(_selected, calls, "Resampling"), axis=0)


def halves(study: Study, resamples: int, seed: int) -> list[Array]:
    """Masks of half of each arm, with clusters whole. Each second one is the rest of the first."""
    rng, masks = np.random.default_rng(seed), list[Array]()
    while len(masks) < resamples:
        order, half = rng.permutation(study.n), np.empty(study.n, dtype=bool)
        cluster = None if study.cluster is None else study.cluster[order]
        half[order] = deal(study.arm[order], cluster, 2)
        masks += [half, ~half]
    seen = dropout.known(study)
    for half in masks[:resamples]:
        counts = np.bincount(study.arm[half & seen], minlength=study.k)
        if counts.min() < 2:
            raise MomlError(
                f"Half of the study can leave arm {study.labels[counts.argmin()]!r} with "
                f"{counts.min()} outcomes, too few to refit on. stability() needs more patients or "
                "clusters on that arm: leave it out, or merge it with another."
            )
    return masks[:resamples]


def _selected(procedure: Procedure, cohort: Cohort, half: Array) -> Array:
    groups = cohort.study.groups
    rule = procedure.fit(cohort.take(np.flatnonzero(half)))[0].rule
    return np.bincount(groups, rule.uses(len(groups))) > 0
