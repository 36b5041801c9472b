"""A search for readable regions of patients in which something all but never happens."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..data.conditions import Condition, Question, Recorded, Region, roundest
from ..data.table import Labels

BRANCHES = (3, 2, 0)  # tails looked into at each depth, so a region has three conditions at most
COMBINED = 6  # the columns from which a region of several conditions is made
WORTH_A_CONDITION = 1.2  # a further condition must raise the score by this factor
WORTH_A_LOOK = 3.3  # the deficit, in standard errors, of a tail that may hold a clear region
LEAST_ERROR = 3.0  # so that such a tail also lacks some ten hits, as a clear region does


@dataclass(frozen=True)
class Aim:
    """Find many patients with few hits: the most of `rate` * patients - hits."""

    hits: Array  # (n,) from 0 to 1
    rate: float  # patients with more hits than this are better left outside
    most: float  # the largest mean of the hits inside
    least: float  # a region with a lower score could not be accepted


class Tail(NamedTuple):
    score: float
    column: int
    size: int  # the rows on the lower side of the cut
    above: bool


class Finder:
    """Grows a region one condition at a time, from the answers to some questions."""

    def __init__(self, asked: list[Question], data: Recorded) -> None:
        self.asked, self.data = asked, data
        self.answers = np.array([one.of(data[one.variable]) for one in asked])
        self.order = np.argsort(self.answers, axis=1)
        self.sorted = np.take_along_axis(self.answers, self.order, axis=1)

    def within(self, region: Region, rows: Array) -> Array:
        for one in region:
            rows = rows & one.holds(self.data)
        return rows

    def regions(
        self, rows: Array, aim: Callable[[Array], Aim | None], accept: Callable[..., bool]
    ) -> Iterator[Region]:
        """Regions among the rows, the clearest first, each found in what the others leave.

        `aim` is given the rows that are left. `accept` is given a region, its rows and those left.
        """
        while (wanted := aim(rows)) is not None:
            found = (
                (region, members)
                for region in self._candidates(rows, wanted)
                if accept(region, members := self.within(region, rows), rows)
            )
            if (best := next(found, None)) is None:
                return
            yield best[0]
            rows = rows & ~best[1]
            for region in self._other_levels(best[0]):  # far quicker than searching for each
                members = self.within(region, rows)
                if self._score(region, rows, wanted) > 0 and accept(region, members, rows):
                    yield region
                    rows = rows & ~members

    def _other_levels(self, region: Region) -> list[Region]:
        first = region[0].question
        if len(region) > 1 or first.kind != "level":
            return []
        same = (q for q in self.asked if q.variable == first.variable and q.kind == "level")
        return [(Condition(question, 0.0, True),) for question in same]

    def _candidates(self, rows: Array, aim: Aim) -> list[Region]:
        """Promising regions, the best first."""
        empty, tails = self._tails(rows, aim)
        found: dict[Region, float] = {}
        if empty.score > aim.least:
            found[(self._condition(empty, rows),)] = empty.score
        if paths := self._paths((), tails, rows):
            # Each condition of a region leaves some deficit by itself, so few columns need a look.
            few = self._narrowed([tail.column for tail in tails])
            found |= {region: score for p in paths for score, region in few._grown(p, rows, aim)}
        return sorted(found, key=lambda region: -found[region] / WORTH_A_CONDITION ** len(region))

    def _narrowed(self, columns: list[int]) -> "Finder":
        few = copy(self)
        few.asked = [self.asked[j] for j in columns]
        few.answers, few.order, few.sorted = (
            a[columns] for a in (self.answers, self.order, self.sorted)
        )
        return few

    def _paths(self, path: Region, tails: list[Tail], members: Array) -> list[Region]:
        clear = [tail for tail in tails[: BRANCHES[len(path)]] if tail.score > WORTH_A_LOOK]
        return [(*path, self._condition(tail, members)) for tail in clear]

    def _grown(self, path: Region, rows: Array, aim: Aim) -> Iterator[tuple[float, Region]]:
        """The best region with one more condition, and those inside the most depleted tails."""
        members = self.within(path, rows)
        empty, tails = self._tails(members, aim)
        if empty.score > aim.least:
            yield self._polished((*path, self._condition(empty, members)), rows, aim)
        for longer in self._paths(path, tails, members):
            yield from self._grown(longer, rows, aim)

    def _polished(self, region: Region, rows: Array, aim: Aim) -> tuple[float, Region]:
        """The region with each condition chosen again, given the others; and its score."""
        for _ in range(len(region) * (len(region) > 1)):
            others = self.within(region[1:], rows)
            empty = self._tails(others, aim)[0]
            again = self._condition(empty, others) if empty.score > 0 else region[0]
            region = (*region[1:], again)
        for one in region:  # drop those that no longer earn their place
            rest = tuple(other for other in region if other is not one)
            if rest and self._score(rest, rows, aim) * WORTH_A_CONDITION > self._score(
                region, rows, aim
            ):
                return self._polished(rest, rows, aim)
        return self._score(region, rows, aim), region

    def _score(self, region: Region, rows: Array, aim: Aim) -> float:
        """0 unless the region meets the aim."""
        members = self.within(region, rows)
        size, hits = members.sum(), aim.hits[members].sum()
        return (aim.rate * size - hits) * (hits <= aim.most * size)

    def _tails(self, rows: Array, aim: Aim) -> tuple[Tail, list[Tail]]:
        """The best tail that meets the aim; and the columns' most depleted, the worst first."""
        order, values, n = self.order, self.sorted, int(rows.sum())
        best = Tail(0.0, 0, 0, False)
        if n < 2:
            return best, []
        if n < len(rows):
            kept = rows[order]
            order, values = order[kept].reshape(-1, n), values[kept].reshape(-1, n)
        hits, size = aim.hits[order[:, :-1]].cumsum(axis=1), np.arange(1.0, n)
        total, cuts = aim.hits[rows].sum(), values[:, :-1] < values[:, 1:]
        for above, meets in (
            (False, hits <= aim.most * size),
            (True, hits >= total - aim.most * (n - size)),
        ):
            column, place = np.nonzero(meets & cuts)
            score = aim.rate * size[place] - hits[column, place]
            score = aim.rate * n - total - score if above else score
            if len(score) and score.max() > best.score:
                i = score.argmax()
                best = Tail(score[i], column[i], place[i] + 1, above)
        hits -= total / n * size
        hits *= cuts
        hits /= np.maximum(np.sqrt(size * (1 - size / n)) * aim.hits[rows].std(), LEAST_ERROR)
        at = np.abs(hits).argmax(axis=1)
        excess = hits[np.arange(len(hits)), at]
        columns = np.argsort(-np.abs(excess), kind="stable")[:COMBINED].tolist()
        return best, [Tail(abs(excess[j]), j, at[j] + 1, bool(excess[j] > 0)) for j in columns]

    def _condition(self, tail: Tail, rows: Array) -> Condition:
        """The tail as a condition. Its cut may move in by a few patients, to be a round number."""
        asked, values = self.asked[tail.column], np.sort(self.answers[tail.column, rows])
        if isinstance(labels := self.data[asked.variable], Labels) and asked.kind == "level":
            others = [one for one in labels.used().levels if one != asked.level]
            if len(others) == 1 and not tail.above:  # name the level that it is
                return Condition(replace(asked, level=others[0]), 0.0, True)
        slack = min(4, (len(values) - tail.size if tail.above else tail.size) // 10)
        slack *= bool((values % 1).any())  # whole numbers are round already
        low = values[tail.size - 1 - slack * (not tail.above)]
        high = values[tail.size + slack * tail.above]
        near = values[tail.size - 1] if tail.above else values[tail.size]
        return Condition(asked, roundest(low, high, near), tail.above)
