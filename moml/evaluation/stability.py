"""Which terms a rule uses when the procedure is rerun on half of the patients."""

import numpy as np

from ..arrays import Array
from ..data.folds import deal
from ..errors import MomlError
from ..fitting.prepared import Prepared
from ..fitting.procedure import Procedure
from ..intake.study import Study
from ..parallel import spread


def selection_shares(procedure: Procedure, prepared: Prepared, resamples: int, seed: int) -> Array:
    """For each term, the share of half-samples whose rule uses it."""
    masks = halves(prepared.study, resamples, seed)
    calls = [(procedure, prepared, half) for half in masks]
    return np.mean(spread(_selected, calls, "Resampling"), axis=0)


def halves(study: Study, resamples: int, seed: int) -> list[Array]:
    """Masks of half of each arm, with clusters whole. Each second one is the rest of the first."""
    rng, masks = np.random.default_rng(seed), list[Array]()
    while len(masks) < resamples:
        order, half = rng.permutation(study.n), np.empty(study.n, dtype=bool)
        cluster = None if study.cluster is None else study.cluster[order]
        half[order] = deal(study.arm[order], cluster, 2)
        masks += [half, ~half]
    seen = study.seen
    for half in masks[:resamples]:
        counts = np.bincount(study.arm[half & seen], minlength=study.k)
        if counts.min() < 2:
            raise MomlError(
                f"Half of the study can leave arm {study.labels[counts.argmin()]!r} with "
                f"{counts.min()} outcomes, too few to refit on. stability() needs more patients or "
                "clusters on that arm: leave it out, or merge it with another."
            )
    return masks[:resamples]


def _selected(procedure: Procedure, prepared: Prepared, half: Array) -> Array:
    groups = prepared.study.groups
    rule = procedure.fit(prepared.take(np.flatnonzero(half))).tuned.rule
    return np.bincount(groups, rule.uses(len(groups))) > 0
