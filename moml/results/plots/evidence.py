"""Plots of how far to trust a rule: its value, and the overlap and balance of the arms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from ...render.numbers import formatter
from .. import describe
from ..analysis import Analysis
from ..valuing import Valuing
from . import style
from .style import FAINT, INK, plain

MOST_COVARIATES = 15


def value(
    fit: Analysis,
    ax: Axes | None,
    *,
    new: Any = None,
    estimator: str = "doubly_robust",
    level: float = 0.95,
    propensity: Any = None,
    against: Mapping[str, Any] | None = None,
    repeats: int | None = None,
) -> Axes:
    """The rule beside each rival. Gains are written out, as the intervals drawn are not paired."""
    table = Valuing(fit, estimator, against).table(new, level, propensity, repeats)
    policy, k = fit.policy, len(fit.policy.arms)
    arms, notes = describe.single_arms(
        policy, fit.values(estimator, repeats) if new is None else None
    )
    names = ["Rule", "As observed", *arms, *table.index[2 + k :]]
    ax = ax or style.new_axes(style.height_for(names))
    ax.axvline(table.estimate.iloc[0], color=FAINT, lw=1, ls="--")
    for i, row in enumerate(table.itertuples()):
        other = {"color": INK, "marker": "o", "mfc": "white" if i else INK}
        look = style.look(i - 2) if 2 <= i < 2 + k else other
        ax.plot([row.lower, row.upper], [i, i], color=look["color"], lw=2)
        ax.plot(row.estimate, i, ms=7, **look)
    style.name_rows(ax, names)
    show = formatter(table[["gain_lower", "gain_upper"]])
    gains = [
        f"{show(row.gain)} ({show(row.gain_lower)}, {show(row.gain_upper)})"
        for row in table.iloc[1:].itertuples()
    ]
    interval, side = f"{100 * level:g}%\N{NO-BREAK SPACE}CI", ax.secondary_yaxis("right")
    side.set_yticks(range(len(names)), [f"Gain of rule ({interval})", *gains], fontsize="small")
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
    measure = describe.measure(policy) + " net of cost" * ("cost" in table)
    where = "out of sample" if new is None else "in the new study"
    lines = [f"{measure}, {where} ({interval})", _outcome(fit), *notes]
    ax.set_xlabel("\n".join(plain(line, 50) for line in lines))
    ax.locator_params(axis="x", nbins=5)
    return ax


def _outcome(fit: Analysis) -> str:
    better = "higher" if fit.policy.options.maximize else "lower"
    return f"{fit.policy.reader.outcome}: {better} is better"


def overlap(fit: Analysis, ax: Axes | None) -> Axes:
    """Each arm's propensity among those who had it and those who did not."""
    refits, reader = fit.refits, fit.policy.reader
    if ax is None:
        height = max(style.height_for(reader.labels, 0.45), _balance_height(fit))
        ax, beside = style.new_axes(height, panels=2, width=12)
        balance(fit, beside)
    chances, arm = refits.allocation.probabilities, refits.prepared.study.arm
    for j, chance in enumerate(chances.T):
        style.spread(ax, j - 0.17, chance[arm == j], j)
        style.spread(ax, j + 0.17, chance[arm != j], j, filled=False)
    style.name_rows(ax, reader.labels, reader.treatment)
    ax.set(xlim=(-0.02, 1.02), xlabel=f"Propensity for the arm\n({style.RANGES})")
    _filled_legend(ax, "Received it", "Did not")
    return ax


def _filled_legend(ax: Axes, filled: str, hollow: str) -> Legend:
    """Above the axes, where it takes no width."""
    marks = [Line2D([], [], ls="", marker="o", color=INK, mfc=face) for face in (INK, "white")]
    return ax.legend(
        marks, [filled, hollow], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2,
        frameon=False, fontsize="small",
    )  # fmt: skip


def _balance_height(fit: Analysis) -> float:
    reader = fit.policy.reader
    rows = style.height_for(reader.z_names[:MOST_COVARIATES], 0.09 * min(len(reader.labels), 6))
    return max(rows, style.height_for(reader.labels) * 0.8)


def balance(fit: Analysis, ax: Axes | None) -> Axes:
    """Each arm's standardised differences from all patients, for the least balanced columns."""
    reader, table = fit.policy.reader, fit.propensity.balance()
    k, names = len(reader.labels), np.array(reader.z_names, dtype=object)
    before, after = (table[name].to_numpy().reshape(k, -1) for name in ("before", "after"))
    shown = np.argsort(-np.abs([*before, *after]).max(axis=0), kind="stable")[:MOST_COVARIATES]
    ax = ax or style.new_axes(_balance_height(fit))
    ax.axvspan(-0.1, 0.1, color=FAINT, alpha=0.2, lw=0)
    ax.axvline(0, color=FAINT, lw=1)
    for j in range(k):
        rows = np.arange(len(shown)) + 0.7 * ((j + 0.5) / k - 0.5)
        ax.hlines(rows, before[j, shown], after[j, shown], color=style.colour(j), lw=0.6)
        ax.plot(before[j, shown], rows, ls="", ms=5, mfc="white", **style.look(j))
        ax.plot(after[j, shown], rows, ls="", ms=5, **style.look(j))
    style.name_rows(ax, list(names[shown]), "Covariate")
    some = f"; the {len(shown)} largest of {len(names)}" * (len(shown) < len(names))
    ax.set_xlabel(f"Standardised difference from all patients\n(shaded within 0.1{some})")
    ax.locator_params(axis="x", nbins=6)
    # Kept as an artist, so that the second legend does not replace it.
    ax.add_artist(_filled_legend(ax, "After weighting", "Before")).set_clip_on(False)
    style.arm_legend(ax, reader.labels, reader.treatment)
    return ax
