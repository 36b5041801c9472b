"""The caller's names, which a formula may use as constants and functions."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

Scope = Mapping[str, Any]


def caller_scope(depth: int) -> Scope:
    """The names visible `depth` frames above the function that calls this one.

    Examples
    --------
    >>> def peek():
    ...     return caller_scope(1)["cutoff"]
    >>> cutoff = 50
    >>> peek()
    50
    """
    frame = sys._getframe(depth + 1)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def look_up(name: str, scope: Scope | None) -> Any:
    """What a name such as `cutoff` or `settings.cutoff` means in the scope, or None."""
    first, *rest = name.split(".")
    found = (scope or {}).get(first)
    for part in rest:
        found = getattr(found, part, None)
    return found
