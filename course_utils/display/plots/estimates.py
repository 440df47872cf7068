"""Draw means and rates with their 95% intervals, as bars or as lines with bands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from course_utils.display.graphemes import truncate_text
from course_utils.display.lettering import as_typed
from course_utils.display.plots.style import (
    add_side_legend,
    get_bar_colors,
    get_foreground_color,
    get_or_create_axes,
    set_row_labels,
    validate_labelled_values,
)
from course_utils.evaluation.statistics import Estimate


def plot_estimates(
    estimates: Mapping[str, Estimate],
    label: str = "",
    ax: Axes | None = None,
    *,
    percent: bool = False,
    colours: list[str] | None = None,
) -> Axes:
    """Draw a bar for each estimate, with its 95% interval and its n.

    Args:
        estimates: Results of `mean`, `rate` or `ratio`, by the label of their bar.
        label: The label of the x axis.
        ax: The axes to draw on. By default, a new figure's.
        percent: Whether to format the values as percentages, on an axis that ends at 100%.
        colours: A Matplotlib colour for each bar. By default, bars that are labelled with
            methods' names have those methods' colours, and others are blue.

    Returns:
        The axes.

    Raises:
        CourseError: If `estimates` is not a non-empty dict of estimates.
    """
    example = '{"English": cu.rate(outcomes)}'
    validate_labelled_values(estimates, dict, parameter_name="estimates", example=example)
    ax = get_or_create_axes(ax, 7, 1.1 + 0.35 * len(estimates))
    values, errors = convert_to_error_bars(list(estimates.values()))
    rows = range(len(values))
    ax.barh(rows, values, color=colours or get_bar_colors(list(map(str, estimates))), height=0.65)
    ax.errorbar(values, rows, xerr=errors, fmt="none", ecolor=get_foreground_color(), capsize=3)
    for row, estimate in enumerate(estimates.values()):
        value = "–" if np.isnan(values[row]) else format(values[row], ".0%" if percent else "z.2f")
        annotation = f" {value}, n = {estimate['n']}"
        ax.annotate(annotation, (1, row), xycoords=("axes fraction", "data"), va="center", size=9)
    set_row_labels(ax, [truncate_text(str(name), 50) for name in estimates])
    as_typed(ax.set_xlabel(label))
    if percent:
        ax.set_xlim(min(ax.get_xlim()[0], 0), 1.02)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def draw_line_with_band(
    ax: Axes,
    x_values: Sequence[float],
    estimates: Sequence[Estimate],
    label: str | None,
    band_opacity: float = 0.15,
    **line_style: Any,
) -> None:
    """Draw the estimates as a line, and their intervals as a band of the same colour."""
    values, errors = convert_to_error_bars(estimates)
    ax.plot(x_values, values, label=label, markersize=5, **line_style)
    lows, highs = values - errors[0], values + errors[1]
    ax.fill_between(x_values, lows, highs, color=line_style["color"], alpha=band_opacity, lw=0)


def label_perturbation_axes(ax: Axes, target_name: str) -> None:
    ax.set(xlabel="Units deleted", ylabel=f"Drop in the {target_name}'s mean log-probability")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_side_legend(ax)


def convert_to_error_bars(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and their [lower, upper] errors. None becomes NaN, which is not drawn."""
    rows = [[estimate["value"], estimate["low"], estimate["high"]] for estimate in estimates]
    values, lows, highs = np.array(rows, dtype=float).reshape(-1, 3).T
    return values, np.array([values - lows, highs - values]).clip(min=0)
