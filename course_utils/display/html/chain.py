"""Render a trace as HTML, unshaded or shaded by an attribution's scores."""

from course_utils.attribution.result import Attribution
from course_utils.display.html.view import HtmlView
from course_utils.display.shading import (
    ChainRow,
    Granularity,
    Target,
    build_scored_rows,
    build_unscored_rows,
    describe_color_scale,
    describe_coverage,
)
from course_utils.templating import render_template
from course_utils.traces.trace import Trace


def show_chain(result: Attribution, target: Target = None, by: Granularity = "step") -> HtmlView:
    """Shade each step or token of a chain by its score for one target, as HTML.

    Args:
        result: A result of `attribute`.
        target: An index among the steps and the answer, or "answer". By default, the last target
            that `result` has, which is usually the answer.
        by: "step" shades whole units, and "token" shades each token.

    Returns:
        A view that a notebook displays as HTML, and a terminal as text.

    Raises:
        CourseError: If `result` has no scores for `target`, or none for tokens with by="token".
    """
    rows = build_scored_rows(result, target, by)
    caption = f"{result.method}, scored by {result.model}. {describe_coverage(result)}".strip()
    width = max(8, *(len(row.score_text) for row in rows))
    lines = [
        f"{row.name:>6} {'target' if row.is_target else row.score_text:>{width}}  {row.text}"
        for row in rows
    ]
    html = render_chain_rows(rows, f"{caption} {describe_color_scale(rows)}")
    return HtmlView(html, "\n".join([*lines, caption]))


def render_attribution(result: Attribution) -> str:
    return show_chain(result).html


def render_trace(trace: Trace) -> str:
    source = f"Written by {trace.model}." if trace.model else "Read from text."
    return render_chain_rows(build_unscored_rows(trace), f"{source} {describe_correctness(trace)}")


def describe_correctness(trace: Trace) -> str:
    if trace.answer is None:
        return f"It has no answer. {trace.no_answer_reason}"
    if trace.gold is None:
        return "There is no gold answer to check it against."
    return f"The gold answer is {trace.gold}, so it is {'right' if trace.correct else 'wrong'}."


def render_chain_rows(rows: list[ChainRow], caption: str) -> str:
    return render_template("display/html/templates/chain.html", rows=rows, caption=caption)
