"""statsmodels' multinomial logit, with sampling weights, impossible arms and a ridge."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from statsmodels.discrete.discrete_model import MNLogit

from ..arrays import Array, blocks


class RidgeMNLogit(MNLogit):
    """`MNLogit` less half of sum_j b_j' penalty b_j, over all k arms' centred coefficients.

    Centring makes the probabilities the same whichever arm is the reference.
    """

    def __init__(
        self, endog: Any, exog: Any, weight: Array, available: Array, penalty: Array
    ) -> None:
        super().__init__(endog, exog, hasconst=True, check_rank=False)
        self.weight, self.penalty = weight, penalty
        self.barrier = np.where(available, 0.0, -700.0).T.copy()
        self.centring = np.eye(self.J - 1) - 1 / self.J
        self._last: tuple[bytes, float, Array] = b"", 0.0, np.empty(0)

    def _log_chances(self, matrix: Array, rows: slice) -> Array:
        eta = self.barrier[:, rows].copy()
        eta[1:] += matrix.T @ self.exog[rows].T
        return log_softmax(eta, axis=0)

    def chances(self, params: Array) -> Array:
        """(n, k) fitted probabilities."""
        matrix = np.asarray(params).reshape(self.K, -1, order="F")
        return np.exp(self._log_chances(matrix, slice(None))).T * (self.barrier.T == 0)

    def loglike_and_score(self, params: Array) -> tuple[float, Array]:
        params = np.asarray(params).ravel(order="F")
        if params.tobytes() != self._last[0]:
            matrix = params.reshape(self.K, -1, order="F")
            score = -self.penalty @ matrix @ self.centring
            value = float((score * matrix).sum() / 2)
            for b in blocks(len(self.exog)):
                log_chance, received = self._log_chances(matrix, b), self.wendog[b].T
                value += (log_chance * received).sum(axis=0) @ self.weight[b]
                score += (
                    ((received[1:] - np.exp(log_chance[1:])) * self.weight[b]) @ self.exog[b]
                ).T
            self._last = params.tobytes(), value, score.ravel(order="F")
        return self._last[1:]

    def loglike(self, params: Array) -> float:
        return self.loglike_and_score(params)[0]

    def score(self, params: Array) -> Array:
        return self.loglike_and_score(params)[1]

    def hessian(self, params: Array) -> Array:
        plain = information(self.exog, self.weight, self.chances(params))
        return -plain - np.kron(self.centring, self.penalty)


def information(x: Array, weight: Array, chance: Array) -> Array:
    """A multinomial logit's information at the (n, k) chances, with the first arm as its base."""
    arms, p = range(1, chance.shape[1]), chance.T
    return np.block([[(x.T * (weight * p[i] * ((i == j) - p[j]))) @ x for j in arms] for i in arms])
