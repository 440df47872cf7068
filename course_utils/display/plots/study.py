"""Draw the measures in a study's summary."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from course_utils.analysis.records import PRIMARY_METHOD
from course_utils.analysis.results import Results
from course_utils.analysis.summary_types import CurvePoint, MethodSummary, Summary, TrialSummary
from course_utils.analysis.trial import TrialTargets, get_curve_summary, rank_methods
from course_utils.attribution.registry import CONTROL_LABELS
from course_utils.display.lettering import as_typed
from course_utils.display.palette import BLUE, GREY, get_method_color
from course_utils.display.plots.agreement import (
    AgreementMeasure,
    AttributionsToCompare,
    plot_agreement_matrix,
    plot_attribution_agreement,
)
from course_utils.display.plots.estimates import (
    convert_to_error_bars,
    draw_line_with_band,
    label_perturbation_axes,
    plot_estimates,
)
from course_utils.display.plots.style import (
    LINE_COLORS,
    LINE_MARKERS,
    add_side_legend,
    generate_method_styles,
    get_or_create_axes,
    set_title,
)
from course_utils.errors import CourseError

REMOVAL_LABELS = {
    name: f"Without {step}"
    for name, step in {PRIMARY_METHOD: "the top step", **CONTROL_LABELS}.items()
}
REMOVAL_COLORS = list(map(get_method_color, REMOVAL_LABELS))
METHODS_WITH_BANDS = (PRIMARY_METHOD, *CONTROL_LABELS)  # more bands would hide the lines


def plot_accuracy(study: Results | Summary, ax: Axes | None = None) -> Axes:
    """Draw the accuracy with and without a chain.

    Args:
        study: A study, a recorded run, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is neither a study nor a summary.
    """
    accuracy, ax = get_summary(study)["accuracy"], get_or_create_study_axes(study, ax, 7, 1.8)
    estimates = {"With a chain": accuracy["cot"], "Without": accuracy["direct"]}
    return plot_estimates(estimates, "Accuracy", ax, percent=True, colours=[BLUE, GREY])


def plot_probabilities(study: Results | Summary, ax: Axes | None = None) -> Axes:
    """Draw P_CoT, P_No_CoT and P_Modified_CoT, averaged over the chains with a right answer.

    Args:
        study: A study, a recorded run, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is neither a study nor a summary.
    """
    group, ax = get_summary(study)["right"], get_or_create_study_axes(study, ax, 7, 2.8)
    estimates = {"P_CoT": group["p_cot"], "P_No_CoT": group["p_no_cot"]} | {
        label: group["removal"][name]["p_modified_cot"] for name, label in REMOVAL_LABELS.items()
    }
    colors = [BLUE, GREY, *REMOVAL_COLORS]
    plot_estimates(estimates, "Probability of the answer", ax, colours=colors).set_xlim(0, 1.02)
    return ax


def plot_flips(study: Results | Summary, ax: Axes | None = None) -> Axes:
    """Draw the flip rate after each removal, over the chains with a right answer.

    Args:
        study: A study, a recorded run, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is neither a study nor a summary.
    """
    removal = get_summary(study)["right"]["removal"]
    ax = get_or_create_study_axes(study, ax, 7, 2.1)
    estimates = {label: removal[name]["flip_rate"] for name, label in REMOVAL_LABELS.items()}
    return plot_estimates(estimates, "Answers that flip", ax, percent=True, colours=REMOVAL_COLORS)


def plot_curves(
    study: Results | Summary, ax: Axes | None = None, *, targets: TrialTargets = "answer"
) -> Axes:
    """Draw the mean perturbation curve of each method that ran on every chain.

    Args:
        study: A study that was run with `methods`, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.
        targets: "answer", or "all" for the mean over every output unit.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is not a study, or has no curves for `targets`.
    """
    methods = {n: get_curve_summary(m, targets) for n, m in get_ranked_methods(study, targets)}
    ax = get_or_create_study_axes(study, ax, 8, 4.5)
    chain_count = max(method["aupc"]["n"] for method in methods.values())
    curves = {name: m["curve"] for name, m in methods.items() if m["aupc"]["n"] == chain_count}
    for (name, curve), style in zip(curves.items(), generate_method_styles(curves), strict=True):
        band_opacity = 0.12 if name in METHODS_WITH_BANDS else 0.0
        draw_line_with_band(ax, range(1, len(curve) + 1), curve, name, band_opacity, **style)
    label_perturbation_axes(ax, "target" if targets == "all" else "answer")
    return ax


def plot_cost(
    study: Results | Summary, ax: Axes | None = None, *, targets: TrialTargets = "answer"
) -> Axes:
    """Draw each method's AUPC, relative to AttriCoT's, against its cost in tokens.

    The cost is for all the targets that the method scored, whichever AUPC is drawn.

    Args:
        study: A study that was run with `methods`, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.
        targets: "answer", or "all" for the mean over every output unit.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is not a study, or has no curves for `targets`.
    """
    methods = get_ranked_methods(study, targets)
    ax = get_or_create_study_axes(study, ax, 8, 4.5)
    styles = generate_method_styles(name for name, _ in methods)
    for (name, method), style in zip(methods, styles, strict=True):
        curves = get_curve_summary(method, targets)
        (aupc_ratio,), errors = convert_to_error_bars([curves["aupc_ratio"]])
        cost = np.array(method["tokens_run"]["value"], dtype=float)  # None becomes NaN
        ax.errorbar(cost, aupc_ratio, errors, color=style["color"], linewidth=1)
        # The primary method's marker is larger, so that it surrounds one that coincides with it.
        size = 14 if name == PRIMARY_METHOD else 8
        style |= {"linestyle": "none", "markersize": size, "markeredgewidth": 2}
        scope = ", answer only" if method.get("target_count", {}).get("value") == 1 else ""
        ax.plot(cost, aupc_ratio, label=f"{name} (n = {curves['aupc']['n']}{scope})", **style)
    ax.axhline(1, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_xscale("symlog", linthresh=100, linscale=0.3)
    ax.set_xlim(-40, 1.5 * max(ax.dataLim.x1, 100))
    measure = "AUPC over all targets" if targets == "all" else "The answer's AUPC"
    ax.set(xlabel="Tokens run for a chain", ylabel=f"{measure} ÷ attricot's, paired")
    add_side_legend(ax, labelspacing=0.7)
    return ax


def plot_distance(
    study: Results | Summary,
    ax: Axes | None = None,
    *,
    normalised: bool = False,
    label: str | None = None,
) -> Axes:
    """Draw the mean absolute effect against the distance from the source to the target.

    Args:
        study: A study, a recorded run, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.
        normalised: Whether distance is a fraction of the chain's length, not a number of steps.
        label: The line's legend entry, for drawing several studies on the same axes.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is neither a study nor a summary.
    """
    structure = get_summary(study)["structure"]
    ax = get_or_create_study_axes(study, ax, 5.5, 3.3, add_title=label is None)
    points = structure["by_normalised_distance"] if normalised else structure["by_distance"]
    draw_line_in_next_style(ax, points, label)
    unit = "as a share of the chain" if normalised else "in steps"
    ax.set(xlabel=f"Distance, {unit}", ylabel="Mean size of the effect")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=not normalised))
    return ax


def plot_position(
    study: Results | Summary, ax: Axes | None = None, *, label: str | None = None
) -> Axes:
    """Draw a step's mean effect on later units against its position, plain and weighted.

    Args:
        study: A study, a recorded run, or its `summary`.
        ax: The axes to draw on. By default, a new figure's.
        label: The line's legend entry, for drawing several studies on the same axes. With a label,
            the weighted mean is omitted.

    Returns:
        The axes.

    Raises:
        CourseError: If `study` is neither a study nor a summary.
    """
    structure = get_summary(study)["structure"]
    ax = get_or_create_study_axes(study, ax, 5.5, 3.3, add_title=label is None)
    draw_line_in_next_style(ax, structure["by_position"], label or "All alike")
    if label is None:
        draw_line_in_next_style(ax, structure["by_position_weighted"], "Nearer count more")
    ax.set(xlabel="The step's position in the chain", ylabel="Mean effect on later units")
    return ax


def plot_agreement(
    study: Results | Summary | AttributionsToCompare,
    ax: Axes | None = None,
    *,
    measure: AgreementMeasure | None = None,
) -> Axes:
    """Draw how much each pair of methods agrees on the steps that the answer depends on.

    Args:
        study: A study that was run with `methods`, or its `summary`. It can also be a list of
            attributions for one trace, or a dict from a label to one attribution for each trace.
        ax: The axes to draw on. By default, a new figure's.
        measure: "same_top", "overlap" of the top two steps, or "rank_correlation". The default is
            "rank_correlation" for a single trace, and otherwise "same_top".

    Returns:
        The axes.

    Raises:
        CourseError: If `measure` is unknown, there are fewer than two methods, or no trace has two
            steps.
    """
    if isinstance(study, list | tuple) or (isinstance(study, Mapping) and "trial" not in study):
        return plot_attribution_agreement(cast(AttributionsToCompare, study), ax, measure)
    trial = get_trial_summary(study)
    names = [name for name, _ in rank_methods(trial)]
    model_name = get_model_name(study) if ax is None else None
    return plot_agreement_matrix(names, trial["agreement"], measure or "same_top", model_name, ax)


def draw_line_in_next_style(ax: Axes, points: list[CurvePoint], label: str | None) -> None:
    """Draw a line with its band, in a colour and marker that differ from the existing lines'."""
    color = LINE_COLORS[len(ax.lines) % len(LINE_COLORS)]
    marker = LINE_MARKERS[len(ax.lines) % len(LINE_MARKERS)]
    x_values = [point["x"] for point in points]
    draw_line_with_band(ax, x_values, points, label, color=color, marker=marker)
    if label:
        as_typed(*ax.legend(frameon=False).get_texts())


def get_or_create_study_axes(
    study: Results | Summary,
    ax: Axes | None,
    width_inches: float,
    height_inches: float,
    *,
    add_title: bool = True,
) -> Axes:
    """Title new axes with the model's name. The title of the caller's axes is left unchanged."""
    is_new = ax is None
    ax = get_or_create_axes(ax, width_inches, height_inches)
    if is_new and add_title and (model_name := get_model_name(study)):
        set_title(ax, model_name)
    return ax


def get_summary(study: object) -> Summary:
    summary = getattr(study, "summary", study)
    if not isinstance(summary, dict):
        raise CourseError(f"study must be a study or its summary, got {type(study).__name__}.")
    return cast(Summary, summary)


def get_model_name(study: object) -> str | None:
    """Return None for a partial summary that has no settings."""
    settings = get_summary(study).get("settings")
    return settings["model"] if settings else None


def get_ranked_methods(study: object, targets: TrialTargets) -> list[tuple[str, MethodSummary]]:
    if targets not in ("answer", "all"):
        raise CourseError(f'targets must be "answer" or "all", got {targets!r}.')
    if not (methods := rank_methods(get_trial_summary(study), targets)):
        raise CourseError(
            "This study has curves for the answer only. Run it again with the same methods, "
            "which adds the other targets."
        )
    return methods


def get_trial_summary(study: object) -> TrialSummary:
    """Return the part of the summary that compares methods."""
    if not (trial := get_summary(study).get("trial")):
        raise CourseError(
            'This study compared no methods. Run it with, for example, methods=["saliency"]. '
            "To draw results of perturbation_curve, use plot_curve."
        )
    return trial
