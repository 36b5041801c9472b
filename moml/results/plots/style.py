"""What all plots share: the arms' colours, plain labels, figures and legends."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from ...arrays import Array
from ...render.text import printable

# Petroff's (2021) ten colours for colour-blind readers, with the greys last. There are eleven
# markers, so arms that share a colour differ in shape.
COLOURS = (
    "#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#92dadd",
    "#a96b59", "#e76300", "#b9ac70", "#717581", "#94a4a2",
)  # fmt: skip
MARKERS = "os^DvPX<>*p"
INK, FAINT = "#222222", "#b0b0b0"
WIDTH, HEIGHT = 7.0, 4.2
RANGES = "median, quartiles and range"


def colour(arm: int) -> str:
    return COLOURS[arm % len(COLOURS)]


def look(arm: int) -> dict[str, Any]:
    """An arm's colour and marker."""
    return {"color": colour(arm), "marker": MARKERS[arm % len(MARKERS)]}


def plain(text: Any, width: int = 26) -> str:
    """Text that matplotlib shows as it is, in at most three lines."""
    lines = textwrap.wrap(printable(str(text)), width, max_lines=3, placeholder="...")
    return "\n".join(lines).replace("$", r"\$")


def new_axes(height: float = HEIGHT, panels: int = 1, width: float = WIDTH) -> Any:
    """The axes of a new figure."""
    import matplotlib.pyplot as plt

    axes = plt.subplots(1, panels, figsize=(width, height), layout="constrained")[1]
    for ax in np.atleast_1d(axes):
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def height_for(labels: Sequence[Any], least: float = 0.3) -> float:
    """The height of a figure with a row, of at least so many inches, for each label."""
    lines = max(plain(label).count("\n") + 1 for label in labels)
    return max(1.4 + len(labels) * max(least, 0.06 + 0.17 * lines), 2.6)


def name_rows(ax: Axes, labels: Sequence[Any], title: Any = "") -> None:
    """Label rows 0, 1, ... from the top."""
    ax.set_yticks(range(len(labels)), [plain(label) for label in labels])
    ax.set(ylim=(len(labels) - 0.5, -0.5), ylabel=plain(title))


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[Any], title: Any = "") -> None:
    """A legend to the right of the axes."""
    texts = [plain(label, 22) for label in labels]
    columns = 1 + (sum(text.count("\n") + 1 for text in texts) - 1) // 20
    made = ax.legend(
        handles, ["-"] * len(texts), title=plain(title, 22), ncols=columns, frameon=False,
        loc="upper left", bbox_to_anchor=(1.01, 1), fontsize="small", alignment="left",
    )  # fmt: skip
    # Given directly, a label that starts with an underscore is left out by some versions.
    for entry, text in zip(made.get_texts(), texts):
        entry.set_text(text)


def arm_legend(ax: Axes, labels: Sequence[Any], title: Any) -> None:
    legend(ax, [Line2D([], [], ls="", **look(j)) for j in range(len(labels))], labels, title)


def log_x(ax: Axes) -> None:
    """A logarithmic axis with plain numbers. Call it once the data are drawn."""
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=7))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def spread(ax: Axes, row: float, values: Array, arm: int, filled: bool = True) -> None:
    """The median, quartiles and range of the finite values, along a row."""
    if len(values := values[np.isfinite(values)]):
        least, lower, median, upper, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
        ax.plot([least, most], [row, row], color=colour(arm), lw=1)
        box: dict[str, Any] = {"lw": 5, "solid_capstyle": "butt", "alpha": 1 if filled else 0.45}
        ax.plot([lower, upper], [row, row], color=colour(arm), **box)
        ax.plot(median, row, ms=8, mec=INK, mfc=colour(arm) if filled else "white", **look(arm))
