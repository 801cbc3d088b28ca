"""The Matplotlib style and layout shared by all figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# The Okabe-Ito palette, which is distinguishable with colour vision deficiency.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#777777",
)

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "savefig.dpi": 110,
    "svg.hashsalt": "skewline",
    # Field names may contain dollar signs.
    "text.parse_math": False,
}


@contextmanager
def create_panels(
    panel_count: int, column_count: int, panel_size: tuple[float, float] = (3.0, 2.4)
) -> Iterator[tuple[Figure, list[Any]]]:
    column_count = min(column_count, panel_count)
    row_count = -(-panel_count // column_count)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(
            figsize=(max(4.5, panel_size[0] * column_count), panel_size[1] * row_count + 0.4),
            layout="constrained",
        )
        yield (
            figure,
            [
                figure.add_subplot(row_count, column_count, index + 1)
                for index in range(panel_count)
            ],
        )


def add_legend_below(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 6))
