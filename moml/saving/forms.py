"""The forms that a stored field can have. Each raises ValueError for a value of another.

A size is a sum of numbers and names, such as "1+p". The first value to have a name as its whole
size fixes it, for the rest of that object and for the objects inside it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Sizes = dict[str, int]


def _total(size: str, sizes: Sizes) -> int:
    return sum(int(part) if part.isdigit() else sizes[part] for part in size.split("+"))


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _match(size: str, found: int, sizes: Sizes) -> None:
    if size.isidentifier():
        sizes.setdefault(size, found)
    _require(found == (wanted := _total(size, sizes)), f"a size is {found}, not {wanted}")


def check(form: Any, value: Any, sizes: Sizes) -> None:
    """A form is one of those below, a type, or a tuple with the form of each item."""
    if isinstance(form, tuple):
        for part, item in zip(form, value, strict=True):
            check(part, item, sizes)
    elif callable(form) and not isinstance(form, type):
        form(value, sizes)
    else:
        _require(isinstance(value, form), f"{value!r:.40} is not {form}")


@dataclass(frozen=True)
class Numbers:
    """An array of floats with these sizes, which is finite unless it is `open`."""

    shape: str
    open: bool = False

    def __call__(self, value: Any, sizes: Sizes) -> None:
        _check_array(value, "f", self.shape, sizes)
        _require(self.open or np.isfinite(value).all(), "an array is not finite")


@dataclass(frozen=True)
class Places:
    """An array with these sizes of whole numbers from 0 to below a size; with none, one number."""

    shape: str
    below: str

    def __call__(self, value: Any, sizes: Sizes) -> None:
        value = value if self.shape else np.array(value)
        _check_array(value, "iu", self.shape, sizes)
        _require(((value >= 0) & (value < _total(self.below, sizes))).all(), "a place is too far")


def _check_array(value: Any, kinds: str, shape: str, sizes: Sizes) -> None:
    _require(
        isinstance(value, np.ndarray) and value.dtype.kind in kinds, "an array's type is wrong"
    )
    _require(value.ndim == len(shape.split()), f"an array has the shape {value.shape}")
    for size, found in zip(shape.split(), value.shape):
        _match(size, found, sizes)


@dataclass(frozen=True)
class Maybe:
    form: Any

    def __call__(self, value: Any, sizes: Sizes) -> None:
        if value is not None:
            check(self.form, value, sizes)


@dataclass(frozen=True)
class Each:
    """A tuple or list of one form."""

    form: Any
    length: str = ""

    def __call__(self, value: Any, sizes: Sizes) -> None:
        check(tuple | list, value, sizes)
        if self.length:
            _match(self.length, len(value), sizes)
        for item in value:
            check(self.form, item, dict(sizes))


@dataclass(frozen=True)
class Keyed:
    key: Any
    form: Any

    def __call__(self, value: Any, sizes: Sizes) -> None:
        Each((self.key, self.form))(list(value.items()), sizes)


@dataclass(frozen=True)
class Kind:
    """A kind of stored object: its class today, and the form of each field by its stored name."""

    cls: type
    fields: dict[str, Any]
    sizes: Callable[[Any, Sizes], Sizes] = lambda value, sizes: {}  # known before the fields
    sound: Callable[[Any, Sizes], Any] = lambda value, sizes: None  # after them: False or raises
    attributes: dict[str, str] = field(default_factory=dict)  # where not the stored name

    def attribute(self, stored: str) -> str:
        return self.attributes.get(stored, stored)

    def __call__(self, value: Any, sizes: Sizes) -> None:
        sizes = sizes | self.sizes(value, sizes)
        for name, form in self.fields.items():
            check(form, getattr(value, self.attribute(name)), sizes)
        _require(
            self.sound(value, sizes) is not False, f"the parts of a {self.cls.__name__} do not fit"
        )


class Kinds(dict[str, Kind]):
    """Every kind, by its stored name."""

    def name_of(self, value: Any) -> str | None:
        return next((name for name, kind in self.items() if kind.cls is type(value)), None)


@dataclass(frozen=True)
class Part:
    """An object of one of the named kinds. It is told the sizes k and p, which may be others'."""

    kinds: Kinds = field(repr=False, compare=False)
    names: str
    k: str = "k"
    p: str = "p"

    def __call__(self, value: Any, sizes: Sizes) -> None:
        name = self.kinds.name_of(value) or type(value).__name__
        _require(name in self.names.split(), f"a {name} stands for one of: {self.names}")
        told = {"k": sizes.get(self.k, 0), "p": sizes.get(self.p, 0), "q": sizes.get("q", 0)}
        self.kinds[name](value, told)
