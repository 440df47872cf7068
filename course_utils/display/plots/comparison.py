"""Draw one measure for each study of a comparison."""

from typing import get_args

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, PercentFormatter, ScalarFormatter

from course_utils.analysis.comparison import ComparisonResults
from course_utils.display.overviews import ComparisonMeasure
from course_utils.display.plots.estimates import convert_to_error_bars, plot_estimates
from course_utils.display.plots.style import (
    add_side_legend,
    generate_line_styles,
    get_or_create_axes,
)
from course_utils.errors import CourseError


def plot_comparison(
    comparison: ComparisonResults, what: ComparisonMeasure = "accuracy", ax: Axes | None = None
) -> Axes:
    """Draw one measure for each compared study, with its 95% interval.

    Args:
        comparison: A result of `compare`.
        what: "accuracy", "length" in tokens, "by-length" for accuracy against length, or
            "concentration" for the largest step's share of the attribution.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `what` is none of these.
    """
    studies, statistics = comparison.studies, comparison.figures
    match what:
        case "accuracy":
            accuracies = {name: studies[name].summary["accuracy"]["cot"] for name in studies}
            return plot_estimates(accuracies, "Accuracy with a chain", ax, percent=True)
        case "length":
            lengths = {name: statistics[name]["n_tokens"] for name in studies}
            return plot_estimates(lengths, "Tokens in a response", ax)
        case "concentration":
            shares = {name: statistics[name]["top_share"] for name in studies}
            return plot_estimates(shares, "The largest step's share of the attribution", ax)
        case "by-length":
            return plot_accuracy_by_length(comparison, ax)
    choices = ", ".join(get_args(ComparisonMeasure))
    raise CourseError(f"what must be one of {choices}, got {what!r}.")


def plot_accuracy_by_length(comparison: ComparisonResults, ax: Axes | None) -> Axes:
    ax = get_or_create_axes(ax, 7.5, 3.5)
    styles = generate_line_styles()
    for (name, statistics), style in zip(comparison.figures.items(), styles, strict=False):
        accuracies, errors = convert_to_error_bars(statistics["by_length"])
        # A logarithmic axis cannot show a length of 0.
        lengths = [max(length_bin["x"], 1) for length_bin in statistics["by_length"]]
        ax.errorbar(lengths, accuracies, errors, label=name, elinewidth=0.6, **style)
    ax.set(xscale="log", xlabel="Tokens in a response (median of each third)", ylabel="Accuracy")
    ax.set_ylim(-0.03, 1.03)
    ax.minorticks_off()
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_side_legend(ax)
    return ax
