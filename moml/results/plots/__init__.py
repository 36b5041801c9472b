"""The plots of a fit. Each is a function of the fit, the axes and its own keyword options."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from matplotlib.axes import Axes

from ...arguments import choice
from ...errors import MomlError
from ..fit import Fit
from . import evidence, fitting, patients

KINDS: dict[str, Callable[..., Axes]] = {
    "value": evidence.value,
    "rule": patients.rule,
    "coef": fitting.coef,
    "path": fitting.path,
    "tuning": fitting.tuning,
    "ratio": patients.ratio,
    "overlap": evidence.overlap,
    "balance": evidence.balance,
    "simplex": patients.simplex,
}


def draw(fit: Fit, kind: str, ax: Axes | None, options: Mapping[str, Any]) -> Axes:
    """Check the arguments of `Result.plot`, and draw."""
    plot = KINDS[choice("kind", kind, tuple(KINDS))]
    if ax is not None and not isinstance(ax, Axes):
        raise MomlError(
            f"ax must be one matplotlib Axes, not a {type(ax).__name__}. Give options by name, as "
            "in plot('rule', covariates='age')."
        )
    known = list(signature(plot).parameters)[2:]
    for name in (name for name in options if name not in known):
        takes = ", ".join(f"{one}=" for one in known) or "no options"
        raise MomlError(f"plot({kind!r}) has no option {name}=. It takes {takes}.")
    ax = plot(fit, ax, **options)
    if kind in ("rule", "coef", "path") and not fit.selected:
        ax.set_title("The rule uses no covariate", loc="left", fontsize="medium")
    return ax
