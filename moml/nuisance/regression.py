"""The regression on covariates and arm that models outcomes, missingness and censoring.

It is a ridge regression whose penalties maximise the marginal likelihood (MacKay 1992): one for
all straight lines together, and one for each term that stands out. Score tests add curves,
products and interactions with the arm.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array, blocks
from ..features.maps import Terms, Warp
from ..features.search import Dictionary, Term, search_rows
from ..optimise.losses import simplex

ROUNDS = 5
NEW_TERMS = 6  # a round, of each of main effects and interactions
ADMISSION = 0.2  # a term's Bonferroni p-value; its own penalty then shrinks it if it is weak
MOST_LINES = 300
MOST_COEFFICIENTS = 700


@dataclass(frozen=True)
class Response:
    """A response for least squares. Subclasses give other likelihoods."""

    y: Array
    weight: Array
    arm: Array

    quadratic = True

    def take(self, rows: Array | slice) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})

    def working(self, eta: Array) -> tuple[Array, Array]:
        """Each row's score and information at the linear predictor."""
        return self.weight * (self.y - eta), self.weight


class YesNo(Response):
    quadratic = False

    def working(self, eta: Array) -> tuple[Array, Array]:
        chance = expit(eta)
        return self.weight * (self.y - chance), self.weight * (chance * (1 - chance) + 1e-6)


def expit(eta: Array) -> Array:
    return 1 / (1 + np.exp(-eta.clip(-30, 30)))


@dataclass(frozen=True)
class Regression:
    features: Terms
    coef: Array  # (1 + features, k)
    by_fold: Array  # (folds, 1 + features, k), each without that fold

    def linear(self, z: Array, fold: Array | None = None) -> Array:
        """(n, k) linear predictors; with `fold`, each from the fit that left that row out."""
        if fold is None:
            return predictors(self.features, self.coef, z)
        parts = []
        for b in blocks(len(z)):
            every = self.features.transform(z[b]) @ self.by_fold[:, 1:] + self.by_fold[:, :1]
            parts.append(every[fold[b], np.arange(every.shape[1])])
        return np.concatenate(parts)


def predictors(features: Terms, coef: Array, z: Array) -> Array:
    return np.concatenate([features.transform(z[b]) @ coef[1:] for b in blocks(len(z))]) + coef[0]


# A block of coefficients: a term, and whether it is multiplied by the arm.
Block = tuple[Term, bool]


class Model:
    """A choice of blocks, laid out as columns: the intercept, the arm, and then each block."""

    def __init__(self, dictionary: Dictionary, chosen: list[Block], contrasts: Array) -> None:
        self.blocks, q = chosen, contrasts.shape[1]
        self.features, terms = dictionary.basis(list(dict.fromkeys(term for term, _ in chosen)))
        edges = np.r_[0, np.bincount(self.features.groups, minlength=len(terms)).cumsum()] + 1
        spans = {term: range(edges[i], edges[i + 1]) for i, term in enumerate(terms)}
        columns = [(0, factor, -1) for factor in range(q + 1)]
        for number, (term, by_arm) in enumerate(chosen):
            factors = range(1, q + 1) if by_arm else [0]
            columns += [(feature, factor, number) for feature in spans[term] for factor in factors]
        self.feature, factor, block = np.array(columns).T
        self.free, self.block, self.width = q + 1, block[q + 1 :], edges[-1]
        self.factor = np.c_[np.ones(len(contrasts)), contrasts][:, factor]  # (k, columns)

    def design(self, z: Array, arm: Array) -> Array:
        design = self._with_intercept(z)[:, self.feature]
        design *= self.factor[arm]
        return design

    def normal_by_fold(
        self, z: Array, arm: Array, fold: Array, score: Array, information: Array
    ) -> tuple[Array, Array]:
        """Each fold's normal equations, from those of the features alone within each arm."""
        k, folds = len(self.factor), fold.max() + 1
        grams, moments = (
            np.zeros((folds * k, self.width, self.width)),
            np.zeros((folds * k, self.width)),
        )
        for b in blocks(len(z)):
            cell, features = fold[b] * k + arm[b], self._with_intercept(z[b])
            for c in np.unique(cell):
                rows = np.flatnonzero(cell == c)
                gram, moment = _normal(features[rows], score[b][rows], information[b][rows])
                grams[c] += gram
                moments[c] += moment
        total = np.zeros((folds, len(self.feature), len(self.feature)))
        for j, factor in enumerate(self.factor):
            total += grams[j::k].take(self.feature, 1).take(self.feature, 2) * np.outer(
                factor, factor
            )
        return total, (moments.reshape(folds, k, -1)[..., self.feature] * self.factor).sum(axis=1)

    def _with_intercept(self, z: Array) -> Array:
        return np.c_[np.ones(len(z)), self.features.transform(z)]

    def by_arm(self, beta: Array) -> Array:
        """(..., 1 + features, k) coefficients."""
        return (self.feature == np.arange(self.width)[:, None]) @ (beta[..., None] * self.factor.T)

    def ridge(self, penalties: Array, response: Response) -> Array:
        """Each column's penalty. An arm without events needs a slight one to stay finite."""
        return np.r_[
            np.full(self.free, 1e-6 if response.quadratic else 0.05), penalties[self.block]
        ]


def fit(
    z: Array, response: Response, k: int, fold: Array | None = None, cluster: Array | None = None
) -> Regression:
    """Choose terms and penalties on the first rows, then fit all rows and leave out each fold."""
    weight = response.weight
    response = replace(response, weight=weight * (weight.sum() / (weight @ weight)))
    rows = np.flatnonzero(weight)[: search_rows(z.shape[1])]
    warp = Warp.learn(z[rows], None if cluster is None else cluster[rows])
    search = Search(z[rows], response.take(rows), k, len(z), warp)
    model, beta, ridge = search.run()
    fold = np.zeros(len(z), dtype=int) if fold is None else fold
    sampled = len(rows) < np.count_nonzero(weight)
    for _ in range(2 if sampled and not response.quadratic else 1):
        eta = predictors(model.features, model.by_arm(beta), z)[np.arange(len(z)), response.arm]
        grams, moments = model.normal_by_fold(z, response.arm, fold, *response.working(eta))
        gram, pull = grams.sum(axis=0) + np.diag(ridge), moments.sum(axis=0) - ridge * beta
        start, beta = beta, beta + _solver(gram)(pull)
    left_out = [start + _solver(gram - g)(pull - m) for g, m in zip(grams, moments)]
    return Regression(model.features, model.by_arm(beta), model.by_arm(np.array(left_out)))


def fit_if_any(z: Array, response: Response, k: int) -> Regression | None:
    """The fit, or None if there are no covariates or no events."""
    return fit(z, response, k) if z.shape[1] and response.y.any() else None


def own_predictor(found: Regression | None, z: Array, arm: Array) -> Array:
    """(n,) each row's linear predictor at its own arm; 0 if there was nothing to fit."""
    if found is None:
        return np.zeros(len(z))
    return found.linear(z)[np.arange(len(z)), arm].clip(-30, 30)


def _normal(design: Array, score: Array, information: Array) -> tuple[Array, Array]:
    scaled = design * np.sqrt(information)[:, None]
    return scaled.T @ scaled, score @ design


def _solver(gram: Array) -> Callable[[Array], Array]:
    from scipy.linalg import cho_factor, cho_solve

    root = cho_factor(gram, lower=True, check_finite=False)
    return lambda moment: cho_solve(root, moment, check_finite=False)


class Search:
    """Forward selection of blocks, with their penalties re-estimated at each step."""

    def __init__(self, z: Array, response: Response, k: int, n: int, warp: Warp) -> None:
        self.z, self.response = z, response
        share = np.bincount(response.arm, response.weight, k) / response.weight.sum()
        self.contrasts = simplex(k) - share @ simplex(k)
        self.eta = np.zeros(len(z))
        score = response.working(self.eta)[0][:, None]
        self.dictionary = Dictionary(z, score, warp)
        p = z.shape[1]
        # Straight lines start in two pools that share a penalty: main effects and interactions.
        pools = [False] * (p <= MOST_LINES) + [True] * (p * (k - 1) <= min(max(n / 50, 64), 300))
        self.pooled = {(Term("line", j, j), by_arm) for by_arm in pools for j in range(p)}
        self.penalties = dict.fromkeys(sorted(self.pooled), float(p))
        # Among many columns a pool would swamp those that plainly go with the response or the arm.
        for target in (score, self.contrasts[response.arm]):
            lines = [term for _, term in self.dictionary.scan(target, 0.01) if term.kind == "line"]
            for term in lines[: len(z) // 10]:
                self.pooled.discard((term, False))
                self.penalties[term, False] = 5.0

    def run(self) -> tuple[Model, Array, Array]:
        """The chosen model, its coefficients and each one's penalty."""
        for remaining in reversed(range(ROUNDS)):
            model = Model(self.dictionary, list(self.penalties), self.contrasts)
            beta, ridge = self._estimate(model)
            if not remaining or len(beta) > min(MOST_COEFFICIENTS, 2 * len(self.z) + 100):
                break
            if not self._extend():
                break
        return model, beta, ridge

    def _extend(self) -> bool:
        score = self.response.working(self.eta)[0][:, None]
        before = len(self.penalties)
        for by_arm, target in ((False, score), (True, score * self.contrasts[self.response.arm])):
            found = [(term, by_arm) for _, term in self.dictionary.scan(target, ADMISSION)]
            for block in [b for b in found if b not in self.penalties][:NEW_TERMS]:
                self.penalties[block] = 5.0
        return len(self.penalties) > before

    def _estimate(self, model: Model) -> tuple[Array, Array]:
        """Alternate Newton steps for the coefficients with MacKay's steps for the penalties."""
        from scipy.linalg.lapack import dpotrf, dtrtri

        response, design = self.response, model.design(self.z, self.response.arm)
        penalties, count = np.array(list(self.penalties.values())), len(model.blocks)
        pools = np.array(
            [count + b[1] if b in self.pooled else i for i, b in enumerate(model.blocks)]
        )
        sizes, n = np.bincount(model.block, minlength=count), response.weight.sum()
        steps = 4 if response.quadratic else 5
        for step in range(steps):
            if not step or not response.quadratic:
                score, information = response.working(self.eta)
                gram, moment = _normal(design, score + information * self.eta, information)
            ridge = model.ridge(penalties, response)
            root = dtrtri(dpotrf(gram + np.diag(ridge), lower=True)[0], lower=True)[0]
            beta, variance = root.T @ (root @ moment), np.einsum("ij,ij->j", root, root)
            self.eta = design @ beta
            if step == steps - 1 or (not count and response.quadratic):
                break
            if not count:
                continue
            used = (1 - ridge * variance).clip(1e-12)
            noise = 1.0
            if response.quadratic:
                squares = float(response.weight @ (response.y - self.eta) ** 2)
                noise = squares / max(n - used.sum(), 1)
            slopes, variance, used = (a[model.free :] for a in (beta, variance, used))
            if step:
                evidence = np.bincount(model.block, slopes**2 / variance) / (noise + 1e-300)
                pools = np.where(evidence > 2 * sizes + 8, np.arange(count), pools)
            group = pools[model.block]
            ratio = noise * np.bincount(group, used) / (np.bincount(group, slopes**2) + 1e-100)
            penalties = ratio[pools].clip(1e-6 * n, 1e4 * n)
        self.pooled = {block for block, pool in zip(model.blocks, pools) if pool >= count}
        self.penalties = dict(zip(model.blocks, penalties))
        return beta, ridge
