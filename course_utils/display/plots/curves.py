"""Draw perturbation curves that `perturbation_curve` measured."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from course_utils.display.graphemes import truncate_text
from course_utils.display.plots.estimates import draw_line_with_band, label_perturbation_axes
from course_utils.display.plots.style import (
    generate_method_styles,
    get_or_create_axes,
    join_model_names,
    set_title,
    validate_labelled_values,
)
from course_utils.errors import CourseError
from course_utils.evaluation.curves import Curve
from course_utils.evaluation.statistics import UNBOUNDED, Estimate, mean


def plot_curve(curves: Mapping[str, Curve | Sequence[Curve]], ax: Axes | None = None) -> Axes:
    """Draw the drop in log-probability against the number of units deleted.

    Args:
        curves: Results of `perturbation_curve`, by label. A list, with one curve for each trace,
            is drawn as its mean with a 95% band.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `curves` is not a non-empty dict of curves, or one of its lists is empty.
    """
    example = '{"attricot": cu.perturbation_curve(lm, trace, result)}'
    validate_labelled_values(curves, Curve | Sequence, parameter_name="curves", example=example)
    groups = {
        label: list(value) if isinstance(value, Sequence) else [value]
        for label, value in curves.items()
    }
    if empty_labels := [label for label, group in groups.items() if not group]:
        raise CourseError(f"curves[{empty_labels[0]!r}] has no curves. Add one, or remove the key.")
    ax = get_or_create_axes(ax, 8, 4)
    styles = generate_method_styles(group[0].method for group in groups.values())
    for (label, group), style in zip(groups.items(), styles, strict=True):
        mean_drops = compute_mean_drops(group)
        sample_size = f", n = {len(group)}" if len(group) > 1 else ""
        aupc = np.mean([curve.aupc for curve in group])
        legend_label = f"{truncate_text(str(label), 30)} (AUPC {aupc:z.2f}{sample_size})"
        draw_line_with_band(ax, range(len(mean_drops)), mean_drops, legend_label, **style)
    label_perturbation_axes(ax, "target")
    set_title(ax, join_model_names(curve.model for group in groups.values() for curve in group))
    return ax


def compute_mean_drops(curves: list[Curve]) -> list[Estimate]:
    """Return the mean drop after 0, 1, … deletions.

    It ends with the shortest curve, so that every mean is over the same traces.
    """
    length = min(len(drops) for curve in curves for drops in curve.drops.values())
    drops_by_curve = np.array(
        [np.mean([drops[:length] for drops in curve.drops.values()], axis=0) for curve in curves]
    )
    origin = Estimate(value=0, low=0, high=0, n=len(curves))
    return [origin, *(mean(drops, UNBOUNDED) for drops in drops_by_curve.T)]
