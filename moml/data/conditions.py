"""Conditions on recorded variables, which a clinician can read and apply as they are printed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from .table import Labels, Values, gaps

Recorded = Mapping[str, Values]


@dataclass(frozen=True)
class Question:
    """What is asked of a variable: its "number", if it has one "level", or if it is "missing"."""

    variable: str
    kind: str
    level: Any = None
    fill: Any = None  # what a missing value counts as
    gaps: bool = False  # whether the fitted rows had any

    def of(self, values: Values) -> Array:
        if self.kind == "missing":
            return gaps(values).astype(float)
        if isinstance(values, Labels):
            matches = [level == self.level for level in values.levels]
            gap = np.nan if self.fill is None else self.fill == self.level
            return values.spread(matches, gap).astype(float)
        return values if self.fill is None else np.where(np.isnan(values), self.fill, values)


def questions(name: str, values: Values, fill: Any) -> list[Question]:
    """All that can be asked of a variable. Two levels need only one question."""
    holed = bool(gaps(values).any())
    found = [Question(name, "missing")] * holed
    if not isinstance(values, Labels):
        fill = float(np.nanmedian(values)) if holed and fill is None else fill
        return [*found, Question(name, "number", None, fill, holed)]
    fill = values.levels[int(values.counts().argmax())] if holed and fill is None else fill
    levels = values.used().levels
    return found + [Question(name, "level", one, fill, holed) for one in levels[len(levels) == 2 :]]


@dataclass(frozen=True)
class Condition:
    """The answer to a question is above a cut, or else at or below it."""

    question: Question
    cut: float
    above: bool

    def holds(self, data: Recorded) -> Array:
        """False, as is its opposite, where a gap leaves it unknown."""
        answers = self.question.of(data[self.question.variable])
        return answers > self.cut if self.above else answers <= self.cut

    def negated(self) -> "Condition":
        return replace(self, above=not self.above)

    def text(self, with_gaps: bool = True) -> str:
        asked, name = self.question, self.question.variable
        if asked.kind == "number":
            text = f"{name} {'>' if self.above else '<='} {self.cut:z.15g}"
            filled = asked.gaps and (asked.fill > self.cut) == self.above
            return f"({text} or {name} is missing)" if filled and with_gaps else text
        level = asked.level if asked.kind == "level" else "missing"
        text = f"{name} is {'' if self.above else 'not '}{level}"
        if not (with_gaps and asked.gaps and asked.fill == level):
            return text
        return (
            f"({text} or {name} is missing)" if self.above else f"{text} and {name} is not missing"
        )


Region = tuple[Condition, ...]  # all of them hold


def inside(region: Region, data: Recorded, n: int) -> Array:
    """Which of the n patients meet every condition."""
    return np.logical_and.reduce([np.ones(n, dtype=bool), *(one.holds(data) for one in region)])


def in_words(region: Region) -> str:
    settled = {one.question.variable for one in region if one.question.kind == "missing"}
    parts = (one.text(one.question.variable not in settled) for one in region)
    return " and ".join(parts) or "everyone"


def variables_of(regions: Iterable[Region]) -> list[str]:
    return list(dict.fromkeys(one.question.variable for region in regions for one in region))


def follows(condition: Condition, region: Region, data: Recorded) -> bool | None:
    """Whether the condition holds for all possible patients in the region, for none, or neither."""
    name = condition.question.variable
    related = tuple(one for one in region if one.question.variable == name)
    # One patient from each stretch between the cuts, or of each level, and one with a gap.
    values = data[name]
    holed = condition.question.kind == "missing" or condition.question.fill is not None
    if isinstance(values, Labels):
        used = values.used()
        count = len(used.levels) + holed
        cases: Values = replace(used, codes=np.arange(count) - holed)
    else:
        cases = np.array([*(one.cut for one in (condition, *related)), np.inf, *[np.nan] * holed])
        count = len(cases)
    answers = condition.holds({name: cases})[inside(related, {name: cases}, count)]
    return True if answers.all() else None if answers.any() else False


def narrowed(region: Region, new: Condition, data: Recorded) -> Region:
    """The region with one more condition, and without those that it implies."""
    return (*(old for old in region if not follows(old, (new,), data)), new)


def roundest(low: float, high: float, near: float) -> float:
    """The roundest number from `low` up to but not including `high`; of several, the nearest.

    Examples
    --------
    >>> roundest(29.6, 30.2, 29.8), roundest(0, 1, 0.5), roundest(0.71, 0.79, 0.738)
    (30.0, 0.0, 0.74)
    """
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
    for digits in range(coarsest, coarsest + 16):
        nearest = round(float(near), digits)
        other = round(nearest + math.copysign(10.0**-digits, near - nearest), digits)
        for cut in (nearest, other):
            if low <= cut < high:
                return cut + 0.0
    return float(low)
