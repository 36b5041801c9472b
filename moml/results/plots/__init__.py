"""The plots of a fit. Each is a function of the fit, the axes and its own keyword options."""

from collections.abc import Callable, Mapping
from inspect import signature
from textwrap import wrap
from typing import Any

from matplotlib.axes import Axes

from ...arguments import choice
from ...errors import MomlError
from .. import describe
from ..analysis import Analysis
from . import evidence, fitting, patients, style

MOST_LIMITS = 5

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


def draw(fit: Analysis, kind: str, ax: Axes | None, options: Mapping[str, Any]) -> Axes:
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
    limits = describe.limits(fit.policy)
    if kind in ("rule", "coef", "path") and not fit.policy.selected:
        subject = "The scores use" if limits else "The rule uses"
        ax.set_title(f"{subject} no covariate", loc="left", fontsize="medium")
    if kind in ("rule", "coef", "simplex") and limits:
        more = ["See limits() for the rest."] * (len(limits) > MOST_LIMITS)
        lines = [
            style.plain(part, 70)
            for line in (*limits[:MOST_LIMITS], *more)
            for part in wrap(line, 70)
        ]
        ax.annotate(
            "\n".join(lines), (0.5, 0), (0, -4), xycoords=ax.xaxis.label,
            textcoords="offset points", ha="center", va="top", fontsize="small",
        )  # fmt: skip
    return ax
