"""Render step values and an error's location as cards."""

from typing import TYPE_CHECKING

from course_utils.display.html.cards import render_card
from course_utils.display.tables import Table, format_estimate

if TYPE_CHECKING:  # their modules import PyTorch
    from course_utils.evaluation.error_location import ErrorLocation
    from course_utils.evaluation.step_values import StepValues


def render_step_values(result: "StepValues") -> str:
    rows = [["(no step yet)", format_estimate(result.estimates[0]), ""]]
    for index, step in enumerate(result.trace.steps):
        change = format_estimate(result.changes[index])
        change += " (misleading)" * (index in result.misleading_steps)
        rows.append([step, format_estimate(result.estimates[index + 1]), change])
    return render_card(
        Table(["After", "P(correct answer)", "Change"], rows),
        f"From {result.estimates[0]['n']} rollouts for each row, by {result.model}. "
        "Brackets hold 95% intervals.",
    )


def render_error_location(result: "ErrorLocation") -> str:
    rows = [
        [step, f"{score:z.2f}", "← first error" * (index == result.step_index)]
        for index, (step, score) in enumerate(
            zip(result.trace.steps, result.step_scores, strict=True)
        )
    ]
    verdict = f"names step {result.top_step + 1}" if result.has_error else "finds no error"
    return render_card(
        Table(["Step", "Score", ""], rows),
        f"The {result.method} method {verdict}. Scored by {result.model}.",
    )
