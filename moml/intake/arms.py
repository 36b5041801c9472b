"""Arms, and what the user gives per arm or per patient, matched by label."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.labels import (
    NUMBER,
    as_number,
    check_spellings,
    listing,
    position,
    tidy,
    two_spellings,
    typed_number,
)
from ..data.schema import check_labels
from ..data.table import Labels, Table
from ..errors import MomlError
from ..limits import MAX_ARMS, MAX_MAGNITUDE


def find_arms(
    table: Table, name: str, role: str = "treatment", unit: str = "arm"
) -> tuple[Any, ...]:
    """The labels in a column: in a categorical's order, else sorted, as numbers if they all are."""
    found = table.labels(name).used()
    labels, counts = found.levels, found.counts()
    if len(labels) < 2:
        raise MomlError(
            f"The {role}, column {name!r}, has one {unit} ({listing(labels)}) in all "
            f"{table.n:,} rows. At least two are needed."
        )
    if len(labels) > MAX_ARMS or (len(labels) > 10 and np.median(counts) < 3):
        raise MomlError(
            f"The {role}, column {name!r}, has {len(labels):,} different values in {table.n:,} "
            f"rows ({listing(labels, 3)}), like a continuous dose or an identifier. Group them "
            f"into a few, as with pandas.cut; the limit is {MAX_ARMS}."
        )
    check_labels(name, found)
    numbered: dict[float, Any] = {}
    for label in labels:
        if (number := as_number(label)) is not None and numbered.setdefault(number, label) != label:
            raise two_spellings(name, numbered[number], label)
    if not found.declared and all(NUMBER.fullmatch(tidy(one)) for one in labels):
        return tuple(sorted(labels, key=lambda one: float(tidy(one))))
    return labels


def arm_index(labels: tuple[Any, ...], label: Any, argument: str) -> int:
    """The number of the arm that an argument names."""
    found = position(label, labels)
    if found is None:
        raise MomlError(
            f"{argument} names {label!r}, which is not an arm. The arms are "
            f"{listing(labels, MAX_ARMS)}."
        )
    return found


def check_every_arm(table: Table, name: str, labels: tuple[Any, ...]) -> None:
    """Refuse a further study that has an arm that the fit lacks, or lacks one that it has."""
    user = f"Column {name!r} of {table.argument}"
    seen = {arm_index(labels, level, user) for level in table.labels(name).used().levels}
    if absent := [label for j, label in enumerate(labels) if j not in seen]:
        raise MomlError(
            f"No patient in {table.argument} received arm {listing(absent)} (column {name!r}). "
            "The rule may recommend any arm, and these patients cannot show the outcome of one "
            "that none received. Use a study with every arm, or fit the rule again on the arms "
            "that both studies have."
        )


def arm_codes(table: Table, name: str, labels: tuple[Any, ...], unit: str = "arm") -> Array:
    """Each row's arm. Every arm must be there."""
    found = table.labels(name).used()
    places = [arm_index(labels, level, f"Column {name!r}") for level in found.levels]
    codes = found.spread(places, -1)
    counts = Labels(codes, labels).counts()
    if not counts.all():
        raise MomlError(
            f"Column {name!r} has no usable row in {unit} {labels[counts.argmin()]!r}; the counts "
            f"in {table.argument} are {dict(zip(labels, counts.tolist()))}. Each needs rows with "
            "complete covariates and a positive weight: add some, or use missing='impute'."
        )
    return codes


def per_arm(given: Any, labels: tuple[Any, ...], argument: str) -> dict[int, Any]:
    """A dict keyed by label, as one keyed by arm number."""
    if not isinstance(given, Mapping | pd.Series):
        raise MomlError(
            f"{argument} must be a dict with arms as its keys ({listing(labels)}), "
            f"not a {type(given).__name__}."
        )
    found = {arm_index(labels, label, argument): value for label, value in given.items()}
    if len(found) < len(given):
        raise MomlError(f"{argument} names an arm twice: {listing(given.keys())}. Name each once.")
    return dict(sorted(found.items()))


def numbers_per_arm(given: Any, labels: tuple[Any, ...], argument: str, default: float) -> Array:
    """One finite number for each arm that the dict names, and `default` for the others."""
    out = np.full(len(labels), default)
    for j, value in per_arm(given, labels, argument).items():
        if not isinstance(value, Real) or not abs(float(value)) <= MAX_MAGNITUDE:
            raise MomlError(f"{argument} gives {value!r} for arm {labels[j]!r}. Give a number.")
        out[j] = typed_number(value)
    return out


def cluster_codes(table: Table, name: str | None) -> Array | None:
    """Each row's cluster, numbered in order of appearance."""
    if name is None:
        return None
    codes, found = table.factorize(name)
    blank = [j for j, one in enumerate(found) if isinstance(one, str) and tidy(one) in ("", ".")]
    if (missing := np.isin(codes, [-1, *blank])).any():
        raise MomlError(
            f"The cluster, column {name!r}, is missing in {table.where(missing)}. Fill it in; a "
            "patient who is in no cluster needs a label of their own."
        )
    codes, used = pd.factorize(codes)
    check_spellings(name, [found[j] for j in used.tolist()])
    if not codes.any():
        raise MomlError(f"Column {name!r} has only one cluster. Leave cluster= out.")
    return codes


def positions(source: pd.Index, index: pd.Index, argument: str) -> Array:
    """Where each label of `index` is in `source`. Repeated labels must be in the same order."""
    if source.equals(index):
        return np.arange(len(index))
    if not (source.is_unique and index.is_unique):
        raise MomlError(
            f"{argument} cannot be matched to the patients, because their indexes differ and "
            "one repeats a label. Give both the same unique index, as with reset_index()."
        )
    same_depth = source.nlevels == index.nlevels
    found = source.get_indexer(index) if same_depth else np.full(len(index), -1)
    if (found < 0).any():
        raise MomlError(
            f"{argument} has no row for the patients labelled {listing(index[found < 0], 3)}. "
            "It is matched by label, so give it the index of the data."
        )
    return found
