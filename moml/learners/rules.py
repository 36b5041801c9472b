"""Rules whose scores are linear in some features."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, blocks
from ..features.maps import FeatureMap, Standardised
from .task import Rule


@dataclass(frozen=True)
class LinearRule:
    coef: Array  # (p + 1, k) in the covariates' own units, the intercept first

    def scores(self, x: Array) -> Array:
        used = self.uses(x.shape[1])
        columns = used if 2 * used.sum() < len(used) else slice(None)
        scores = self.coef[1:][columns].T @ x.T[columns]  # faster this way round, with so few arms
        scores += self.coef[0, :, None]
        return scores.T

    def uses(self, p: int) -> Array:
        return np.count_nonzero(self.coef[1:], axis=1) > 0


@dataclass(frozen=True)
class BasisRule:
    features: FeatureMap
    coef: Array  # (d + 1, k), the intercept first

    def scores(self, x: Array) -> Array:
        parts = [self.features.transform(x[b]) @ self.coef[1:] for b in blocks(len(x), 2048)]
        return np.concatenate(parts) + self.coef[0]

    def uses(self, p: int) -> Array:
        return self.features.uses(p)


@dataclass(frozen=True)
class Blend:
    """A weighted sum of rules' scores."""

    weights: Array
    rules: tuple[Rule, ...]

    def scores(self, x: Array) -> Array:
        return np.tensordot(self.weights, [rule.scores(x) for rule in self.rules], axes=1)

    def uses(self, p: int) -> Array:
        return np.logical_or.reduce([rule.uses(p) for rule in self.rules])


def rule_on(features: FeatureMap, coef: Array) -> Rule:
    """The rule with these coefficients on the features, in the covariates' units if linear."""
    if isinstance(features, Standardised):
        return LinearRule(features.original(coef))
    return BasisRule(features, coef)


@dataclass(frozen=True)
class Reordered:
    rule: Rule
    order: Array

    def scores(self, x: Array) -> Array:
        return self.rule.scores(x)[:, self.order]

    def uses(self, p: int) -> Array:
        return self.rule.uses(p)


def reordered(rule: Rule, order: Array) -> Rule:
    """The rule with its arms in the given order."""
    if isinstance(rule, LinearRule | BasisRule):
        return replace(rule, coef=rule.coef[:, order])
    if isinstance(rule, Blend):
        return replace(rule, rules=tuple(reordered(part, order) for part in rule.rules))
    return Reordered(rule, order)
