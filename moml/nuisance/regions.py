"""A search for readable regions of patients in which something all but never happens."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..data.conditions import Condition, Question, Recorded, Region, narrowed, roundest
from ..data.table import Labels

DEPTH = 3  # conditions in a region
WORTH_A_CONDITION = 1.2  # a further condition must raise the score by this factor
WORTH_A_LOOK = 3.0  # the deficit, in standard errors, of a tail that may hold a region


@dataclass(frozen=True)
class Aim:
    """Find many patients with few hits: the most of `rate` * patients - hits."""

    hits: Array  # (n,) from 0 to 1
    rate: float  # patients with more hits than this are better left outside
    most: float  # the largest mean of the hits inside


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
                empty = wanted.hits[members].sum() < wanted.most * members.sum()
                if empty and accept(region, members, rows):
                    yield region
                    rows = rows & ~members

    def _other_levels(self, region: Region) -> list[Region]:
        first = region[0].question
        if len(region) > 1 or first.kind != "level":
            return []
        same = (q for q in self.asked if q.variable == first.variable and q.kind == "level")
        return [(Condition(question, 0.0, True),) for question in same]

    def _candidates(self, rows: Array, aim: Aim) -> list[Region]:
        """The best region with one condition, with two and so on; the best of them first."""
        path: Region = ()
        found: list[tuple[float, Region]] = []
        for depth in range(DEPTH):
            members = self.within(path, rows)
            if members.sum() < 2:
                break
            empty, thin = self._tails(members, aim)
            if empty.score > 0:
                score, region = self._polished((*path, self._condition(empty, members)), rows, aim)
                found.append((score / WORTH_A_CONDITION ** len(region), region))
            if thin.score < WORTH_A_LOOK or depth == DEPTH - 1:
                break
            path = (*path, self._condition(thin, members))
        return [region for _, region in sorted(found, key=lambda pair: -pair[0])]

    def _polished(self, region: Region, rows: Array, aim: Aim) -> tuple[float, Region]:
        """With each earlier condition chosen again, given the others; and its score."""
        for _ in range(len(region) * (len(region) > 1)):
            others = self.within(region[1:], rows)
            empty = self._tails(others, aim)[0] if others.sum() > 1 else None
            again = self._condition(empty, others) if empty and empty.score > 0 else region[0]
            region = (*region[1:], again)
        tidy: Region = ()
        for i, one in enumerate(region):
            rest = self.within((*tidy, *region[i + 1 :]), rows)
            if self.within((one,), rest).sum() < rest.sum():
                tidy = narrowed(tidy, one, self.data)
        members = self.within(tidy, rows)
        return aim.rate * members.sum() - aim.hits[members].sum(), tidy or region

    def _tails(self, rows: Array, aim: Aim) -> tuple[Tail, Tail]:
        """Over all columns and cuts: the best tail that meets the aim, and the most depleted."""
        order, values, n = self.order, self.sorted, int(rows.sum())
        if n < len(rows):
            kept = rows[order]
            order, values = order[kept].reshape(-1, n), values[kept].reshape(-1, n)
        hits, size = aim.hits[order[:, :-1]].cumsum(axis=1), np.arange(1.0, n)
        total, cuts = aim.hits[rows].sum(), values[:, :-1] < values[:, 1:]
        best = Tail(0.0, 0, 0, False)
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
        hits /= np.sqrt(size * (1 - size / n)) * (aim.hits[rows].std() or 1)
        j, at = divmod(int(np.abs(hits).argmax()), n - 1)
        return best, Tail(abs(hits[j, at]), j, at + 1, bool(hits[j, at] > 0))

    def _condition(self, tail: Tail, rows: Array) -> Condition:
        """The tail as a condition. Its cut may move in by a few patients, to be a round number."""
        asked, values = self.asked[tail.column], np.sort(self.answers[tail.column, rows])
        if isinstance(labels := self.data[asked.variable], Labels) and asked.kind == "level":
            others = [one for one in labels.used().levels if one != asked.level]
            if len(others) == 1 and not tail.above:  # name the level that it is
                return Condition(replace(asked, level=others[0]), 0.0, True)
        slack = min(4, (len(values) - tail.size if tail.above else tail.size) // 10)
        low = values[tail.size - 1 - slack * (not tail.above)]
        high = values[tail.size + slack * tail.above]
        near = values[tail.size - 1] if tail.above else values[tail.size]
        return Condition(asked, roundest(low, high, near), tail.above)
