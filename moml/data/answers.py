"""Answers in the user's own labels."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..arrays import Array


def labelled(labels: Sequence[Any], codes: Array, index: pd.Index, name: str) -> pd.Series:
    """Numbers of arms or classes as their labels; -1 becomes missing."""
    values = pd.Series(labels).array.take(codes, allow_fill=True)
    return pd.Series(values, index, name=name, copy=False)
