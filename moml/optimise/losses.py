"""Margin losses, and the simplex that turns k - 1 functions into k margins."""

from dataclasses import dataclass
from functools import cache
from numbers import Real

import numpy as np

from ..arrays import Array
from ..errors import MomlError


@cache
def simplex(k: int) -> Array:
    """The k unit vertices of Zhang and Liu (2014), one a row, in k - 1 dimensions."""
    vertices = np.full((k, k - 1), -(1 + np.sqrt(k)) / (k - 1) ** 1.5)
    vertices[1:] += np.sqrt(k / (k - 1)) * np.eye(k - 1)
    vertices[0] = 1 / np.sqrt(k - 1)
    vertices.flags.writeable = False
    return vertices


class Loss:
    """A convex loss of the margin u. Subclass it to fit with a loss of your own.

    Give `value`, `slope` and `curvature`. Each takes an array of margins, leaves it as it is, and
    returns a new one of the same shape. Losses are told apart by their `repr`, so one that has
    parameters must show them, as a frozen dataclass does. A rule with a loss of your own can be
    pickled, but not saved.

    Attributes
    ----------
    decreasing : bool
        Declare True if the loss is smooth and its slope is negative everywhere. Only then do
        ratios of slopes estimate ratios of rewards (Theorem 5 of Zhang et al. 2020), or class
        probabilities.
    stiffness : float
        The largest curvature, if it has a bound. It tells the solvers whether gradients alone
        will do.

    Examples
    --------
    >>> class Hyperbolic(Loss):
    ...     decreasing, stiffness = True, 1.0
    ...     def value(self, u): return np.hypot(1, u) - u
    ...     def slope(self, u): return u / np.hypot(1, u) - 1
    ...     def curvature(self, u): return np.hypot(1, u) ** -3
    >>> Hyperbolic()
    hyperbolic
    """

    decreasing = False
    stiffness: float = np.inf

    @property
    def soft(self) -> bool:
        """Whether the slopes tell probabilities apart, on both sides of an even chance."""
        return self.decreasing

    def value(self, u: Array) -> Array:
        """The loss at each margin."""
        raise NotImplementedError

    def slope(self, u: Array) -> Array:
        """The first derivative."""
        raise NotImplementedError

    def curvature(self, u: Array) -> Array:
        """The second derivative."""
        raise NotImplementedError

    def softer(self) -> "Loss | None":
        """A similar loss whose solution is easier to find and a good start, if there is one."""
        return None

    def weighted(self, u: Array, positive: Array, negative: Array) -> Array:
        """positive * loss(u) + negative * loss(-u)."""
        return positive * self.value(u) + negative * self.value(-u)

    def weighted_slope(self, u: Array, positive: Array, negative: Array) -> Array:
        """The derivative of `weighted` in u."""
        return positive * self.slope(u) - negative * self.slope(-u)

    def __repr__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True, repr=False)
class LUM(Loss):
    """The large-margin unified machine loss of Liu, Zhang and Wu (2011).

    It is ``1 - u`` below ``c / (1 + c)`` and ``(a / z)**a / (1 + c)`` above,
    where ``z = (1 + c) * u - c + a``.

    Parameters
    ----------
    a : float
        Positive. The larger it is, the faster the loss decays.
    c : float
        Zero gives a soft classifier; a large value approaches the hinge.

    Examples
    --------
    >>> from moml import LUM
    >>> LUM(a=1, c=10)
    LUM(a=1, c=10)
    """

    a: float = 1.0
    c: float = 0.0

    decreasing = True

    def __post_init__(self) -> None:
        numeric = isinstance(self.a, Real) and isinstance(self.c, Real)
        if not (numeric and 0 < self.a < np.inf and 0 <= self.c < np.inf):
            raise MomlError(
                f"LUM needs a finite a > 0 and a finite c >= 0, but got a={self.a!r}, "
                f"c={self.c!r}. Use c=0 for a soft loss, or c=1000 for nearly the hinge."
            )
        object.__setattr__(self, "a", float(self.a))
        object.__setattr__(self, "c", float(self.c))

    @property
    def stiffness(self) -> float:  # type: ignore[override]
        return (self.a + 1) * (1 + self.c) / self.a

    @property
    def soft(self) -> bool:
        return self.c == 0

    def _decay(self, u: Array) -> Array:
        """a / z in the curved part and 1 in the linear part."""
        z = u * ((1 + self.c) / self.a)
        z += 1 - self.c / self.a
        return np.reciprocal(np.maximum(z, 1, out=z), out=z)

    def value(self, u: Array) -> Array:
        return self._decay(u) ** self.a / (1 + self.c) + np.maximum(self.c / (1 + self.c) - u, 0)

    def slope(self, u: Array) -> Array:
        return -(self._decay(u) ** (self.a + 1))

    def curvature(self, u: Array) -> Array:
        curved = u >= self.c / (1 + self.c)
        return self.stiffness * self._decay(u) ** (self.a + 2) * curved

    def weighted_slope(self, u: Array, positive: Array, negative: Array) -> Array:
        # The innermost step of tuning, so it works in place.
        up, down = self._decay(u), self._decay(-u)
        for side, weight in ((up, positive), (down, negative)):
            side **= self.a + 1
            side *= weight
        down -= up
        return down

    def softer(self) -> Loss | None:
        return LUM(self.a, self.c / 10) if self.c > 3 else None

    def __repr__(self) -> str:
        return f"LUM(a={self.a:g}, c={self.c:g})"


@dataclass(frozen=True, repr=False)
class Logistic(Loss):
    """log(1 + exp(-u))."""

    decreasing = True
    stiffness = 0.25

    def value(self, u: Array) -> Array:
        return np.log1p(np.exp(-np.abs(u))) - np.minimum(u, 0)

    def slope(self, u: Array) -> Array:
        return -1 / (1 + np.exp(np.minimum(u, 80)))

    def curvature(self, u: Array) -> Array:
        return self.slope(u) * self.slope(-u)

    def weighted(self, u: Array, positive: Array, negative: Array) -> Array:
        return (positive + negative) * self.value(u) + negative * u  # loss(-u) = loss(u) + u

    def weighted_slope(self, u: Array, positive: Array, negative: Array) -> Array:
        return (positive + negative) * self.slope(u) + negative


@dataclass(frozen=True, repr=False)
class Exponential(Loss):
    """exp(-u), continued along its tangent below u = -30 so that no trial step overflows."""

    decreasing = True

    def value(self, u: Array) -> Array:
        return -self.slope(u) * (1 + np.maximum(-30 - u, 0))

    def slope(self, u: Array) -> Array:
        return -np.exp(np.minimum(-u, 30))

    def curvature(self, u: Array) -> Array:
        return -self.slope(u)


@dataclass(frozen=True, repr=False)
class Squared(Loss):
    """(1 - u)**2, the proximal SVM loss."""

    stiffness = 2.0

    def value(self, u: Array) -> Array:
        return (1 - u) ** 2

    def slope(self, u: Array) -> Array:
        return 2 * (u - 1)

    def curvature(self, u: Array) -> Array:
        return np.full_like(u, 2.0)


@dataclass(frozen=True, repr=False)
class Hinge(Loss):
    """max(0, 1 - u). It has no derivative, so support vector solvers fit it."""

    def value(self, u: Array) -> Array:
        return np.maximum(1 - u, 0)


NAMED: dict[str, Loss] = {
    str(loss): loss for loss in (Logistic(), Exponential(), Squared(), Hinge())
}
