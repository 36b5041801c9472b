"""How the arms were given out: propensities, overlap and balance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, spread_of
from ..fitting.policy import Policy
from ..nuisance.propensity import as_statsmodels
from .refits import Refits


@dataclass(frozen=True, repr=False)
class Propensity:
    """The propensities of a fit, with their diagnostics."""

    _policy: Policy
    _training: Refits

    @property
    def probabilities(self) -> pd.DataFrame:
        """Patients by arms, before weights are bounded. NaN where a known one was not given."""
        training = self._training
        values = training.prepared.restore(training.assignment.probabilities)
        return pd.DataFrame(values, training.frame.index, self._policy.arms)

    @cached_property
    def model(self) -> Any:
        """The statsmodels result, or None for known propensities and arm shares."""
        prepared, assignment = self._training.prepared, self._training.assignment
        if assignment.logit is None:
            return None
        reader, back = self._policy.reader, np.argsort(prepared.position)
        names = [reader.z_names[j] for j in prepared.study.assignment]
        study, available = prepared.study.take(back), assignment.available[back]
        return as_statsmodels(study, available, assignment.logit, names, reader.treatment)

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
        prepared, assignment = self._training.prepared, self._training.assignment
        study, names = prepared.study, np.array(self._policy.reader.z_names or [""], dtype=object)
        chance = assignment.probabilities[np.arange(study.n), study.arm]
        weight, by_arm = study.weight * prepared.inverse, pd.Series(chance).groupby(study.arm)
        before, after = (np.abs(a) if a.size else np.zeros((study.k, 1)) for a in self._differences)
        table = {
            "n": np.bincount(study.arm),
            "effective_n": np.bincount(study.arm, weight) ** 2 / np.bincount(study.arm, weight**2),
            "min_propensity": by_arm.min().to_numpy(),
            "max_propensity": by_arm.max().to_numpy(),
            "max_weight": np.minimum(1 / by_arm.min().to_numpy(), assignment.bounds),
            "bounded": np.bincount(study.arm, 1 / chance > assignment.bounds[study.arm]).astype(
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
        prepared = self._training.prepared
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


def overlap_problems(policy: Policy, training: Refits, least: float = 0.0) -> list[str]:
    """A sentence for each arm that more than the `least` share of patients almost never had."""
    prepared, reader = training.prepared, policy.reader
    study, sentences = prepared.study, []
    barred = study.eligible & ~prepared.allowed
    affected = barred | (study.eligible & prepared.untried)
    for j in np.flatnonzero(affected.mean(axis=0) > least):
        gaps = [gap for gap in training.assignment.gaps if gap.arm == j]
        gaps.sort(key=lambda gap: -(gap.covers(study.z) & affected[:, j]).sum())
        if gaps and gaps[0].covers(study.z)[affected[:, j]].mean() > 0.5:
            gap = gaps[0]
            cause = f"{reader.z_names[gap.column]} {'>' if gap.above else '<'} {gap.cut:.4g}"
        elif study.z.shape[1] and not affected[:, j].all():
            shift = study.z[affected[:, j]].mean(axis=0) - study.z.mean(axis=0)
            cause = (
                f"who differ most in {reader.z_names[np.abs(shift / spread_of(study.z)).argmax()]}"
            )
        else:
            cause = "by their propensities"
        unknown = (affected & ~barred)[:, j].sum()
        effects = [f"{barred[:, j].sum()} are not offered it"] * bool(barred[:, j].any())
        effects += [f"for {unknown} its value rests on the outcome model alone"] * bool(unknown)
        sentences.append(
            f"{affected[:, j].sum()} patients ({cause}) practically never receive "
            f"{reader.labels[j]}: {' and '.join(effects)}."
        )
    return sentences
