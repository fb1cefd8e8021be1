"""What all pictures share."""

import io
import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

RISK_COLOUR, MEAN_COLOUR = "#c0392b", "#2c6fad"
COST = "cost (lower is better)"


def canvas(title: str, panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(6.4 if panels == 1 else 4.2 * panels, 4.2), layout="constrained")
    # Matplotlib's own wrapping would read dollar signs as mathematics.
    figure.suptitle(textwrap.fill(title, 70), parse_math=False, fontsize=11)
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png(figure: Figure, columns: int = 3) -> bytes:
    """With one legend below, whose labels stay plain text."""
    if any(panel.get_legend_handles_labels()[0] for panel in figure.axes):
        legend = figure.legend(frameon=False, loc="outside lower center", ncols=columns, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
