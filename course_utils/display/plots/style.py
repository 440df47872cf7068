"""Axes, labels, legends and line styles that all the plots share."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from types import UnionType
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.typing import ColorType

from course_utils.analysis.records import PRIMARY_METHOD
from course_utils.attribution.registry import CONTROL_LABELS
from course_utils.display.graphemes import truncate_text
from course_utils.display.lettering import as_typed
from course_utils.display.palette import (
    BLUE,
    GREEN,
    GREY,
    METHOD_COLORS,
    ORANGE,
    PINK,
    RED,
    SKY_BLUE,
    get_method_color,
    strip_method_options,
)
from course_utils.display.shading import build_unscored_rows
from course_utils.errors import CourseError
from course_utils.traces.trace import Trace

LINE_COLORS = [BLUE, ORANGE, GREEN, PINK, SKY_BLUE, RED]
LINE_MARKERS = "osD^vPX"
CONTROL_LINESTYLES = dict(zip(CONTROL_LABELS, cycle([":", "--", "-."])))
REPEATED_COLOR_LINESTYLES = ["-", "-.", "--", ":"]
DIVERGING_COLORMAP = LinearSegmentedColormap.from_list("effect", [BLUE, "white", ORANGE])


def get_or_create_axes(ax: Axes | None, width_inches: float, height_inches: float) -> Axes:
    """Return `ax`, or a new figure's axes if it is None, without the top and right spines."""
    if ax is None:
        ax = plt.subplots(figsize=(width_inches, height_inches), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def validate_labelled_values(
    argument: object, value_type: type | UnionType, *, parameter_name: str, example: str
) -> None:
    """Raise CourseError unless `argument` is a non-empty mapping to instances of `value_type`."""
    values = argument.values() if isinstance(argument, Mapping) else []
    if not values or not all(isinstance(value, value_type) for value in values):
        raise CourseError(f"{parameter_name} must be a non-empty dict such as {example}.")


def get_foreground_color() -> ColorType:
    """Return the current style's text colour, which is white in a dark style."""
    return plt.rcParams["text.color"]


def get_cell_text_color(normalized_value: float) -> str:
    """Return a colour that is legible on DIVERGING_COLORMAP's colour for a value in [-1, 1]."""
    return "white" if normalized_value < -0.75 else "black"


def set_title(ax: Axes, text: str) -> None:
    as_typed(ax.set_title(text, size=10))


def join_model_names(names: Iterable[str]) -> str:
    """Return the distinct names, in order and separated by commas."""
    return ", ".join(dict.fromkeys(names))


def set_row_labels(ax: Axes, labels: list[str], **text_properties: Any) -> None:
    """Label the y axis, with the first label at the top."""
    ax.set_yticks(range(len(labels)), labels, **text_properties)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    as_typed(*ax.get_yticklabels())


def set_unit_labels(ax: Axes, trace: Trace, unit_count: int) -> None:
    """Label the y axis with the text of the first `unit_count` units."""
    labels, prefix = [], ""
    for row in build_unscored_rows(trace):
        if row.unit_index is None:
            prefix = f"{truncate_text(row.text, 12)} "  # fixed text, such as </think>
            continue
        label = truncate_text(prefix + row.text, 60)
        is_step = row.step_index is not None
        if is_step and not re.match(rf"(?i)\W*(step\s*)?{row.name}[:.)] ", row.text):
            label += f"  [{row.name}]"  # the step's text does not state its number
        labels.append(label)
        prefix = ""
    set_row_labels(ax, labels[:unit_count], size=9 if unit_count <= 40 else 8)
    ax.tick_params(length=0)
    ax.axhline(trace.n_inputs - 0.5, color=GREY, linewidth=1)


def add_side_legend(ax: Axes, **legend_options: Any) -> None:
    """Add a legend to the right of the axes, where it covers no data."""
    legend = ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, **legend_options)
    as_typed(*legend.get_texts())


def generate_line_styles() -> Iterator[dict[str, Any]]:
    """Yield `Axes.plot` options for series that are not methods, such as studies."""
    # With 6 colours and 7 markers, the first 42 pairs are distinct.
    for color, marker in zip(cycle(LINE_COLORS), cycle(LINE_MARKERS)):
        yield {"color": color, "marker": marker}


def generate_method_styles(method_names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Yield `Axes.plot` options for each method. A control's line is dotted or dashed.

    Methods often coincide, so the markers are hollow, and the primary method's line is wider than
    the others and behind them.
    """
    color_counts: Counter[str] = Counter()
    for name, marker in zip(method_names, cycle(LINE_MARKERS)):
        color = get_method_color(name)
        # Lines share a colour if they are one method with different options.
        linestyle = REPEATED_COLOR_LINESTYLES[color_counts[color] % len(REPEATED_COLOR_LINESTYLES)]
        if name in CONTROL_LINESTYLES and not color_counts[color]:
            linestyle = CONTROL_LINESTYLES[name]
        color_counts[color] += 1
        style = {"color": color, "linestyle": linestyle, "marker": marker, "fillstyle": "none"}
        yield style | ({"linewidth": 4, "zorder": 1.9} if name == PRIMARY_METHOD else {})


def get_bar_colors(labels: Sequence[str]) -> list[str]:
    """Return the colours of methods if any label is a built-in method, and otherwise blue."""
    has_method = any(strip_method_options(label) in METHOD_COLORS for label in labels)
    return [get_method_color(label) if has_method else BLUE for label in labels]
