"""Summaries of several patients, which a feature map may hold in place of anyone's own values."""

import numpy as np
import pandas as pd

from ..arrays import Array

CROWD = 5  # different patients behind any point that a map holds: the usual least cell of a table
FEW_VALUES = 10  # in columns with no more, different patients often have the same row


def originals(x: Array) -> Array:
    """A number for each row, from 0, which exact copies of a continuous row share."""
    if not any(len(pd.unique(column)) > FEW_VALUES for column in x.T):
        return np.arange(len(x))
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(x), index=False))[0]


def patients(x: Array, cluster: Array | None) -> Array:
    """A number for each row, from 0, which rows that may be one patient's share.

    Clusters too few to make a crowd are sites, not patients.
    """
    if cluster is not None and len(pd.unique(cluster)) >= CROWD:
        return pd.factorize(cluster)[0]
    return originals(x)


def centres(distances: Array, points: Array, patient: Array) -> Array:
    """For each row of distances to the points, the mean of the nearest of different patients."""
    distances, chosen = distances.round(9), []
    for _ in range(min(CROWD, patient.max() + 1)):
        chosen.append(distances.argmin(axis=1))
        distances[patient[chosen[-1], None] == patient] = np.inf
    return points[np.sort(chosen, axis=0)].mean(axis=0)


def inner_range(values: Array, patient: Array) -> tuple[float, float]:
    """Bounds so far inside the values that a crowd around either leaves out the most extreme."""
    order = np.argsort(values)
    depth = min(CROWD + 1, patient.max())
    low, high = (
        rows[~pd.Index(patient[rows]).duplicated()][depth] for rows in (order, order[::-1])
    )
    return values[low], values[high]
