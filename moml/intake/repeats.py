"""Rows that repeat beyond chance, and so are one patient or one household."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import exp, log, prod

import numpy as np
import pandas as pd

from ..arrays import Array, spread_of
from ..data.labels import listing, tidy
from ..data.table import Labels, Table, Values
from ..formula.plan import IDENTIFIER
from .study import Study
from .ties import Groups, any_keys, as_numbers, chance_agreement, row_keys, surprise, tie_rate

UNIT = re.compile(
    r"(?i)(^|[\W_])(hh|house(hold)?|fam(ily)?|cluster|village|clinic|school|site|person"
    r"|participant|usubjid)_?(id|no|nr|number)?$"
)
EVIDENCE = 13.0  # minus the log of the chance of a false sign: about two in a million
FEWEST = 12  # groups; fewer are more likely strata or doses, and too few for folds
FEWEST_REPEATED = 5  # without an identifier, fewer may be coincidences
VISITS = 20  # the most rows that are usual for one patient
STRAY = 0.4  # rows of a group may differ in arm this often, relative to chance, as keys collide
DETERMINED = 1 / 3  # if similar patients differ in arm less than this, covariates explain the arm
SCREENED = 20_000  # rows of a large study on which a column is tried first
COMPARED = 2_000  # groups among which the most similar is sought


@dataclass(frozen=True)
class Repeats:
    """Each row's cluster, and a phrase that says how they were found."""

    cluster: Array
    phrase: str


def find_repeats(
    study: Study, table: Table, covariates: Mapping[str, Values], taken: Collection[str | None]
) -> Repeats | None:
    """The clusters that the rows plainly form, if any. `taken` columns have other roles."""
    search = _Search(study, covariates)
    others = dict(_other_columns(table, {*taken, *covariates}))
    named = [name for name in others if IDENTIFIER.search(name) or UNIT.search(name)]
    found = [search.by_identifier(name, others[name]) for name in named]
    if not any(found):
        found = [search.by_column(name, others[name]) for name in others if name not in named]
        found.append(search.by_covariates())
    best = min(filter(None, found), key=lambda one: one.cluster.max(), default=None)
    return best or search.by_copies() or search.by_multiples()


def _other_columns(table: Table, taken: Collection[str | None]) -> Iterator[tuple[str, pd.Series]]:
    """The columns and named index levels that have no role."""
    frame = table.frame
    for j, label in enumerate(frame.columns.tolist()):
        if tidy(label) not in taken:
            yield tidy(label), frame.iloc[:, j]
    for j, label in enumerate(frame.index.names):
        if label is not None and tidy(label) not in table.headers:
            yield tidy(label), frame.index.get_level_values(j).to_series()


def _some(keys: Array) -> Array | slice:
    """About `SCREENED` rows, chosen by value so that equal keys stay together."""
    if len(keys) <= SCREENED:
        return slice(None)
    return np.flatnonzero(row_keys([keys], len(keys)) < np.uint64(2**64 // len(keys) * SCREENED))


class _Search:
    """The signs that rows belong together. Each gives the clusters, or None."""

    def __init__(self, study: Study, covariates: Mapping[str, Values]) -> None:
        self.study, self.arm, self.k = study, study.arm, study.k
        self.columns = {name: as_numbers(values) for name, values in covariates.items()}
        self.measured = [name for name, one in covariates.items() if not isinstance(one, Labels)]
        self.chance = chance_agreement(study.arm)

    @cached_property
    def alike(self) -> Groups:
        """The rows with identical covariates."""
        return Groups.of(row_keys(self.columns.values(), self.study.n))

    @cached_property
    def cells(self) -> Groups:
        """The rows with identical covariates and arm."""
        return self.alike.split(self.arm)

    def by_identifier(self, name: str, series: pd.Series) -> Repeats | None:
        """A column named like an identifier, whose rows share their arm or their covariates."""
        groups = Groups.of(any_keys(series))
        if not self._usable(groups, 1):
            return None
        same = np.median(groups.sizes) <= VISITS and self._constant_covariates(groups)
        if same or self._share_arms(groups, self.chance):
            return _found(groups, f"column {name}", same)
        return None

    def by_column(self, name: str, series: pd.Series) -> Repeats | None:
        """Any other column whose rows share an arm that its neighbouring values do not.

        A dose has one arm for each value too, but the next value up has the same one.
        """
        keys = any_keys(series)
        rows = _some(keys) if series.dtype.kind in "iuf" else slice(None)
        groups = Groups.of(keys[rows])
        if groups.count < 2 * FEWEST or not groups.links or np.median(groups.sizes) > VISITS:
            return None
        agreement = groups.agreement(self.arm[rows], self.k)
        if 0.02 < agreement < 0.98:
            return None
        groups = Groups.of(keys)
        if not self._usable(groups):
            return None
        same = self._constant_covariates(groups)
        if agreement < 0.5:  # a crossover, in which no one has an arm twice
            plain = same and groups.links * surprise(1 - agreement, 1 - self.chance) > EVIDENCE
        elif _counted_off(groups, keys, series.dtype.kind in "iuf"):
            plain = self._unexplained(groups)
        else:
            values = series.iloc[groups.one_each(np.arange(len(keys)))]
            values = values if series.dtype.kind in "iufmM" else values.map(str)
            order = np.argsort(values.to_numpy(), kind="stable")
            shares = self._shares(groups)[order[~np.isnan(groups.one_each(keys))[order]]]
            next_up = float((shares[1:] * shares[:-1]).sum(axis=1).mean())
            plain = self._unexplained(groups, next_up)
        return _found(groups, f"column {name}", same) if plain else None

    def by_covariates(self) -> Repeats | None:
        """Rows that share an arm and all their covariates, or those that do not vary in time."""
        found = []
        for names in dict.fromkeys([tuple(self.columns), *self._baselines()]):
            groups = self.alike
            if len(names) < len(self.columns):
                groups = Groups.of(row_keys((self.columns[one] for one in names), self.study.n))
            if (
                self._usable(groups)
                and self._share_arms(groups, self.chance)
                and self._tied_beyond_chance(groups, names)
                and self._unexplained(groups)
            ):
                which = "covariates" if groups is self.alike else listing(names, 3).replace("'", "")
                found.append((groups.count, _found(groups, f"identical {which}")))
        # Fewer covariates merge a few patients by chance: they must merge many to be preferred.
        return next((one for n, one in found if 0.9 * n <= min(n for n, _ in found)), None)

    def by_copies(self) -> Repeats | None:
        """Rows with equal outcomes that are equal in all else, as nearly equal ones are not."""
        y = self.study.y
        if not self.alike.links or self.study.endpoint.kind == "binary":
            return None
        copies = self.cells.split(y)
        seen = ~np.isnan(copies.one_each(y))
        if np.count_nonzero(copies.sizes[seen] > 1) < FEWEST_REPEATED:
            return None
        if copies.count == self.cells.count and not self._tied_beyond_chance(copies, self.columns):
            return None  # the outcome may be a function of the covariates
        values = np.unique(copies.one_each(y)[seen], return_inverse=True)[1]
        cell, sizes = copies.one_each(self.cells.codes)[seen], copies.sizes[seen]
        lone = np.bincount(values)[values] == 1  # values that only one cell has
        own = np.count_nonzero(lone & (sizes > 1))
        tied = own + np.count_nonzero(np.bincount(values) > 1)
        in_order = cell[lone][np.argsort(values[lone])]
        near = (np.count_nonzero(in_order[1:] == in_order[:-1]) + 1) / (len(in_order) + 1)
        if own < FEWEST_REPEATED or tied * surprise(own / tied, min(2 * near, 1)) < EVIDENCE:
            return None
        groups = Groups.of(np.where(np.isnan(y), np.nan, copies.codes))
        return _found(groups, "identical rows") if self._usable(groups) else None

    def by_multiples(self) -> Repeats | None:
        """Covariates too coarse to tell patients apart, with every count a multiple of one number.

        So are the counts of a balanced design, but there the arms of like rows do not agree.
        """
        if not self.alike.links or not self._usable(self.cells):
            return None
        each = int(np.gcd.reduce(self.cells.sizes))
        if self.cells.count * log(each) < EVIDENCE or np.ptp(self.alike.sizes) == 0:
            return None
        similar = self._similar_agreement(self.alike)
        if self.alike.agreement(self.arm, self.k) <= self.chance or self._determined(similar):
            return None
        return _found(self.cells, "identical covariates and arm", False)

    def _baselines(self) -> Iterator[tuple[str, ...]]:
        """Sets of covariates that may be constant within patients, grown from the likeliest."""
        anchors = []
        for name in self.measured if len(self.columns) > 1 else ():
            rows = _some(self.columns[name])
            groups = Groups.of(self.columns[name][rows])
            if groups.count >= FEWEST and groups.links >= FEWEST_REPEATED:
                share = groups.agreement(self.arm[rows], self.k)
                if (evidence := groups.links * surprise(share, self.chance)) > EVIDENCE / 4:
                    anchors.append((evidence, name))
        for _, anchor in sorted(anchors, reverse=True)[:2]:
            yield self._grown(anchor)

    def _grown(self, anchor: str) -> tuple[str, ...]:
        """Add, finest first, the covariates that part rows on different arms but leave repeats."""
        rows = _some(self.columns[anchor])
        columns, arm = {name: one[rows] for name, one in self.columns.items()}, self.arm[rows]
        groups, names = Groups.of(columns[anchor]), {anchor}
        for name in sorted(columns, key=lambda one: -len(pd.unique(columns[one]))):
            finer = groups.split(columns[name])
            kept = finer.sizes[finer.sizes > 1].sum() / groups.sizes[groups.sizes > 1].sum()
            strays = [1 - one.agreement(arm, self.k) for one in (finer, groups)]
            if finer.count == groups.count or (kept > 0.8 and strays[0] < 0.9 * strays[1]):
                groups, names = finer, names | {name}
        return tuple(name for name in columns if name in names)

    def _usable(self, groups: Groups, repeated: int = FEWEST_REPEATED) -> bool:
        """Whether there are many groups, enough of them repeated, and none that is vast."""
        many = groups.count >= FEWEST and groups.repeated >= repeated
        return many and groups.sizes.max() <= self.study.n / 5

    def _share_arms(self, groups: Groups, chance: float) -> bool:
        share = groups.agreement(self.arm, self.k)
        trials = min(groups.links, 4 * groups.repeated)  # a large group is still one sign
        return 1 - share <= STRAY * (1 - chance) and trials * surprise(share, chance) > EVIDENCE

    def _constant_covariates(self, groups: Groups) -> bool:
        """Whether half the covariates or more are constant within groups, beyond chance."""
        rows = np.flatnonzero(groups.sizes[groups.codes] > 1)
        rows = rows[_some(groups.codes[rows])] if len(rows) > SCREENED else rows
        some, evidence = Groups.of(groups.codes[rows]), []
        for column in self.columns.values():
            if some.split(column[rows]).links >= 0.95 * some.links:
                evidence.append(-some.links * log(tie_rate(column[:: 1 + len(column) // SCREENED])))
        return 2 * len(evidence) >= len(self.columns) and sum(evidence) > EVIDENCE

    def _tied_beyond_chance(self, groups: Groups, names: Collection[str]) -> bool:
        """Whether far more groups repeat than the covariates' coarseness would make."""
        if not set(names) & set(self.measured):
            return False
        rate = prod(tie_rate(groups.one_each(self.columns[name])) for name in names)
        return groups.repeated / groups.count > 2 * rate * groups.count

    def _unexplained(self, groups: Groups, chance: float = 0.0) -> bool:
        """Whether rows of a group share an arm far more than rows of similar groups do."""
        chance = max(chance, self.chance, self._similar_agreement(groups))
        return not self._determined(chance) and self._share_arms(groups, chance)

    def _determined(self, agreement: float) -> bool:
        return 1 - agreement < DETERMINED * (1 - self.chance)

    def _shares(self, groups: Groups) -> Array:
        return groups.table(self.arm, self.k) / groups.sizes[:, None]

    def _similar_agreement(self, groups: Groups) -> float:
        """How often a group has the arm of its nearest, by covariates or by predicted arm."""
        if not self.study.z.shape[1]:
            return 0.0
        # A sum of hashes puts the groups in an order that the rows' own does not affect.
        keys = np.zeros(groups.count, dtype=np.uint64)
        np.add.at(keys, groups.codes, row_keys([*self.columns.values(), self.arm], self.study.n))
        chosen = np.random.default_rng(0).permutation(np.argsort(keys))[:COMPARED]
        rows = np.flatnonzero(np.isin(groups.codes, chosen))
        z = pd.DataFrame(self.study.z[rows]).groupby(groups.codes[rows]).mean().loc[chosen]
        x, shares = z.to_numpy(), self._shares(groups)[chosen]
        spaces = [(x - x.mean(axis=0)) / spread_of(x)]
        if len(x) >= 3 * x.shape[1]:
            spaces.append(spaces[0] @ np.linalg.lstsq(spaces[0], shares, rcond=None)[0])
        return max(float((shares * shares[_nearest(one)]).sum(axis=1).mean()) for one in spaces)


def _counted_off(groups: Groups, keys: Array, numbers: bool) -> bool:
    """Whether the values are spread too evenly for a measurement, as numbered households are."""
    if np.ptp(groups.sizes) == 0:
        return groups.count >= 4 * FEWEST
    unbroken = numbers and np.ptp(keys) == groups.count - 1 and not (keys % 1).any()
    return bool(unbroken and groups.count * exp(-groups.sizes.mean()) > EVIDENCE)


def _nearest(points: Array) -> Array:
    distance = ((points**2).sum(axis=1) - 2 * points @ points.T).round(9)
    np.fill_diagonal(distance, np.inf)
    return distance.argmin(axis=1)


def _found(groups: Groups, source: str, patients: bool = True) -> Repeats:
    patients = bool(patients and np.median(groups.sizes) <= VISITS / 2)
    what = "patients with repeated rows" if patients else "groups of related rows"
    return Repeats(pd.factorize(groups.codes)[0], f"{groups.count:,} {what}, by {source}")
