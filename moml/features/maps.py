"""Feature maps: frozen, row-by-row functions of the design."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from ..arrays import Array, softmax, spread_of
from . import privacy

# New maps are made with these, and keep their own copies: a change here alters no fitted rule.
LIMIT = 4.0  # standard deviations, beyond which a value would dominate any product that it is in
BUMPS = np.array([-1.5, -0.5, 0.5, 1.5])  # centres that cover a standard normal column
HEIGHT = 3.0  # gives a bump about the spread of a standardised column
OFFSETS = np.array([0, 0.5, 1.6, 1.6, 0.5])  # about the means of the line and of the bumps
LEAST_KNOTS = 5  # a column with fewer distinct quantiles is a few levels, and needs no curve


class FeatureMap(Protocol):
    def transform(self, x: Array) -> Array:
        """(n, d) features."""
        ...

    def uses(self, p: int) -> Array:
        """Which of the p columns the features depend on."""
        ...


@dataclass(frozen=True)
class Standardised:
    """The columns themselves, centred and scaled."""

    centre: Array
    scale: Array

    @classmethod
    def learn(cls, x: Array, scaled: bool = True) -> Self:
        return cls(x.mean(axis=0), spread_of(x) if scaled else np.ones(x.shape[1]))

    def transform(self, x: Array) -> Array:
        return (x - self.centre) / self.scale

    def uses(self, p: int) -> Array:
        return np.ones(p, dtype=bool)

    def original(self, coef: Array) -> Array:
        """Coefficients on the columns' own units, from those on ours. Intercepts come first."""
        slopes = coef[1:] / self.scale[:, None]
        return np.vstack([coef[0] - self.centre @ slopes, slopes])


@dataclass(frozen=True)
class Warp:
    """Columns on a common, light-tailed scale, for nonlinear features to be built on.

    A skewed or heavy-tailed column becomes its normal score, by interpolation between
    knots near its quantiles. A knot is the mean of several patients, and never of the most
    extreme. Any other column is standardised and held within `limit` standard deviations.
    """

    linear: Standardised
    curves: dict[int, Array]  # column -> (2, knots): standardised values and their scores
    limit: float

    @classmethod
    def learn(cls, x: Array, cluster: Array | None = None) -> Self:
        from scipy.special import ndtr

        linear = Standardised.learn(x)
        z = linear.transform(x)
        square = z * z
        uneven = (np.abs((square * z).mean(axis=0)) > 1) | ((square**2).mean(axis=0) > 6)
        scores, curves = np.linspace(-2.5, 2.5, 11), {}
        quantiles = {j: np.quantile(z[:, j], ndtr(scores)) for j in np.flatnonzero(uneven)}
        quantiles = {j: q for j, q in quantiles.items() if len(np.unique(q)) >= LEAST_KNOTS}
        patient = privacy.patients(x, cluster) if quantiles else np.empty(0)
        for j, wanted in quantiles.items():
            column = z[:, j].copy()
            wanted = wanted.clip(*privacy.inner_range(column, patient))
            near = privacy.centres(np.abs(wanted[:, None] - column), column, patient)
            knots, which = np.unique(np.sort(near).round(9), return_inverse=True)
            if len(knots) >= LEAST_KNOTS:
                values = np.bincount(which, scores) / np.bincount(which)
                warped = np.interp(column, knots, values)
                curves[int(j)] = np.array([knots, (values - warped.mean()) / warped.std()])
        return cls(linear, curves, LIMIT)

    def transform(self, x: Array, columns: Array) -> Array:
        """The given columns, warped."""
        z = (x[:, columns] - self.linear.centre[columns]) / self.linear.scale[columns]
        if self.curves:
            for place, j in enumerate(columns):
                if j in self.curves:
                    z[:, place] = np.interp(z[:, place], *self.curves[j])
        return z.clip(-self.limit, self.limit, out=z)


def bumps(w: Array, centres: Array, height: float) -> Array:
    """A smooth basis for warped values, on a new last axis: value / height, and Gaussian bumps."""
    w = w[..., None]
    return np.concatenate([w / height, np.exp(-((w - centres.astype(w.dtype)) ** 2))], axis=-1)


@dataclass(frozen=True)
class Terms:
    """An additive model's basis: straight lines, then products of two columns, then curves."""

    warp: Warp
    lines: Array  # columns
    products: Array  # (m, 2) columns; the same one twice is its square
    curves: Array  # columns
    centres: Array  # (b,) of each curve's bumps
    height: float  # of each bump
    offsets: Array  # (1 + b,) taken from each curve's line and bumps

    @property
    def groups(self) -> Array:
        """The term of each feature."""
        single = len(self.lines) + len(self.products)
        sizes = np.r_[np.ones(single, dtype=int), np.full(len(self.curves), len(self.offsets))]
        return np.arange(len(sizes)).repeat(sizes)

    def transform(self, x: Array) -> Array:
        linear, (first, second) = self.warp.linear, self.products.T
        lines = (x[:, self.lines] - linear.centre[self.lines]) / linear.scale[self.lines]
        products = self.warp.transform(x, first) * self.warp.transform(x, second)
        curves = bumps(self.warp.transform(x, self.curves), self.centres, self.height)
        curves = self.height * curves - self.offsets
        flat = curves.reshape(len(x), curves.shape[1] * curves.shape[2])
        return np.hstack([lines, products - (first == second), flat])

    def uses(self, p: int) -> Array:
        return np.isin(np.arange(p), np.r_[self.lines, self.products.ravel(), self.curves])


def squared_distances(a: Array, b: Array) -> Array:
    """Between every row of a and every row of b."""
    distances = a @ (-2 * b.T)
    distances += np.vecdot(a, a)[:, None]
    distances += np.vecdot(b, b)
    return distances


def gaussian(a: Array, b: Array) -> Array:
    """exp(-|a - b|^2) between every row of a and every row of b."""
    distances = squared_distances(a, b)
    return np.exp(np.negative(distances, out=distances), out=distances)


@dataclass(frozen=True)
class Nystrom:
    """Gaussian-kernel features, on which a coefficient vector's norm is its RKHS norm."""

    inputs: Standardised | Warp
    columns: Array
    scale: Array  # per column, with the bandwidth in it
    anchors: Array  # (m, columns), already scaled
    projection: Array  # (m, d)
    offset: Array  # (d,) centres the features
    exact: bool  # the anchors are the patients themselves

    def transform(self, x: Array) -> Array:
        if isinstance(self.inputs, Warp):
            points = self.inputs.transform(x, self.columns)
        else:
            points = self.inputs.transform(x)[:, self.columns]
        return gaussian(points * self.scale, self.anchors) @ self.projection - self.offset

    def uses(self, p: int) -> Array:
        return np.isin(np.arange(p), self.columns)


@dataclass(frozen=True)
class Boxes:
    """Tree features: centred indicators of lying within bounds on a few columns."""

    columns: Array
    lower: Array  # (d, columns), exclusive
    upper: Array  # (d, columns), inclusive
    offset: Array  # (d,)

    def transform(self, x: Array) -> Array:
        inside = np.ones((len(x), len(self.offset)), dtype=bool)
        for place, j in enumerate(self.columns):
            inside &= (x[:, j, None] > self.lower[:, place]) & (
                x[:, j, None] <= self.upper[:, place]
            )
        return inside - self.offset

    def uses(self, p: int) -> Array:
        return np.isin(np.arange(p), self.columns)


@dataclass(frozen=True)
class Regions:
    """Centred soft indicators of k regions with smooth boundaries: a softmax of some terms."""

    inputs: Terms
    coef: Array  # (1 + terms' features, k)

    def transform(self, x: Array) -> Array:
        eta = self.inputs.transform(x) @ self.coef[1:] + self.coef[0]
        return softmax(eta, axis=1) - 1 / eta.shape[1]

    def uses(self, p: int) -> Array:
        return self.inputs.uses(p)
