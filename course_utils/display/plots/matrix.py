"""Draw an attribution's matrix as a heat map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, Normalize

from course_utils.attribution.result import Attribution
from course_utils.display.palette import GREY
from course_utils.display.plots.style import (
    DIVERGING_COLORMAP,
    get_cell_text_color,
    get_or_create_axes,
    set_title,
    set_unit_labels,
)
from course_utils.display.shading import describe_coverage, resolve_target_index
from course_utils.traces.unit_names import get_unit_names

MAX_ANNOTATED_COLUMNS, MAX_ANNOTATED_ROWS = 14, 40


def plot_matrix(result: Attribution, ax: Axes | None = None) -> Axes:
    """Draw A over B. A row is a source, a column is a target, and a grey cell has no score.

    Args:
        result: A result of `attribute`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `result` is not an attribution.
    """
    row_count = resolve_target_index(result, None) + result.trace.n_inputs
    trace, column_count = result.trace, len(result.targets)
    matrix = np.ma.masked_where(~result.has_score, result.matrix)[:row_count]
    height = 1.1 + max(0.14 * row_count, min(0.36 * row_count, 5.5))
    ax = get_or_create_axes(ax, min(6.5 + 0.5 * column_count, 13), height)

    max_magnitude = np.abs(matrix.filled(0)).max() or 1.0
    is_annotated = column_count <= MAX_ANNOTATED_COLUMNS and row_count <= MAX_ANNOTATED_ROWS
    # Without annotations, a linear scale would hide small effects beside a few large ones.
    norm = (Normalize if is_annotated else build_signed_sqrt_norm)(-max_magnitude, max_magnitude)
    colormap = DIVERGING_COLORMAP.with_extremes(bad=(GREY, 0.25))
    image = ax.imshow(matrix, cmap=colormap, norm=norm, aspect="auto", interpolation="none")
    set_unit_labels(ax, trace, row_count)
    set_target_labels(ax, result)
    if is_annotated:
        annotate_cells(ax, matrix, max_magnitude)
    subtitle = f"\nGrey: {coverage}" if (coverage := describe_coverage(result)) else ""
    set_title(ax, f"{result.method}, {result.model}{subtitle}")
    ax.figure.colorbar(image, ax=ax, label="Effect on the target", aspect=max(20, row_count * 0.7))
    return ax


def build_signed_sqrt_norm(vmin: float, vmax: float) -> Normalize:
    return FuncNorm((lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x)), vmin, vmax)


def set_target_labels(ax: Axes, result: Attribution) -> None:
    """Label every column, or every fifth one and the last if there are more than 25."""
    names, column_count = get_unit_names(result.trace)[result.trace.n_inputs :], len(result.targets)
    stride = 1 if column_count <= 25 else 5
    ticks = [*range(stride - 1, column_count - 1 - stride // 2, stride), column_count - 1]
    ax.set_xticks(ticks, [names[result.targets[tick]] for tick in ticks], size=9)
    if column_count > MAX_ANNOTATED_COLUMNS:
        ax.get_xticklabels()[-1].set_rotation(90)
    ax.set_xlabel("Target step")


def annotate_cells(ax: Axes, matrix: np.ma.MaskedArray, max_magnitude: float) -> None:
    format_spec = "z.0f" if max_magnitude >= 100 else "z.2f" if max_magnitude >= 0.1 else "z.0e"
    for (row, column), value in np.ma.ndenumerate(matrix):
        text, color = format(value, format_spec), get_cell_text_color(value / max_magnitude)
        ax.text(column, row, text, ha="center", va="center", size=8, color=color)
