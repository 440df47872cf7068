"""Draw a value for each step of one chain, beside the step's text."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from course_utils.display.graphemes import truncate_text
from course_utils.display.palette import BLUE, ORANGE
from course_utils.display.plots.estimates import convert_to_error_bars
from course_utils.display.plots.style import (
    get_foreground_color,
    get_or_create_axes,
    set_row_labels,
    set_title,
)
from course_utils.interventions.effect import EarlyAnswers

if TYPE_CHECKING:  # their modules import PyTorch
    from course_utils.evaluation.error_location import ErrorLocation
    from course_utils.evaluation.step_values import StepValues

EMPTY_PREFIX_LABEL = "(no step yet)"


def plot_early_answers(result: EarlyAnswers, ax: Axes | None = None) -> Axes:
    """Draw the answer's probability after each step. The step with the largest rise is orange.

    Args:
        result: A result of `answer_early`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.
    """
    labels = [EMPTY_PREFIX_LABEL, *result.trace.steps]
    ax = draw_step_bars(ax, labels, result.probabilities.tolist(), [result.top_step + 1])
    ax.set(xlim=(0, 1.02), xlabel="Probability of the chain's answer, if forced after this step")
    set_title(ax, result.model)
    return ax


def plot_step_values(result: "StepValues", ax: Axes | None = None) -> Axes:
    """Draw the value after each step, with its 95% interval. A misleading step is marked.

    Args:
        result: A result of `estimate_step_values`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.
    """
    labels, rows = (
        [EMPTY_PREFIX_LABEL, *result.trace.steps],
        [s + 1 for s in result.misleading_steps],
    )
    values, errors = convert_to_error_bars(result.estimates)
    ax = draw_step_bars(ax, labels, values.tolist(), rows)
    ax.errorbar(
        values, range(len(values)), xerr=errors, fmt="o", color=get_foreground_color(), ms=3
    )
    for row in rows:  # its bar is often empty
        ax.annotate(" misleading", (values[row] + errors[1, row], row), va="center", color=ORANGE)
    sample_count = result.estimates[0]["n"]
    ax.set(xlim=(-0.02, 1.02), xlabel=f"P(correct answer), from {sample_count} rollouts")
    set_title(ax, result.model)
    return ax


def plot_error_location(result: "ErrorLocation", ax: Axes | None = None) -> Axes:
    """Draw each step's error score. The step that is named as wrong, if any, is orange.

    Args:
        result: A result of `locate_error`.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.
    """
    rows = [result.top_step] if result.has_error else []
    ax = draw_step_bars(ax, result.trace.steps, result.step_scores.tolist(), rows)
    ax.set_xlabel(f"Error score by {result.method}")
    set_title(ax, result.model)
    return ax


def draw_step_bars(
    ax: Axes | None, labels: list[str], values: list[float], marked_rows: Collection[int]
) -> Axes:
    ax = get_or_create_axes(ax, 9, 1.1 + 0.3 * len(labels))
    colors = [ORANGE if row in marked_rows else BLUE for row in range(len(labels))]
    ax.barh(range(len(labels)), values, color=colors, height=0.65)
    set_row_labels(ax, [shorten_step(label) for label in labels], size=9)
    return ax


def shorten_step(text: str) -> str:
    """Keep the label and the end of the step, which usually has its result."""
    text = " ".join(text.split())
    return text if len(text) <= 64 else f"{truncate_text(text, 24)} {text[-40:]}"
