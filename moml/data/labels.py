"""Names and labels as people type them: tidying, comparing and quoting."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from ..errors import MomlError

# A byte-order mark read as Windows-1252 also leaves the first header in its quotes.
INVISIBLE = re.compile('^ï»¿(?:"(.*)"$)?|[\ufeff\u200b\u2060]')
NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?)", re.I)
UNSEEN = re.compile(r"[\x00-\x20\xad]|\.$")
RESERVED = ("and", "or", "not", "in", "TRUE", "True", "FALSE", "False", "NA")
LOGICAL = {"true": 1.0, "false": 0.0}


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
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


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
        same = [tidy(one) == text if isinstance(one, str) else one == number for one in levels]
    else:
        same = [as_number(one) == label for one in levels]
    return same.index(True) if sum(same) == 1 else None


def check_spellings(name: str, labels: Iterable[Any], remedy: str = "") -> None:
    """Refuse two labels that differ only by case or spaces."""
    seen: dict[str, Any] = {}
    for label in labels:
        key = UNSEEN.sub("", unicodedata.normalize("NFKC", tidy(label)).casefold())
        if key in seen:
            pair = seen[key], label
            quote = (
                ascii if len({unicodedata.normalize("NFC", str(p)) for p in pair}) == 1 else repr
            )
            raise MomlError(
                f"Column {name!r} has both {quote(pair[0])} and {quote(pair[1])}, which differ "
                "only by case, spaces, a full stop or how they are stored. Use one spelling, or "
                f"rename one if they really differ.{remedy}"
            )
        seen[key] = label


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
