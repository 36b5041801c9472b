"""Plots of how a rule was fitted: its coefficients, their path and the tuning."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ...arrays import Array
from ...errors import MomlError
from ..analysis import Analysis
from . import style
from .style import FAINT, INK, plain

MOST_COEFFICIENTS = 20
MOST_NAMED = 10
PENALTY = "Penalty, lam"


def _scale(fit: Analysis) -> tuple[Array, str]:
    """What makes coefficients comparable: the columns' SDs, which a saved rule does not hold."""
    if fit.fitted is None:
        return np.ones((len(fit.policy.reader.names), 1)), "per unit"
    return fit.fitted.prepared.study.x.std(axis=0)[:, None], "per SD"


def coef(fit: Analysis, ax: Axes | None) -> Axes:
    """Each arm's coefficient on the columns with the largest."""
    table, reader, (scale, unit) = fit.coef().iloc[1:], fit.policy.reader, _scale(fit)
    values, k = table.to_numpy() * scale, len(reader.labels)
    sizes = np.abs(values).max(axis=1)
    shown = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes) or None][:MOST_COEFFICIENTS]
    names = list(table.index[shown])
    height = max(style.height_for(names, 0.09 * min(k, 6)), style.height_for(reader.labels) * 0.8)
    ax = ax or style.new_axes(height)
    ax.axvline(0, color=FAINT, lw=1)
    for j in range(k):
        rows = np.arange(len(shown)) + 0.7 * ((j + 0.5) / k - 0.5)
        ax.hlines(rows, 0, values[shown, j], color=style.colour(j), lw=0.8)
        ax.plot(values[shown, j], rows, ls="", ms=6, **style.look(j))
    style.name_rows(ax, names, "Covariate")
    some = f"\n(the {len(shown)} largest of {len(sizes)} columns)" * (len(shown) < len(sizes))
    ax.set_xlabel(f"Change in the arm's score {unit}{some}")
    ax.locator_params(axis="x", nbins=6)
    style.arm_legend(ax, reader.labels, reader.treatment)
    return ax


def path(fit: Analysis, ax: Axes | None) -> Axes:
    """The size of each term's coefficients along the penalty, averaged over the tuning folds."""
    policy = fit.policy
    if len(policy.tuned.path) < 2:
        raise MomlError(
            "This fit has no coefficient path. That needs kernel='linear', a smooth loss with "
            "method='moml' or 'qlearning', and more than one lam. Try plot('tuning')."
        )
    lams, (scale, unit), terms = sorted(policy.tuned.path), _scale(fit), policy.reader.terms
    squares = [((policy.tuned.path[lam][1:] * scale) ** 2).mean(axis=1) for lam in lams]
    sizes = np.sqrt([np.bincount(policy.reader.groups, one) for one in squares]).T
    ax = ax or style.new_axes()
    chosen = policy.tuned.chosen[0]["lam"]
    order = np.lexsort((-sizes[:, 0], -sizes[:, lams.index(chosen)]))
    named = [j for j in order if terms[j] in fit.policy.selected][:MOST_NAMED]
    rest = ax.plot(lams, np.delete(sizes, named, axis=0).T, color=FAINT, lw=0.8)
    lines = [
        ax.plot(lams, sizes[j], marker=marker, ms=5, color=shade)[0]
        for j, marker, shade in zip(named, style.MARKERS, _shades(len(named)))
    ]
    mark = ax.axvline(chosen, color=INK, lw=1, ls="--")
    style.log_x(ax)
    ax.set(xlabel=PENALTY, ylabel=f"Size of the coefficients {unit}\n(root mean square over arms)")
    labels = [*(terms[j] for j in named), *["other terms"] * bool(rest), "lam chosen"]
    style.legend(ax, [*lines, *rest[:1], mark], labels)
    return ax


def _shades(count: int) -> Array:
    """Colours for lines that are not arms."""
    return colormaps["viridis"](np.linspace(0, 0.8, count))


def tuning(fit: Analysis, ax: Axes | None) -> Axes:
    """The held-out score along the penalty, with a line for each kernel and loss."""
    options, table = fit.policy.options, fit.tuning()
    if table.score.isna().all():
        raise MomlError("Nothing was tuned, as there was one loss and one lam. Leave lam= out.")
    varying = [name for name in ("kernel", "loss") if table[name].nunique() > 1] or ["loss"]
    curves = table.sort_values("lam", kind="stable").groupby(varying)
    ax = ax or style.new_axes(width=style.WIDTH + 1.8 * (curves.ngroups // 20))
    lines: list[Line2D] = []
    labels = []
    for i, ((name, part), shade) in enumerate(zip(curves, _shades(curves.ngroups))):
        marker = style.MARKERS[i % len(style.MARKERS)]
        lines += ax.plot(part.lam, part.score, marker=marker, ms=4, color=shade)
        labels.append(", ".join(name))
    best = table[table.chosen]
    lines += ax.plot(best.lam, best.score, "o", ms=13, mfc="none", color=INK)
    style.log_x(ax)
    better = "higher" if options.criterion == "value" and options.maximize else "lower"
    ax.set(xlabel=PENALTY, ylabel=plain(f"Held-out {options.criterion} ({better} is better)", 50))
    ax.ticklabel_format(axis="y", useOffset=False)
    style.legend(ax, lines, [*labels, "chosen"])
    return ax
