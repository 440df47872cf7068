"""Rewrite steps of a trace, and keep its prompt and all of its other tokens."""

from collections.abc import Mapping
from dataclasses import replace

from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.traces.json_chain import escape_json
from course_utils.traces.parsing import Unit
from course_utils.traces.tokens import encode_text, find_generated_ids, locate_tokens
from course_utils.traces.trace import Trace


def edit_trace(
    lm: LanguageModel, trace: Trace, edits: Mapping[int, str], *, keep_labels: bool = True
) -> Trace:
    """Return a copy of the trace in which some steps have new text.

    The prompt, the answer and the division into steps stay. If `lm` generated the trace, every
    token outside the edited steps keeps its id.

    Args:
        lm: The model whose tokenizer encodes the new text.
        trace: The trace to edit.
        edits: The new text of each step, by its index in `trace.steps`.
        keep_labels: Whether a label such as "Step 2:" stays before the new text.

    Returns:
        The edited trace.

    Raises:
        CourseError: If an index is out of range, or a text is empty.
    """
    step_count = len(trace.steps)
    for index, text in edits.items():
        if index not in range(-step_count, step_count):
            raise CourseError(f"Cannot edit step {index!r}: the trace has {step_count} steps.")
        if not text.strip():
            raise CourseError(
                f"The text for step {index} is empty. To delete it, use remove_steps."
            )
        trace = replace_step_text(lm, trace, index % step_count, text.strip(), keep_labels)
    return trace


def replace_step_text(
    lm: LanguageModel, trace: Trace, index: int, text: str, keep_label: bool
) -> Trace:
    layout, step = trace.layout, trace.layout.steps[index]
    text = escape_json(text) if layout.is_json else text
    span_start = step.body if keep_label else step.start
    old_text = trace.response[span_start : step.end]
    if old_text.strip() == text:
        return trace
    end = span_start + len(old_text.rstrip())
    start = end - len(old_text.strip())
    if start == end and start > step.start:  # the step was only a label
        text = f" {text}"
    response = trace.response[:start] + text + trace.response[end:]
    shift = len(response) - len(trace.response)

    origin = trace.origin
    if origin and (ids := find_generated_ids(lm, trace)):
        # White space on either side can merge with the new text, so it is encoded with it.
        low = len(trace.response[:start].rstrip(" "))
        high = end + trace.response.startswith("\n", end)
        spans = locate_tokens(lm, ids, len(trace.response))
        before = [span for span in spans if span.start < span.end <= low]
        after = [span for span in spans[len(before) :] if span.start >= high]
        low = before[-1].end if before else 0
        high = after[0].start if after else len(trace.response)
        new_ids = encode_text(lm, response[low : high + shift])
        ids = (*(span.id for span in before), *new_ids, *(span.id for span in after))
        origin = replace(origin, response_ids=ids)

    def shift_unit(unit: Unit) -> Unit:
        return Unit(unit.start + shift, unit.body + shift, unit.end + shift)

    label = trace.response[step.start : step.body]
    body = step.body if response.startswith(label, step.start) else step.start
    steps = (
        *layout.steps[:index],
        Unit(step.start, body, step.end + shift),
        *map(shift_unit, layout.steps[index + 1 :]),
    )
    answer = layout.answer and shift_unit(layout.answer)
    layout = replace(layout, steps=steps, answer=answer, value_end=layout.value_end + shift)
    # Parsing the new text could divide it differently.
    return replace(trace, response=response, origin=origin).with_units(trace.question_units, layout)
