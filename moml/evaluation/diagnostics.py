"""How the arms were given out: propensities, overlap and balance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, spread_of
from ..fitting.policy import Policy
from ..nuisance.propensity import Logit, as_statsmodels
from .refits import Refits


@dataclass(frozen=True, repr=False)
class Propensity:
    """The propensities of a fit, with their diagnostics."""

    _policy: Policy
    _refits: Refits

    @property
    def probabilities(self) -> pd.DataFrame:
        """Patients by arms, before weights are bounded. NaN where a known one was not given."""
        refits = self._refits
        values = refits.prepared.restore(refits.allocation.probabilities)
        return pd.DataFrame(values, refits.frame.index, self._policy.arms)

    @cached_property
    def model(self) -> Any:
        """The statsmodels result, or None for known propensities and arm shares."""
        prepared, allocation = self._refits.prepared, self._refits.allocation
        if not isinstance(allocation.model, Logit):
            return None
        reader, back = self._policy.reader, np.argsort(prepared.position)
        names = [reader.z_names[j] for j in prepared.study.assignment]
        study, available = prepared.study.take(back), allocation.available[back]
        return as_statsmodels(
            study, available, allocation.model, names, reader.treatment, self._refits.frame.index
        )

    def balance(self) -> pd.DataFrame:
        """Each arm's standardised difference from all patients, `before` and `after` weighting."""
        before, after = self._differences
        index = pd.MultiIndex.from_product(
            [self._policy.arms, self._policy.reader.z_names], names=["arm", "covariate"]
        )
        return pd.DataFrame({"before": before.ravel(), "after": after.ravel()}, index)

    def diagnostics(self) -> pd.DataFrame:
        """A row per arm: its size, propensities, weights, balance and overlap.

        `effective_n` is Kish's size of the weighted arm, `bounded` counts weights cut by
        `max_weight`, `smd_before` and `smd_after` are the largest absolute standardised
        differences, and `no_overlap` counts eligible patients who are not offered the arm
        because patients like them practically never had it.
        """
        prepared, allocation = self._refits.prepared, self._refits.allocation
        study, names = prepared.study, np.array(self._policy.reader.z_names or [""], dtype=object)
        chance = allocation.probabilities[np.arange(study.n), study.arm]
        weight, by_arm = study.weight * prepared.inverse, pd.Series(chance).groupby(study.arm)
        before, after = (np.abs(a) if a.size else np.zeros((study.k, 1)) for a in self._differences)
        table = {
            "n": np.bincount(study.arm),
            "effective_n": np.bincount(study.arm, weight) ** 2 / np.bincount(study.arm, weight**2),
            "min_propensity": by_arm.min().to_numpy(),
            "max_propensity": by_arm.max().to_numpy(),
            "max_weight": np.minimum(1 / by_arm.min().to_numpy(), allocation.bounds),
            "bounded": np.bincount(study.arm, 1 / chance > allocation.bounds[study.arm]).astype(
                int
            ),
            "smd_before": before.max(axis=1),
            "smd_after": after.max(axis=1),
            "least_balanced": names[after.argmax(axis=1)],
            "no_overlap": (study.eligible & ~prepared.allowed).sum(axis=0),
        }
        return pd.DataFrame(table, self._policy.arms)

    @cached_property
    def _differences(self) -> tuple[Array, Array]:
        prepared = self._refits.prepared
        study = prepared.study
        centre, sd = study.weight @ study.z / study.weight.sum(), spread_of(study.z)
        received = (study.arm == np.arange(study.k)[:, None]) * study.weight
        before, after = (
            (w @ study.z / w.sum(axis=1, keepdims=True) - centre) / sd
            for w in (received, received * prepared.inverse)
        )
        return before, after

    def __repr__(self) -> str:
        return self._shown().to_string(line_width=80)

    def _repr_html_(self) -> str:
        return self._shown().to_html()

    def _shown(self) -> pd.DataFrame:
        return self.diagnostics().round({"effective_n": 0}).round(3).T
