"""Checks of single arguments."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import MomlError


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    """`value`, if it is one of the allowed names."""
    if not isinstance(value, str) or value not in allowed:
        raise MomlError(f"{name}={value!r} is not known. Use {' or '.join(map(repr, allowed))}.")
    return value


def flag(name: str, value: Any) -> bool:
    """`value`, if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise MomlError(f"{name}={value!r} is not a flag. Use True or False.")
    return bool(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    """`value`, if it is a whole number within the bounds."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise MomlError(f"{name}={value!r} cannot be used. Give a whole number, {least} to {most}.")
    return int(value)


def share(name: str, value: Any) -> float:
    """`value`, if it is between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MomlError(f"{name}={value!r} cannot be used. Give a share such as 0.95.")
    return float(value)
