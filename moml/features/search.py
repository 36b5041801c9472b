"""Score tests that say which lines, products and curves a multivariate target depends on."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .maps import BUMPS, HEIGHT, OFFSETS, Terms, Warp, bumps


class Term(NamedTuple):
    kind: str  # "line", "product" or "curve"
    first: int
    second: int


def search_rows(p: int) -> int:
    """How many rows a search looks at, so that testing all products stays cheap."""
    return int(np.clip(2e8 / max(p, 1) ** 2, 4000, 20000))


class Dictionary:
    """Every candidate term on some rows, ready to be tested against any target.

    Beyond `WIDTH` columns, only those most correlated with `target` get products and curves.
    """

    WIDTH = 250

    def __init__(self, x: Array, target: Array, warp: Warp | None = None) -> None:
        self.warp = warp or Warp.learn(x)
        self.lines = self.warp.linear.transform(x).astype(np.float32)
        strength = ((self.lines.T @ (target - target.mean(axis=0))) ** 2).sum(axis=1)
        self.columns = np.sort(np.argsort(-strength, kind="stable")[: self.WIDTH])
        self.warped = w = self.warp.transform(x, self.columns).astype(np.float32)
        # Make each column's bumps orthonormal, and orthogonal to its straight line.
        basis = bumps(w.T, BUMPS, HEIGHT)
        basis = np.concatenate([self.lines.T[self.columns, :, None], basis], axis=2)
        basis -= np.ones(len(x), dtype=np.float32) @ basis[:, None] / len(x)
        gram = (basis.mT @ basis).astype(float) / len(x)
        root = np.linalg.cholesky(gram + 1e-4 * np.eye(gram.shape[-1]))
        self.curves = np.linalg.inv(root)[:, 1:].astype(np.float32) @ basis.mT  # (p, 5, n)
        self.curve_ranks = np.vecdot(self.curves, self.curves).sum(axis=1) / len(x)
        self.bendable = self.curve_ranks > 0.5  # not a yes/no column
        self.squares = (w * w - (w * w).mean(axis=0)) * self.bendable
        self._powers = self.lines**2, w * w, self.squares**2, (self.curves**2).sum(axis=1)

    def scan(
        self, target: Array, threshold: float, rows: Array | None = None
    ) -> list[tuple[float, Term]]:
        """Terms with their Bonferroni p-values within their family, the smallest first.

        Variances are robust to unequal noise. Only p-values below the threshold are returned.
        """
        from scipy.special import chdtrc, chdtri

        inside = np.ones(len(target)) if rows is None else rows.astype(float)
        target = (target - inside @ target / inside.sum()) * inside[:, None]
        values, vectors = np.linalg.eigh(target.T @ target)
        kept = values > 1e-9 * values[-1]
        q, p, w = int(kept.sum()), len(self.columns), self.warped
        if values[-1] < 1e-20 or not p:
            return []
        t = (target @ (vectors[:, kept] / np.sqrt(values[kept]))).astype(np.float32)
        noise, (lines2, w2, squares2, curves2) = np.vecdot(t, t) / q + 1e-20, self._powers
        ranks = np.maximum(self.curve_ranks, 1)
        products = sum(((w.T * column) @ w) ** 2 for column in t.T) / ((w2.T * noise) @ w2 + 1e-20)
        lines = ((t.T @ self.lines) ** 2).sum(axis=0) / (noise @ lines2 + 1e-20)
        squares = ((t.T @ self.squares) ** 2).sum(axis=0) / (noise @ squares2 + 1e-20)
        curves = ((self.curves @ t) ** 2).sum(axis=(1, 2)) * ranks / (curves2 @ noise + 1e-20)
        found = []
        for kind, columns, chance in (
            ("line", range(len(lines)), chdtrc(q, lines) * len(lines)),
            ("product", self.columns, chdtrc(q, squares) * 2 * p),
            ("curve", self.columns, chdtrc(q * ranks, curves * self.bendable) * 2 * p),
        ):
            for j in np.flatnonzero(chance < threshold):
                found.append((float(chance[j]), Term(kind, int(columns[j]), int(columns[j]))))
        tests = max(p * (p - 1), 2)
        for i, j in np.argwhere(np.triu(products > chdtri(q, min(threshold / tests, 1)), 1)):
            term = Term("product", int(self.columns[i]), int(self.columns[j]))
            found.append((float(chdtrc(q, products[i, j]) * tests), term))
        return sorted(found)

    def basis(self, terms: list[Term]) -> tuple[Terms, list[Term]]:
        """The feature map of these terms, and the terms in its order."""
        kinds = [[t for t in terms if t.kind == kind] for kind in ("line", "product", "curve")]
        lines, products, curves = (
            np.array([t[1:] for t in kind], dtype=int).reshape(-1, 2) for kind in kinds
        )
        features = Terms(self.warp, lines[:, 0], products, curves[:, 0], BUMPS, HEIGHT, OFFSETS)
        return features, sum(kinds, [])
