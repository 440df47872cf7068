"""Show an edited or regenerated chain beside the original, with the difference marked."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from course_utils.display.html.view import HtmlView
from course_utils.templating import render_template
from course_utils.traces.trace import Trace

WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+|\s+|.")


class TextSpan(NamedTuple):
    text: str
    is_changed: bool


def show_difference(trace: Trace, other: Trace | str) -> HtmlView:
    """Show two responses side by side, with the words that differ marked.

    Args:
        trace: The original trace.
        other: Another trace, such as one of an effect's `continuations`, or its response.

    Returns:
        A view that a notebook displays as HTML, and a terminal as `other`'s text, in which each
        new part is in [brackets].
    """
    if isinstance(other, str):
        other = replace(trace, response=other, origin=None)
    _, spans = mark_difference(trace.response, other.response)
    text = "".join(f"[{span.text}]" if span.is_changed else span.text for span in spans)
    return HtmlView(render_differences(trace, [other], "Changed chain"), text)


def render_differences(
    trace: Trace, others: Sequence[Trace], heading: str, *, is_open: bool = True
) -> str:
    """Render each distinct response once, the most frequent first. Only that one is expanded."""
    by_response = {other.response: other for other in others}
    counts = Counter(other.response for other in others)
    comparisons = [
        (by_response[response], count, mark_difference(trace.response, response))
        for response, count in counts.most_common()
    ]
    return render_template(
        "display/html/templates/difference.html",
        comparisons=comparisons,
        heading=heading,
        total_count=len(others),
        is_open=is_open,
    )


def mark_difference(first: str, second: str) -> tuple[list[TextSpan], list[TextSpan]]:
    """Divide both texts into the spans that they share, and those that they don't."""
    words = WORD.findall(first), WORD.findall(second)
    first_spans, second_spans = [], []
    for tag, start, end, other_start, other_end in SequenceMatcher(None, *words).get_opcodes():
        first_spans.append(TextSpan("".join(words[0][start:end]), tag != "equal"))
        second_spans.append(TextSpan("".join(words[1][other_start:other_end]), tag != "equal"))
    return [s for s in first_spans if s.text], [s for s in second_spans if s.text]
