"""The forms of `propensity=`, and known propensities as an array."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.labels import listing, position, tidy
from ..data.schema import numbers
from ..data.table import Table, as_frame
from ..errors import MomlError
from .arms import numbers_per_arm, per_arm, positions

ROUNDING = 0.005  # how far from 1 probabilities may sum: 0.333 three times will do
SMALLEST = 1e-12
WITHHELD = 5  # so many patients due an arm, of whom none got it, show that it was withheld


def kind_of(propensity: Any, table: Table, labels: tuple[Any, ...]) -> str:
    """Which form the argument has. A formula is "estimated", whatever its terms."""
    if isinstance(propensity, str):
        if tidy(propensity) in table.headers:
            return "column"
        if "~" not in propensity and re.search(r"[+*:(]|^[1.]$", tidy(propensity)):
            raise MomlError(
                f"propensity={propensity!r} is not a column of {table.argument}. A formula starts "
                f"with a tilde: write {'~ ' + propensity.strip()!r}."
            )
        return "estimated" if "~" in propensity else "column"
    if propensity is None:
        return "estimated"
    if isinstance(propensity, Mapping):
        return "known"
    if isinstance(propensity, pd.Series):
        few = len(propensity) == len(labels)
        if few and {position(one, labels) for one in propensity.index} == set(range(len(labels))):
            return "known"
        raise MomlError(
            f"propensity= is a Series whose index is not the arms ({listing(labels)}). Give one "
            "probability for each arm; or put each patient's probability of the arm received in "
            "a column of the data, and give that column's name."
        )
    if hasattr(propensity, "columns"):
        return "table"
    raise MomlError(
        f"propensity= cannot be a {type(propensity).__name__}. Give a formula ('~ 1' for a simple "
        "trial), a dict of each arm's probability, the name of a column with the probability of "
        "the arm received, or a data frame with one labelled column per arm."
    )


def from_dict(given: Any, labels: tuple[Any, ...]) -> Array:
    """The (k,) probabilities."""
    shares = numbers_per_arm(given, labels, "propensity=", np.nan)
    if np.isnan(shares).any():
        raise _lacking([label for label, share in zip(labels, shares) if np.isnan(share)])
    if (shares < 0).any() or abs(shares.sum() - 1) > ROUNDING:
        raise MomlError(
            f"propensity= gives {listing(shares.tolist())}, which sum to {shares.sum():g}. "
            "Give probabilities, from 0 to 1, that sum to 1."
        )
    return _normalised(shares)


def from_column(table: Table, name: str, arm: Array, k: int) -> Array:
    """The (n, k) probabilities, known only for the arm received."""
    received = numbers(table, name)
    if (bad := ~((received >= 0) & (received <= 1))).any():
        raise MomlError(
            f"The propensity, column {name!r}, is {received[bad][0]:g} in {table.where(bad)}. "
            "Give the probability of the arm received, above 0 and at most 1."
        )
    known = np.full((table.n, k), np.nan)
    known[np.arange(table.n), arm] = received
    return known


def from_table(given: Any, whole: Table, used: Table, labels: tuple[Any, ...]) -> Array:
    """The (n, k) probabilities of the used rows, matched by row and column labels."""
    frame, index = as_frame(given, "propensity="), whole.frame.index
    if frame is not given and not index.equals(frame.index):
        raise MomlError(
            "propensity= has no index, so it can be matched only to data with as many rows, "
            "numbered from 0. Give a pandas frame with the index of the data."
        )
    columns = per_arm(pd.Series(range(frame.shape[1]), frame.columns), labels, "propensity=")
    if len(columns) < len(labels):
        raise _lacking([label for j, label in enumerate(labels) if j not in columns])
    same = frame.index.equals(index)
    rows = used.rows if same else positions(frame.index, used.frame.index, "propensity=")
    table = Table(frame.iloc[rows, list(columns.values())], "propensity=")
    known = np.column_stack([numbers(table, tidy(name)) for name in table.frame.columns])
    total = known.sum(axis=1)
    if (bad := (known < 0).any(axis=1) | ~(np.abs(total - 1) <= ROUNDING)).any():
        raise MomlError(
            f"propensity= gives {listing(known[bad][0].tolist())} in {table.where(bad)}. Give "
            "each row probabilities, from 0 to 1, that sum to 1."
        )
    return _normalised(known)


def among_eligible(known: Array, arm: Array, eligible: Array) -> Array:
    """The probabilities, shared among the eligible arms where the design withheld the others."""
    given = np.bincount(arm, ~eligible[np.arange(len(arm)), arm], known.shape[1]) > 0
    withheld = ~given & ((known * ~eligible).sum(axis=0) >= WITHHELD)
    return _normalised(known * (eligible | ~withheld)) if withheld.any() else known


def check_received(
    known: Array, arm: Array, table: Table, labels: tuple[Any, ...], source: str
) -> None:
    """Refuse a patient who received an arm that they could not have received."""
    received = known[np.arange(len(arm)), arm]
    if (bad := received < SMALLEST).any():
        raise MomlError(
            f"propensity={source} gives probability {received[bad][0]:g} to the arm received "
            f"({labels[arm[bad][0]]!r}) in {table.where(bad)}. It must be above zero: correct it, "
            "or drop those rows."
        )


def _normalised(known: Array) -> Array:
    total = known.sum(axis=-1, keepdims=True)
    return known / np.where(np.abs(total - 1) > 1e-12, total, 1)


def _lacking(labels: list[Any]) -> MomlError:
    return MomlError(f"propensity= has nothing for arm {listing(labels)}. Give every arm.")
