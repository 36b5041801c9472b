"""What each source column is, decided on the fitted rows and enforced on new ones."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MomlError
from ..limits import MAX_LEVELS, MAX_MAGNITUDE
from .labels import (
    LOGICAL,
    NUMBER,
    as_number,
    check_spellings,
    listing,
    plain,
    position,
    spelt,
    tidy,
    typed,
)
from .table import MISSING_CODES, Labels, Table, Values, as_labels, gaps

DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/. ])(\d\d?|[a-z]{3,9})\3\d\d(\d\d)?|\d\d?[a-z]{3}\d{4}"
    r"|[a-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d(:\d\d)?)([ t].*)?",
    re.I,
)
FORMATTED_NUMBER = re.compile(r"[-+(]?[$€£]? ?\d[\d.,' ]*[%$€£)]?")
THOUSANDS = re.compile(r"\D*[1-9]\d{0,2}(,\d{3})+(\.\d*)?\D*")
GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.I | re.A)
MEASUREMENT = re.compile(r"[<>≤≥=~ ]*-?[\d.,]*\d ?[^\d]{0,10}")
ZERO_PADDED = re.compile(r"0\d")
# A categorical with more numbers than this may be a measurement. Value labels leave numbers among
# text, which is suspect sooner: beyond the months, or a scale of 0 to 10.
FEW_CODES, FEW_AMONG_TEXT = 20, 12


@dataclass(frozen=True)
class Variable:
    """A source column: numbers, or categories if it has `levels`."""

    name: str
    levels: tuple[Any, ...] | None = None
    ordered: bool = False
    fill: Any = None  # the number or level that replaces a missing value; None: nothing does
    logical: bool = False  # it was true or false when fitted, and is read as 1 or 0

    def read(self, table: Table) -> Values:
        """The column as this kind of variable, with its gaps."""
        if self.levels is None:
            x = numbers(table, self.name)
            if self.logical and (bad := (x != 0) & (x != 1) & (x == x)).any():
                raise MomlError(
                    f"Column {self.name!r} was true or false when fitted, but is {x[bad][0]:g} in "
                    f"{table.where(bad)}. Code it as True and False, or as 1 and 0."
                )
            return x
        found = as_labels(table.column(self.name))
        codes = recode(found, self.levels, f"Column {self.name!r}")
        return Labels(codes, self.levels, ordered=self.ordered)

    def filled(self, values: Values) -> Values:
        """The values with `fill` in their gaps."""
        if not isinstance(values, Labels):
            return np.where(np.isnan(values), self.fill, values)
        code = values.levels.index(self.fill)
        return replace(values, codes=np.where(values.codes < 0, code, values.codes))

    def imputing(self, table: Table, category: bool) -> "Variable":
        """With the column's median as `fill`, or its mode if it is categorical or two-valued."""
        values = self.read(table)
        seen = values[~gaps(values)]
        if gaps(values).all():
            raise no_values(self.name)
        if isinstance(seen, Labels) or category or np.isin(seen, (seen.min(), seen.max())).all():
            labels = as_labels(seen)
            return replace(self, fill=labels.levels[int(labels.counts().argmax())])
        return replace(self, fill=float(np.median(seen)))


def no_values(name: str) -> MomlError:
    """The error for an empty column."""
    return MomlError(f"Column {name!r} has no values. Leave it out, or check how it was read.")


def describe(table: Table, name: str, category: bool = False, measured: bool = False) -> Variable:
    """Decide what a column is.

    `category` says that the formula uses it as labels, and `measured` that it computes with it.
    """
    found = table.column(name)
    if not isinstance(found, Labels):
        return Variable(name)
    if not found.declared and (_is_numbered(found) if category else _is_numeric(name, found)):
        truths = [tidy(one).lower() in LOGICAL for one in found.levels if one not in MISSING_CODES]
        return Variable(name, logical=bool(truths) and all(truths))
    if measured and not category and _many_numbers(found):
        return Variable(name)
    if len(found.levels) > MAX_LEVELS:
        found = found.used()
    if not _are_genotypes(found.levels):
        check_labels(name, found)
    elif not found.declared:
        remedy = f" If they are genotypes, say so with data[{name!r}].astype('category')."
        check_spellings(name, found.levels, remedy)
    check_levels(f"Column {name!r}", found)
    levels = tuple(tidy(one) if isinstance(one, str) else one for one in found.levels)
    return Variable(name, tuple(dict.fromkeys(levels)), found.ordered)


def _many_numbers(found: Values) -> list[Any]:
    """The levels of a categorical that are numbers, if they are too many to be surely codes."""
    if not isinstance(found, Labels) or not found.declared or len(found.levels) <= FEW_AMONG_TEXT:
        return []
    levels = found.used().levels
    counted = [one for one in levels if as_number(one) is not None]
    if any(isinstance(one, str) and ZERO_PADDED.match(one) for one in counted):
        return []
    texts = len(levels) - len(counted)
    labelled = texts or any(isinstance(one, float) for one in counted)
    return counted if len(counted) > max(FEW_AMONG_TEXT if labelled else FEW_CODES, texts) else []


def check_categorical(name: str, found: Values) -> None:
    """Refuse a categorical that may be a measurement, as SPSS and Stata's value labels leave."""
    if isinstance(found, Labels) and (counted := _many_numbers(found)):
        texts = [one for one in found.used().levels if as_number(one) is None]
        raise MomlError(
            f"Column {name!r} is a categorical of {len(counted):,} numbers"
            + (f" and {listing(texts, 3)}" if texts else "")
            + ", which would each get their own effect. If it is a measurement, convert it to "
            "numbers; pandas keeps those of an SPSS or Stata file with "
            f"convert_categoricals=False. If they are categories, write C({spelt(name)})."
        )


def _are_genotypes(levels: tuple[Any, ...]) -> bool:
    """Whether the labels are pairs of alleles, as AA, Aa and aa are, and one is a mixed pair."""
    if not all(isinstance(one, str) and GENOTYPE.fullmatch(one) for one in levels):
        return False
    pairs = [pair for one in levels for pair in re.findall(r"(\w)/?(\w)", one)]
    return all(a <= b for a, b in pairs) and any(a < b for a, b in pairs)


def check_labels(name: str, labels: Labels) -> None:
    """Refuse labels that may be one label spelt twice, or a code for a missing value."""
    check_spellings(name, labels.used().levels)
    for level in labels.levels:
        if level in MISSING_CODES and not labels.declared:
            raise MomlError(
                f"Column {name!r} has the value {level!r}, which may mean missing. If it does, "
                "replace it with None; if it is a real level, make the column a categorical."
            )


def check_levels(subject: str, labels: Labels) -> None:
    """Refuse more levels than the limit, and identifiers."""
    counts = labels.counts()
    count, rows = np.count_nonzero(counts), counts.sum()
    if count > MAX_LEVELS or count > max(20, rows / 2) or count == rows >= 10:
        cause = f"the limit is {MAX_LEVELS}" if count > MAX_LEVELS else "most have one or two rows"
        raise MomlError(
            f"{subject} has {count:,} different values in {rows:,} rows, such as "
            f"{labels.levels[int(counts.argmax())]!r}, and {cause}. Leave out an identifier or "
            "free text, convert a measurement to numbers, or merge rare levels."
        )


def numbers(table: Table, name: str) -> Array:
    """A column as finite numbers or NaN, reading text that spells them."""
    found = table.column(name)
    if isinstance(found, Labels):
        found = found.used()
        parsed = [np.nan if one in MISSING_CODES else as_number(one) for one in found.levels]
        if None in parsed:
            raise _not_numbers(name, found.levels[parsed.index(None)], "")
        found = found.spread(typed(np.array(parsed, dtype=np.float64)))
    if np.vdot(found, found) < MAX_MAGNITUDE:  # one quick pass settles the usual case
        return found
    if (wild := np.abs(found) > MAX_MAGNITUDE).any():
        raise MomlError(
            f"Column {name!r} has an infinite or enormous value ({found[wild][0]:g}) in "
            f"{table.where(wild)}. Correct it, or make it missing."
        )
    return found


def recode(found: Labels, levels: tuple[Any, ...], subject: str) -> Array:
    """Each row's position among the fitted levels, or -1 where it is missing."""
    if found.levels == levels:
        return found.codes
    exact = {level: j for j, level in enumerate(levels)}
    moved = []
    for level, count in zip(found.levels, found.counts()):
        j = exact.get(level, -1)
        if j < 0 and count:
            near = position(level, levels)
            if near is None and level not in MISSING_CODES:
                raise MomlError(
                    f"{subject} has the level {plain(level)!r}, which the fitted rows did not "
                    f"have. Use one of {listing(levels, 12)}, or make it missing."
                )
            j = -1 if near is None else near
        moved.append(j)
    return found.spread(moved, -1)


def _is_numbered(found: Labels) -> bool:
    """Whether text labels are all different numbers, and so can be sorted as numbers."""
    labels = [one for one in found.levels if one not in MISSING_CODES]
    spelt_out = all(isinstance(one, str) and NUMBER.fullmatch(tidy(one)) for one in labels)
    return spelt_out and len(set(map(as_number, labels))) == len(set(map(tidy, labels)))


def _is_numeric(name: str, found: Labels) -> bool:
    """Whether undeclared text is numbers. Text that is nearly numbers, or dates, is refused."""
    rows = {one: n for one, n in zip(found.levels, found.counts()) if one not in MISSING_CODES}
    words = [one for one in rows if as_number(one) is None]
    if not words:
        return True
    dates = [one for one in words if DATE.fullmatch(tidy(one))]
    if 2 * len(dates) > len(rows):
        raise MomlError(
            f"Column {name!r} holds dates or times, such as {dates[0]!r}. Turn it into a number, "
            "such as days since enrolment, or leave it out."
        )
    others = [one for one in words if not FORMATTED_NUMBER.fullmatch(tidy(one))]
    numeric = 2 * len(others) < len(rows) or 2 * sum(rows[w] for w in others) < sum(rows.values())
    measured = sum(bool(MEASUREMENT.fullmatch(tidy(one))) for one in others) > 12
    if numeric or measured:
        commas = [one for one in words if "," in one and one not in others]
        hint = f" If its values are categories, write C({spelt(name)})."
        raise _not_numbers(name, (commas or words)[0], hint)
    return False


def _not_numbers(name: str, value: str, hint: str) -> MomlError:
    if "," in value and FORMATTED_NUMBER.fullmatch(tidy(value)):
        if THOUSANDS.fullmatch(tidy(value)):
            remedy = "Read the file with thousands=',', or with decimal=',' for a decimal comma."
        elif "." in value.partition(",")[0]:
            remedy = "Read the file with decimal=',' and thousands='.'."
        else:
            remedy = "Read the file with decimal=',' for a decimal comma, or else thousands=','."
    else:
        remedy = "Replace such values with numbers, or make them missing with na_values=."
    return MomlError(
        f"Column {name!r} should hold numbers but has the text {value!r}. {remedy}{hint}"
    )
