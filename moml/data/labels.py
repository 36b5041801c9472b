"""Names, labels and decimals as people type them: tidying, comparing and quoting."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Array, blocks
from ..errors import MomlError

# A byte-order mark read as Windows-1252 also leaves the first header in its quotes.
INVISIBLE = re.compile('^ï»¿(?:"(.*)"$)?|[\ufeff\u200b\u2060]')
NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?)", re.I)
UNSEEN = re.compile(r"[\x00-\x20\xad]|\.$")
RESERVED = ("and", "or", "not", "in", "TRUE", "True", "FALSE", "False", "NA")
LOGICAL = {"true": 1.0, "false": 0.0}
PADDING = re.compile(r"^\+?0*(?=[0-9.]+$)|(?<=[0-9])\.0+$")  # what 01 and 1.0 add to 1
SINGLE_PRECISION = 2.0**-23  # two numbers that float32 cannot tell apart name the same level
SINGLE_DIGITS = 6  # every decimal this short survives float32
TYPED_DIGITS = 10  # a float32 with no more digits than this, such as 1234.5625, may be meant
TEXT_ERROR = 64  # the most that writing 15 digits moves a float64, in units of its last bit


def tidy(name: Any) -> str:
    """Text without invisible characters or outer spaces, and with plain single inner spaces."""
    text = str(name)
    if not text.isascii():
        text = unicodedata.normalize("NFC", INVISIBLE.sub(r"\1", text))
    return " ".join(text.split())


def plain(label: Any) -> Any:
    """A label as a Python bool, int, float or str. A whole number is an int."""
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, int | np.integer):
        return int(label)
    if isinstance(label, np.float32 | np.float16):
        label = float(str(label))
    if isinstance(label, Real | Decimal):
        return int(float(label)) if float(label).is_integer() else float(label)
    return str(decoded(label, "A label"))


def decoded(value: Any, subject: str) -> Any:
    """Bytes as text, and anything else as it is."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise MomlError(
            f"{subject} has the bytes {bytes(value)!r}, which are not UTF-8. Read the file with "
            "its encoding, as in encoding='latin-1', or decode them with .str.decode('latin-1')."
        ) from None


def typed(x: Array) -> Array:
    """Floats as float64, with each float32 or float16 as the decimal that it stands for.

    A float32 that was already widened is known by its bits, whatever the other values are.

    Examples
    --------
    >>> typed(np.array([1.2999999523162842, 1234.5625, 1 / 3])).tolist()
    [1.3, 1234.5625, 0.3333333333333333]
    """
    if x.itemsize < 8:
        return np.concatenate([_shortest(x[rows]) for rows in blocks(len(x))])
    x = x.astype(np.float64, copy=False)
    bits = x.view(np.uint64)
    narrow = [(bits[b] + TEXT_ERROR) & (2**29 - 1) <= 2 * TEXT_ERROR for b in blocks(len(x))]
    places = np.flatnonzero(np.concatenate(narrow))
    if not len(places) or not len(places := places[np.floor(x[places]) < x[places]]):
        return x
    x = x.copy()
    with np.errstate(all="ignore"):
        for b in blocks(len(places)):
            x[places[b]] = _unwidened(x[places[b]])
    return x


def typed_number(value: Any) -> float:
    """One number, as the decimal that was typed."""
    return float(typed(np.array([float(plain(value))]))[0])


def _unwidened(x: Array) -> Array:
    """Of numbers that are nearly a float32, those too long to have been typed as their decimal."""
    single = x.astype(np.float32)
    decimal, power = _shortest(single), np.floor(np.log10(np.abs(x))).astype(np.int32) + 1
    shifted = np.ldexp(single, TYPED_DIGITS - power)  # whole if its digits end by then
    long = (np.floor(shifted) < shifted) & (np.abs(np.frexp(single)[0]) > 0.5)
    digits = decimal * 10.0 ** (SINGLE_DIGITS - power)
    return np.where(long & ((single == x) | (np.abs(digits - np.rint(digits)) < 1e-6)), decimal, x)


def _shortest(x: Array) -> Array:
    """The shortest decimals that round to these narrow floats."""
    wide = x.astype(np.float64)
    coarse = _grids(x.dtype)[np.frexp(x)[1]]
    with np.errstate(all="ignore"):
        first, second = (np.rint(wide * grid) / grid for grid in (coarse, coarse * 10))
        found = np.where(first.astype(x.dtype) == x, first, second)
        rest = (found.astype(x.dtype) != x) & (x == x)
    found[rest] = x[rest].astype(str).astype(np.float64)
    return found


@cache
def _grids(dtype: np.dtype) -> Array:
    """By binary exponent, the most decimal places that are coarser than the type, as 10 ** places.

    At most one decimal with so many places rounds to a given float, and one with a further place
    does. The entry is NaN where that power of ten is not exact.
    """
    info, exponents = np.finfo(dtype), np.r_[0:200, -200:0]
    step = np.maximum(exponents - 1, info.minexp) - info.nmant
    places = np.ceil(-step * math.log10(2)).astype(int) - 1
    return np.array([float(10**one) if 0 <= one < 22 else np.nan for one in places.tolist()])


def as_number(label: Any) -> float | None:
    """The number that a plain label spells, or None."""
    if not isinstance(label, str):
        return float(label)
    text = tidy(label).replace("\N{MINUS SIGN}", "-")
    return float(text) if NUMBER.fullmatch(text) else LOGICAL.get(text.lower())


def in_order(labels: Sequence[Any]) -> list[int]:
    """The positions that sort plain labels: numbers first, then text."""
    keys = [(1, tidy(one)) if isinstance(one, str) else (0, one) for one in labels]
    return sorted(range(len(keys)), key=keys.__getitem__)


def position(label: Any, levels: Sequence[Any]) -> int | None:
    """Which level a label is. Stray spaces do not count, and 1 is the only level spelt "1"."""
    label = plain(label)
    if label in levels:
        return levels.index(label)
    if isinstance(label, str):
        number, text = as_number(label), tidy(label)
        same = [tidy(one) == text if isinstance(one, str) else _same(one, number) for one in levels]
    else:
        same = [_same(as_number(one), label) for one in levels]
    return same.index(True) if sum(same) == 1 else None


def _same(a: float | None, b: float | None) -> bool:
    """Whether two numbers are equal or, if both are fractions, as near as float32 can tell."""
    if a is None or b is None:
        return False
    return a == b or (a % 1 > 0 and b % 1 > 0 and math.isclose(a, b, rel_tol=SINGLE_PRECISION))


def check_spellings(name: str, labels: Sequence[Any], remedy: str = "") -> None:
    """Refuse two labels that may be one, and a label that may be two.

    The texts "1.1" and "1.10" are two, as they are in numbered lists and diagnostic codes.
    """
    texts = [one for one in labels if isinstance(one, str)]
    seen: dict[Any, Any] = {one: one for one in labels if not isinstance(one, str)} if texts else {}
    mixed = bool(seen)
    for label in texts:
        if "\N{REPLACEMENT CHARACTER}" in label:
            raise MomlError(
                f"Column {name!r} has the value {label!r}, in which a letter was lost when the "
                "file was decoded, so different values may have become one. Read the file again "
                "with its encoding, as in encoding='latin-1', or correct the spelling."
            )
        key = UNSEEN.sub("", unicodedata.normalize("NFKC", tidy(label)).casefold())
        key = PADDING.sub("", key) if NUMBER.fullmatch(key) else key
        if key in seen:
            raise two_spellings(name, seen[key], label, remedy)
        if mixed and (number := as_number(label)) in seen:
            raise two_spellings(name, seen[number], label, remedy)
        seen[key] = label


def two_spellings(name: str, first: Any, second: Any, remedy: str = "") -> MomlError:
    """The error for two labels that may be one."""
    alike = len({unicodedata.normalize("NFC", str(one)) for one in (first, second)}) == 1
    quote = ascii if alike else repr
    return MomlError(
        f"Column {name!r} has both {quote(first)} and {quote(second)}, which differ only by case, "
        "spaces, a full stop, zeros or how they are stored. Use one spelling, or rename one if "
        f"they really differ.{remedy}"
    )


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, quoted."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest name, if one is near."""
    folded = {one.casefold(): one for one in names}
    near = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


def spelt(name: str) -> str:
    """A column's name as it is written in a formula."""
    bare = re.fullmatch(r"[^\W\d][\w.]*", name) and name not in RESERVED
    return name if bare else f"`{name.replace('`', '``')}`"
