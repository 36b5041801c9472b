"""The rows of a table of values."""

from collections.abc import Callable, Sequence

import pandas as pd

from ...render.numbers import formatter


def value_format(table: pd.DataFrame) -> Callable[[float], str]:
    """Enough decimals for two digits of a typical margin of error."""
    typical = 2 * table.se.median()
    if typical > 1e-9 * table.estimate.abs().max():
        return formatter([typical], 2)
    return formatter(table.estimate)


def value_rows(table: pd.DataFrame, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each row's name, value and interval, and the first row's gain over it with its interval."""
    show = value_format(table)
    rows: list[tuple[str, ...]] = []
    for name, row in zip(names, table.itertuples()):
        gain = (show(row.gain), f"({show(row.gain_lower)}, {show(row.gain_upper)})")
        value = (show(row.estimate), f"({show(row.lower)}, {show(row.upper)})")
        rows.append((name, *value, *(gain if rows else ("", ""))))
    return rows
