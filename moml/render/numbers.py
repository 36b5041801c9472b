"""Numbers as text, with sensible digits in any units."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

MISSING = "-"


def formatter(values: ArrayLike, digits: int = 3) -> Callable[[float], str]:
    """One format for related numbers, giving the largest of them `digits` significant digits.

    Very large or very small numbers share one power of ten.

    Examples
    --------
    >>> show = formatter([12.345, -0.01])
    >>> show(12.345), show(-0.01), show(float("nan"))
    ('12.3', '0.0', '-')
    """
    sizes = np.abs(np.asarray(values, dtype=float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    power = int(f"{largest:.{digits - 1}e}".partition("e")[2])
    shared = 0 if -4 <= power < 9 else max(power, -300)
    decimals = max(digits - 1 - power + shared, 0)

    def show(value: float) -> str:
        if not math.isfinite(value):
            return MISSING if math.isnan(value) else str(float(value))
        text = f"{float(value) / 10.0**shared:z.{decimals}f}"
        return f"{text}e{shared}" if shared else text

    return show


def number(value: float, digits: int = 3) -> str:
    """A number on its own.

    Examples
    --------
    >>> number(0.012345), number(4321.9), number(2.5e-9)
    ('0.0123', '4322', '2.50e-9')
    """
    return formatter([value], digits)(value)


def p_value(p: float) -> str:
    """A p-value to three decimals, never rounded to zero.

    Examples
    --------
    >>> p_value(0.0341), p_value(1e-8)
    ('0.034', '<0.001')
    """
    if math.isnan(p):
        return MISSING
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def count(n: float) -> str:
    """A whole number with its thousands marked.

    Examples
    --------
    >>> count(344084)
    '344,084'
    """
    return MISSING if math.isnan(n) else f"{n:z,.0f}"


def percent(share: float) -> str:
    """A share as a whole percentage. Only none is 0%, and only all is 100%.

    Examples
    --------
    >>> percent(0.256), percent(0.001), percent(0.999)
    ('26%', '<1%', '>99%')
    """
    if math.isnan(share):
        return MISSING
    if 1e-12 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:z.0%}"
