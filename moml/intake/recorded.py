"""The covariates as the user recorded them, before a formula coded them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.conditions import Question, Recorded, questions
from ..data.schema import describe
from ..data.table import Table, Values, as_labels
from ..errors import MomlError
from ..formula.encoding import Encoding
from ..formula.expression import label_columns
from . import Reader


def columns_of(encoding: Encoding) -> dict[str, Array]:
    """For each variable, which of the design's columns are computed from it."""
    found = {name: np.zeros(len(encoding.columns), dtype=bool) for name in encoding.variables}
    for j, column in enumerate(encoding.columns):
        for factor, _ in column.parts:
            for name in encoding.factors[factor].expression.columns:
                found[name][j] = True
    return found


def read(reader: Reader, table: Table, names: Iterable[Any]) -> dict[str, Values]:
    """The named columns, as numbers or, where the formulas treat them so, as categories."""
    found: dict[str, Values] = {}
    if not (names := [table.name(name, "covariates") for name in names]):
        return found
    known = reader.sources
    categories = label_columns(f.expression for one in reader.encodings for f in one.factors)
    for name in names:
        values = (known.get(name) or describe(table, name)).read(table)
        found[name] = as_labels(values) if name in categories else values
    return found


def asked(reader: Reader, data: Recorded) -> list[Question]:
    """All that a condition can ask of these covariates."""
    known = reader.sources
    return [one for name in data for one in questions(name, data[name], known[name].fill)]


def listed(covariates: Any) -> list[Any]:
    """The argument `covariates` as a list of names."""
    names = list(covariates) if pd.api.types.is_list_like(covariates) else [covariates]
    if not names:
        raise MomlError("covariates= is empty. Name columns of the data, or leave it out.")
    return names
