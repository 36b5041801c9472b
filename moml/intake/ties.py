"""Rows that hold the same values, and how often that happens by chance."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.table import BLANK, Labels, Values

MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: odd, and spreads every bit


def as_numbers(values: Values) -> Array:
    """A column as numbers, with a category's position for its label and NaN for a gap."""
    return values.spread(np.arange(len(values.levels))) if isinstance(values, Labels) else values


def any_keys(series: pd.Series) -> Array:
    """A number for each value of any column, NaN where it is blank."""
    if series.dtype.kind in "iufb":
        return series.to_numpy(np.float64, na_value=np.nan)
    codes, found = (series.map(str) if _nested(series) else series).factorize()
    blank = np.flatnonzero(found.astype(object).isin(BLANK))
    return np.where((codes < 0) | np.isin(codes, blank), np.nan, codes)


def _nested(series: pd.Series) -> bool:
    """Whether the cells may be lists or other things that cannot be hashed."""
    return series.dtype.kind in "OV" and pd.api.types.infer_dtype(series) not in (
        "string",
        "categorical",
    )


def row_keys(columns: Iterable[Array], n: int) -> Array:
    """A 64-bit hash of each row's numbers. Gaps equal one another."""
    keys = np.ones(n, dtype=np.uint64)
    for column in columns:
        values = np.add(column, 0.0, dtype=np.float64)  # a copy, in which -0 is 0
        values[np.isnan(values)] = np.inf
        keys ^= values.view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= MIXER
        keys ^= keys >> np.uint64(29)
    return keys


def tie_rate(values: Array) -> float:
    """The chance that two patients have the same value.

    Where few do, it is judged by how finely the values are recorded.
    """
    found, counts = np.unique(values, return_counts=True)
    steps = np.diff(found[~np.isnan(found)])
    fineness = steps.min() / np.median(steps) if len(steps) else 1.0
    pairs = counts @ (counts - 1) / max(len(values) * (len(values) - 1), 1)
    return float(max(pairs, fineness / len(found)))


def surprise(share: float, chance: float) -> float:
    """Minus the log of the chance, per trial, of a share of successes so far above `chance`."""
    if share <= chance:
        return 0.0
    rest = (1 - share) * log((1 - share) / (1 - chance)) if share < 1 else 0.0
    return share * log(share / chance) + rest


@dataclass(frozen=True)
class Groups:
    """A partition of the rows."""

    codes: Array
    sizes: Array

    @classmethod
    def of(cls, keys: Array) -> "Groups":
        """By equal keys. A row whose key is NaN stands alone."""
        codes, found = pd.factorize(keys)
        alone = np.flatnonzero(codes < 0)
        codes[alone] = len(found) + np.arange(len(alone))
        return cls(codes, np.bincount(codes))

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def links(self) -> int:
        """The number of rows that repeat another."""
        return len(self.codes) - self.count

    @property
    def repeated(self) -> int:
        """The number of groups with several rows."""
        return int(np.count_nonzero(self.sizes > 1))

    def split(self, values: Array) -> "Groups":
        """The groups of rows that also have the same value."""
        return Groups.of(row_keys([self.codes, values], len(values)))

    def one_each(self, values: Array) -> Array:
        """Each group's value, for values that are constant within groups."""
        out = np.empty(self.count, dtype=values.dtype)
        out[self.codes] = values
        return out

    def table(self, arm: Array, k: int) -> Array:
        """The (groups, k) numbers of rows on each arm."""
        return np.bincount(self.codes * k + arm, minlength=self.count * k).reshape(-1, k)

    def agreement(self, arm: Array, k: int) -> float:
        """The chance that a row which repeats another has the same arm as it."""
        table = self.table(arm, k)
        pairs = np.einsum("ij,ij->i", table, table) - self.sizes
        return float((pairs / self.sizes).sum() / max(self.links, 1))


def chance_agreement(arm: Array) -> float:
    """The chance that any two rows have the same arm."""
    return float(((np.bincount(arm) / len(arm)) ** 2).sum())
