"""The values that a column's population could plausibly hold, judged from a sample of it."""

from math import ceil, erfc, exp, floor, lgamma, log, log10, sqrt

import numpy as np

from ..arrays import Array
from ..limits import MAX_MAGNITUDE

TAIL = 1e-6  # the share that a bound may cut off: both sides of 50 columns make 1 in 10,000
NORMAL = 4.75  # the normal quantile of that share
WIDE = 11.5  # standard deviations always accepted, for tails heavier than the sample shows
NARROW = 7.5  # standard deviations accepted below a light-tailed column that is far above 0
FAR_ABOVE_ZERO = 0.55  # of the median: such a column in kg for lb, at 0.45, falls below it
BEYOND = 2.5  # times the distance from the median to the sample's extreme is always accepted
OUTLIER = 5.0  # medians accepted of a plainly skewed positive column; a change of unit gives more
LONG_TAIL = 15.0  # the same at a skewness above 1.5, which age never has and creatinine does
CLEAR_OF_ZERO = 0.15  # of the median: a minimum above this shows that the column avoids 0
ORIGIN = 2.0  # robust standard deviations behind the median, from which a heavy tail is a power
HEAVY = 3.0  # standard errors by which the kurtosis must exceed the normal's
EDGE = 7  # values that a normal column would have below the minimum, where that is a hard edge
RARE_COUNT = 8.0  # the most accepted of a count that was only seen as 0 or 1; 9 is often a code
MISTAKEN = 3e-5  # the share of patients that taking a rare count for a yes or no may turn away
POINTS = 20_000  # quantiles that stand for a larger sample


def accepted(values: Array, units: int) -> tuple[float, float]:
    """Round bounds, far outside the values of `units` independent patients.

    Examples
    --------
    >>> accepted(np.linspace(18, 90, 500), 500)
    (0.0, 300.0)
    """
    x = np.sort(values)
    x = x[: np.searchsorted(x, np.nan)]
    if len(x) < 2 or x[0] == x[-1]:
        return -MAX_MAGNITUDE, MAX_MAGNITUDE
    least, most, n = float(x[0]), float(x[-1]), min(len(x), units)
    if least == 0 and most == 1 and (ones := int(x.sum())) == np.count_nonzero(x):
        return 0.0, 1.0 if _is_yes_no(ones * n // len(x), n) else RARE_COUNT
    if len(x) > (n := max(min(n, POINTS), 2)):
        x = x[((np.arange(n) + 0.5) * len(x) / n).astype(np.intp)]
    middle = float(x[n // 2])
    unit = max(most - middle, middle - least)  # in which no power overflows
    x = x / unit
    low, high = _bounds(x, least / unit, most / unit)
    if low <= 0 < least and (least >= 10 or least % 1):  # a small count may yet be 0
        low = max(low, _skewed_floor(x, least / unit))
    low, high = max(low * unit, -MAX_MAGNITUDE), min(high * unit, MAX_MAGNITUDE)
    return -_round_up(
        -low, min(middle - low, 4 * low) if low > 0 else middle - low
    ) + 0.0, _round_up(high, high - middle)


def _is_yes_no(ones: int, n: int) -> bool:
    """Whether a Poisson count with this total would surely have shown a 2."""
    twos = max(ones * log(n) - lgamma(n + 1) + lgamma(n - ones + 1), 1)
    return twos / n * exp(-twos) < MISTAKEN


def _bounds(x: Array, least: float, most: float) -> tuple[float, float]:
    """The widest bounds of those shapes that the sorted sample might have."""
    n, middle = len(x), float(x[len(x) // 2])
    mean, sd, skew, heavy = _shape(x)
    low = min(mean - WIDE * sd, middle - BEYOND * (middle - least))
    high = max(mean + WIDE * sd, middle + BEYOND * (most - middle))
    scale = float(x[3 * n // 4] - x[n // 4]) / 1.35 or sd
    power = heavy
    if least >= 0 and skew > 0.3:
        logs = np.log(x[np.searchsorted(x, 0, "right") :])
        high = max(high, _lognormal(logs, zeros=len(logs) < n))
        medians = LONG_TAIL if skew > 1.5 else OUTLIER * (skew > 0.3 + 2 * sqrt(6 / n))
        high = max(high, medians * middle)
        _, _, log_skew, log_heavy = _shape(logs)
        power = log_heavy or log_skew > HEAVY * sqrt(6 / len(logs))
    elif abs(skew) > HEAVY * sqrt(6 / n):
        power = True
    if power:
        high = max(high, middle + _power_tail(x - middle, scale))
        low = min(low, middle - _power_tail(middle - x[::-1], scale))
    if least < 0:
        return low, high
    # What was never negative stays so, unless a normal column would stray there.
    lowest = mean - _quantile(n) * sd
    if n * erfc((mean - least) / (sd or 1) / sqrt(2)) / 2 > EDGE:
        lowest = least - 2 * float(x[min(9, n - 1)] - least) if least else 0.0
    far = (
        0.0
        if power or skew < -0.5
        else min(FAR_ABOVE_ZERO * middle, mean - NARROW * sd, 0.8 * least)
    )
    return max(low, far if far > 0 else min(lowest, 0.0)), high


def _skewed_floor(x: Array, least: float) -> float:
    """A bound on the log scale, for a column that is plainly skewed and keeps well above 0."""
    if _shape(x)[2] < HEAVY * sqrt(6 / len(x)) or least < CLEAR_OF_ZERO * x[len(x) // 2]:
        return -MAX_MAGNITUDE
    mean, sd, _, _ = _shape(np.log(x))
    return min(exp(mean - WIDE * sd), least / 4)


def _shape(x: Array) -> tuple[float, float, float, bool]:
    """The mean, standard deviation and skewness, and whether the tails are plainly heavy."""
    n, mean = len(x), float(x.mean())
    centred = x - mean
    sd = sqrt(centred @ centred / n)
    z = centred / (sd or 1)
    squares = z * z
    return mean, sd, float(squares @ z) / n, bool(squares @ squares / n > 3 + HEAVY * sqrt(24 / n))


def _quantile(df: float) -> float:
    """Student's quantile of `TAIL`, by Wallace's approximation."""
    return sqrt(df * (exp(min((NORMAL * (8 * df + 3) / (8 * df + 1)) ** 2 / df, 50)) - 1))


def _lognormal(logs: Array, zeros: bool) -> float:
    """The bound if the upper half of the sorted logarithms is normal.

    Where most values are 0, the few others say little, and a spread of 1 counts as one more.
    """
    middle = float(logs[len(logs) // 2])
    upper = logs[len(logs) // 2 :] - middle
    spread = sqrt((upper @ upper + zeros) / (len(upper) + zeros))
    return exp(min(middle + _quantile(len(upper) + 2) * spread, log(MAX_MAGNITUDE)))


def _power_tail(x: Array, scale: float) -> float:
    """The bound by Hill's estimate, taken a standard error high, from sorted centred values."""
    k = max(min(ceil(2 * sqrt(len(x))), len(x) // 2 - 1), 1)
    logs = np.log1p(np.maximum(x[-k - 1 :], 0) / (ORIGIN * scale))
    index = float(logs[1:].mean() - logs[0]) * (1 + 1 / sqrt(k))
    reach = logs[0] + index * log(k / len(x) / TAIL)
    return ORIGIN * scale * (exp(min(reach, log(MAX_MAGNITUDE))) - 1)


def _round_up(bound: float, distance: float) -> float:
    """To a step of 1, 2 or 5 times a power of ten, and at most an eighth of the distance."""
    if distance <= 0:
        return bound
    power = floor(log10(distance / 8))
    step = max(one for one in (1, 2, 5) if one == 1 or one * 10.0**power <= distance / 8)
    return float(f"{ceil(bound / (step * 10.0**power)) * step}e{power}")
