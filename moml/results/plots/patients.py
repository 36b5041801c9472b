"""Plots with the patients in them: recommendations, ratios and the simplex."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ...arguments import choice
from ...arrays import Array
from ...data.table import Labels, Table, Values, as_frame, as_labels, gaps
from ...errors import MomlError
from ...fitting.policy import Patients, Policy
from ...intake import recorded
from ...optimise.losses import simplex as simplex_vertices
from ...render.numbers import count
from ..analysis import Analysis
from ..recommender import Recommender
from . import style
from .style import FAINT, INK, plain

MOST_POINTS = 3_000
MOST_ROWS = 50_000  # for histograms and quantiles
HATCHES = ("", "///", "...", "xxx", "\\\\\\")  # tell apart the bars of arms that share a colour


def _sample(fit: Analysis, new: Any, size: int) -> tuple[pd.DataFrame, int]:
    """At most so many random rows, and how many there are in all."""
    frame = fit.refits.frame if new is None else as_frame(new, "new")
    return frame.sample(size, random_state=0) if len(frame) > size else frame, len(frame)


def _recommended(policy: Policy, frame: pd.DataFrame) -> tuple[pd.DataFrame, Patients, Array]:
    """The rows with every value needed, and their arms: -1 where none is eligible."""
    patients = policy.read(frame)
    _require(patients.complete)
    return frame[patients.complete], patients, policy.choice(patients)


def _require(drawn: Array) -> None:
    if not drawn.any():
        raise MomlError("No patient has all the values that this plot needs. Check for gaps.")


def _count(ax: Axes, shown: int, sampled: int, total: int) -> None:
    """Say so, if some patients are not drawn."""
    parts = [f"A random {count(sampled)} of {count(total)} patients"] * (sampled < total)
    parts += [f"{count(sampled - shown)} not shown, for a missing value"] * (shown < sampled)
    if parts:
        ax.set_title("; ".join(parts), loc="left", fontsize="small")


def rule(fit: Analysis, ax: Axes | None, *, covariates: Any = None, new: Any = None) -> Axes:
    """Patients by recommended arm, over the covariates that matter most unless some are named."""
    policy, (sample, total) = fit.policy, _sample(fit, new, MOST_ROWS)
    frame, patients, chosen = _recommended(policy, sample)
    names = _important(policy, patients) if covariates is None else recorded.listed(covariates)
    if len(names) > 2:
        raise MomlError(f"covariates= names {len(names)} columns. Give one or two.")
    data, sampled = recorded.read(policy.reader, Table(frame), names), len(sample)
    drawn = (chosen >= 0) & ~np.any([gaps(values) for values in data.values()], axis=0)
    if len(data) == 2 and sampled > MOST_POINTS:
        keep = np.random.default_rng(0).permutation(sampled) < MOST_POINTS
        drawn, sampled = drawn & keep[patients.complete], MOST_POINTS
    _require(drawn)
    ax = ax or _new_axes(policy)
    across, *up = (_discrete(values[drawn]) for values in data.values())
    if up:
        rng = np.random.default_rng(0)
        _scatter(ax, _placed(ax.xaxis, across, rng), _placed(ax.yaxis, up[0], rng), chosen[drawn])
        ax.set_ylabel(plain(list(data)[1], 40))
        style.arm_legend(ax, policy.reader.labels, "Recommended")
    else:
        _histogram(ax, policy, across, chosen[drawn])
    ax.set_xlabel(plain(next(iter(data)), 50))
    _count(ax, int(drawn.sum()), sampled, total)
    return ax


def _new_axes(policy: Policy, height: float = style.HEIGHT) -> Axes:
    return style.new_axes(height, width=style.WIDTH + 1.5 * (len(policy.arms) // 10))


def _important(policy: Policy, patients: Patients) -> list[str]:
    """The one or two variables whose shuffling changes the most recommendations."""
    rule, x = policy.tuned.rule, policy.x(patients)[:1000]
    columns, used = recorded.columns_of(policy.reader.encodings[0]), rule.uses(x.shape[1])
    shuffled, best = np.random.default_rng(0).permutation(x), rule.scores(x).argmax(axis=1)
    changed = {
        name: np.mean(rule.scores(np.where(own, shuffled, x)).argmax(axis=1) != best)
        for name, own in columns.items()
        if used[own].any()
    }
    return (
        sorted(changed, key=lambda name: -changed[name])[:2]
        or policy.overlap.variables[:2]
        or list(columns)[:1]
    )


def _discrete(values: Values) -> Values:
    """As categories, if that is what they are or they take few values."""
    if isinstance(values, Labels) or len(np.unique(values)) <= 5:
        return as_labels(values).used()
    return values


def _name_levels(axis: Any, levels: tuple[Any, ...]) -> None:
    step = 1 + len(levels) // 25
    names = [f"{one:g}" if isinstance(one, float) else str(one) for one in levels[::step]]
    crowded = axis.axis_name == "x" and max(map(len, names)) * len(names) > 45
    turned = {"rotation": 90} if crowded else {}
    axis.set_ticks(range(0, len(levels), step), [plain(name) for name in names], **turned)


def _placed(axis: Any, values: Values, rng: np.random.Generator) -> Array:
    """Positions along an axis. Categories are named on it, and jittered."""
    if not isinstance(values, Labels):
        return values
    _name_levels(axis, values.levels)
    return values.codes + rng.uniform(-0.3, 0.3, len(values.codes))


def _scatter(ax: Axes, x: Array, y: Array, chosen: Array) -> None:
    size = np.clip(12_000 / len(x), 7, 24)
    for j in pd.Series(chosen).value_counts().index:  # the rarest on top
        ax.scatter(x[chosen == j], y[chosen == j], size, alpha=0.8, lw=0, **style.look(j))


def _histogram(ax: Axes, policy: Policy, values: Values, chosen: Array) -> None:
    """Counts of patients, stacked by recommended arm."""
    if isinstance(values, Labels):
        _name_levels(ax.xaxis, values.levels)
        x, edges, width = values.codes, np.arange(len(values.levels) + 1) - 0.5, 0.7
    elif (values % 1).any():
        step = np.ptp(values) / 30 or 1  # 0 is always an edge
        edges = step * np.arange(values.min() // step - 1, values.max() // step + 3)
        x, width = values, 1.0
    else:  # every bar covers equally many whole numbers
        step = 1 + np.ptp(values) // 40
        x, edges, width = values, np.arange(values.min() - 0.5, values.max() + step, step), 1.0
    bottom, handles = np.zeros(len(edges) - 1), []
    for j in range(len(policy.arms)):
        hatch = HATCHES[j // len(style.COLOURS)]
        look: dict[str, Any] = {"fc": style.colour(j), "ec": "white", "lw": 0.3, "hatch": hatch}
        counts = np.histogram(x[chosen == j], edges)[0]
        ax.bar((edges[1:] + edges[:-1]) / 2, counts, width * np.diff(edges), bottom, **look)
        bottom = bottom + counts
        handles.append(Patch(**look))
    ax.set(ylabel="Patients", ylim=(0, 1.05 * bottom.max()))
    ax.locator_params(axis="y", integer=True)
    style.legend(ax, handles, policy.reader.labels, "Recommended")


def ratio(
    fit: Analysis,
    ax: Axes | None,
    *,
    new: Any = None,
    reference: Any = None,
    scale: str | None = None,
) -> Axes:
    """Ratios to the reference arm over patients; by default, contrasts if any is undefined."""
    policy, column, (frame, total) = (
        fit.policy,
        fit.reference(reference),
        _sample(fit, new, MOST_ROWS),
    )
    if scale is None:
        by_means = policy.ratios == "means" and not (
            Recommender(fit).expected_outcome(frame) <= 0
        ).any(axis=None)
        scale = "ratio" if by_means or policy.ratios == "theorem" else "contrast"
    is_ratio = choice("scale", scale, ("ratio", "contrast")) == "ratio"
    effects = (Recommender.reward_ratio if is_ratio else Recommender.contrast)(
        Recommender(fit), frame, reference
    ).to_numpy()
    others = [j for j in range(len(policy.arms)) if j != column]
    drawn = np.isfinite(effects[:, others]).any(axis=1)
    _require(drawn)
    labels = [policy.reader.labels[j] for j in others]
    ax = ax or style.new_axes(style.height_for(labels))
    ax.axvline(float(is_ratio), color=style.colour(column), lw=1, ls="--")
    for row, j in enumerate(others):
        style.spread(ax, row, effects[:, j], j)
    style.name_rows(ax, labels, policy.reader.treatment)
    positive = effects[np.isfinite(effects) & (effects > 0)]
    if is_ratio and not (effects <= 0).any() and positive.max() > 10 * positive.min():
        style.log_x(ax)
    name = ("Bound on the ratio to" if policy.ratios == "bound" else "Ratio to") * is_ratio
    what = f"{name or 'Difference from'} arm {policy.arms[column]} in the expected outcome"
    ax.set_xlabel(f"{plain(what, 55)}\n({style.RANGES} over patients)")
    _count(ax, int(drawn.sum()), len(frame), total)
    return ax


def simplex(fit: Analysis, ax: Axes | None, *, new: Any = None) -> Axes:
    """Each patient's f(x) among the arms' vertices: exact up to three arms, else projected."""
    policy, k = fit.policy, len(fit.policy.arms)
    sample, total = _sample(fit, new, MOST_ROWS if k == 2 else MOST_POINTS)
    _, patients, chosen = _recommended(policy, sample)
    _require(chosen >= 0)
    scores, chosen = policy.scores(patients)[chosen >= 0], chosen[chosen >= 0]
    ax = ax or _new_axes(policy, style.HEIGHT if k == 2 else 5.2)
    _count(ax, len(chosen), len(sample), total)
    f = scores @ simplex_vertices(k) * (k - 1) / k
    if k == 2:
        _histogram(ax, policy, f[:, 0], chosen)
        ax.axvline(0, color=INK, lw=1, ls="--")
        ax.set_xlabel(plain(f"f(x), which is positive in favour of arm {policy.arms[0]}", 55))
        return ax
    plane, first, second = np.eye(2), "$f_1(x)$", "$f_2(x)$"
    if k > 3:
        plane = np.linalg.eigh(f.T @ f)[1][:, :-3:-1]
        first, second = (f"Principal axis {i} of f(x), in {k - 1} dimensions" for i in (1, 2))
    points, vertices = (a @ plane @ [1, 1j] for a in (f, simplex_vertices(k)))
    _scatter(ax, points.real, points.imag, chosen)
    _arrows(ax, vertices * (1.08 * np.abs(points).max() or 1) / np.abs(vertices).max())
    ax.set(xlabel=first, ylabel=second, aspect="equal", adjustable="datalim")
    names = [f"W{j + 1}: {label}" for j, label in enumerate(policy.reader.labels)]
    style.arm_legend(ax, names, "Recommended")
    return ax


def _arrows(ax: Axes, tips: Array) -> None:
    """An arrow towards each vertex and, where the picture is exact, the boundaries between them."""
    rim, size = 1.15 * np.abs(tips).max(), "medium" if len(tips) < 20 else "xx-small"
    for j, (tip, name) in enumerate(zip(tips, rim * np.exp(1j * _apart(np.angle(tips))))):
        arrow = {"arrowstyle": "-|>", "color": style.colour(j), "lw": 1.5, "shrinkA": 0}
        ax.annotate("", (tip.real, tip.imag), (0, 0), arrowprops=arrow)
        ax.annotate(
            f"W{j + 1}", (tip.real, tip.imag), (name.real, name.imag), ha="center", va="center",
            size=size, arrowprops={"arrowstyle": "-", "color": FAINT, "ls": ":"},
        )  # fmt: skip
        if len(tips) == 3:
            ax.plot([0, -tip.real], [0, -tip.imag], color=FAINT, lw=1, ls="--")
    ax.update_datalim([(-rim, -rim), (rim, rim)])
    ax.autoscale_view()


def _apart(angles: Array) -> Array:
    """The angles, moved on far enough for labels around a circle not to touch."""
    order, gap = np.argsort(angles), min(0.25, 2 * np.pi / len(angles))
    steps = gap * np.arange(len(angles))
    moved = np.maximum.accumulate(angles[order] - steps)
    moved = np.minimum(moved, moved[0] + 2 * np.pi - gap * len(angles))
    return (moved + steps)[np.argsort(order)]
