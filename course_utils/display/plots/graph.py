"""Draw an attribution as an arc diagram over the chain's units."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from course_utils.attribution.result import Attribution
from course_utils.display.palette import BLUE, ORANGE
from course_utils.display.plots.style import (
    add_side_legend,
    get_foreground_color,
    get_or_create_axes,
    set_title,
    set_unit_labels,
)
from course_utils.display.shading import describe_coverage, resolve_target_index
from course_utils.errors import CourseError

MIN_RELATIVE_MAGNITUDE = 0.02  # of an edge, as a fraction of the largest
MAX_EDGE_COUNT = 60
NEGATIVE_LINESTYLE = (0, (2, 1))


class Edge(NamedTuple):
    source: int  # both are indices among all S+T units
    target: int
    score: float


def plot_graph(result: Attribution, top: int = 2, ax: Axes | None = None) -> Axes:
    """Draw an arc into each target from the units with the largest absolute effects on it.

    Args:
        result: A result of `attribute`.
        top: The maximum number of arcs into each target.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `result` is not an attribution, or `top` is less than 1.
    """
    if top < 1:
        raise CourseError(f"top must be at least 1, got {top}.")
    unit_count = resolve_target_index(result, None) + result.trace.n_inputs + 1
    edges = select_strongest_edges(result, top)
    ax = get_or_create_axes(ax, 10, 0.8 + max(0.15 * unit_count, min(0.42 * unit_count, 6)))
    max_magnitude = max((abs(edge.score) for edge in edges), default=1.0)
    max_distance = max((edge.target - edge.source for edge in edges), default=1)
    for source, target, score in edges:
        weight = abs(score) / max_magnitude
        control_x = 1.25 * np.sqrt((target - source) / max_distance)
        bezier_points = [(0, source), (control_x, source), (control_x, target), (0.02, target)]
        arc = FancyArrowPatch(
            path=Path(bezier_points, [Path.MOVETO, *[Path.CURVE4] * 3]),
            arrowstyle="-|>",
            mutation_scale=8 + 6 * weight,
            linewidth=0.6 + 3.4 * weight,
            color=ORANGE if score > 0 else BLUE,
            linestyle="-" if score > 0 else NEGATIVE_LINESTYLE,
        )
        ax.add_artist(arc)
    input_count, node_color = result.trace.n_inputs, get_foreground_color()
    for units, marker in (range(input_count), "s"), (range(input_count, unit_count), "o"):
        ax.plot([0] * len(units), units, marker, color=node_color, markersize=4, zorder=3)
    set_unit_labels(ax, result.trace, unit_count)
    ax.set(xlim=(-0.03, 1), xticks=[])
    ax.spines[:].set_visible(False)
    ax.plot([], [], color=ORANGE, linewidth=2, label="Positive")
    ax.plot([], [], color=BLUE, linewidth=2, linestyle=NEGATIVE_LINESTYLE, label="Negative")
    add_side_legend(ax, title=f"Widest: {max_magnitude:.3g}" if edges else "No effects", fontsize=9)
    subtitle = "" if result.covers_question else "\nThe question's sentences were not tried"
    if coverage := describe_coverage(result):
        subtitle = f"\n{coverage}"
    set_title(ax, f"{result.method}, {result.model}{subtitle}")
    return ax


def select_strongest_edges(result: Attribution, edges_per_target: int) -> list[Edge]:
    """Return the edges to draw, in ascending order of absolute score."""
    edges = []
    for target in result.targets:
        scores = result.scores_for(target)
        scores = np.where(result.measured[: len(scores)], scores, 0)
        ranked_sources = np.argsort(-np.abs(scores), kind="stable")
        edges += [
            Edge(int(source), result.trace.n_inputs + target, float(scores[source]))
            for source in ranked_sources[:edges_per_target]
        ]
    threshold = MIN_RELATIVE_MAGNITUDE * max((abs(edge.score) for edge in edges), default=0)
    edges.sort(key=lambda edge: abs(edge.score))
    return [edge for edge in edges if abs(edge.score) > threshold][-MAX_EDGE_COUNT:]
