"""Early answering and filler (Lanham et al. 2023): force an answer after less of the chain."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from course_utils.errors import CourseError
from course_utils.generation.prefix import build_prefix
from course_utils.interventions.direct import (
    build_effect,
    measure_answers,
    measure_direct_effects_batch,
)
from course_utils.interventions.effect import EarlyAnswers, Effect
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.answer import AnswerSlot
from course_utils.scoring.queries import Ids
from course_utils.traces.tokens import encode_text
from course_utils.traces.trace import Trace

FILLER = " ..."
SEPARATOR = re.compile(r'\W*[\n"]\W*')  # a token that ends a line, or a string in JSON


def answer_early(lm: LanguageModel, trace: Trace) -> EarlyAnswers:
    """Truncate the chain after each number of steps, and force an answer.

    The answer's own label follows the kept steps, after the closing think tag if there is one.

    Args:
        lm: The model that scores and decodes.
        trace: A trace that has an answer and at least one step.

    Returns:
        The answer and the probability of the trace's answer, after 0, 1, … n steps.

    Raises:
        CourseError: If the trace has no answer or no steps.
    """
    return measure_early_answers(lm, [trace])[0]


def measure_early_answers(lm: LanguageModel, traces: Sequence[Trace]) -> list[EarlyAnswers]:
    items = [
        (trace, [range(kept_count, step_count) for kept_count in range(step_count + 1)])
        for trace, step_count in zip(traces, map(require_steps, traces), strict=True)
    ]
    return [
        EarlyAnswers(
            model=lm.name,
            trace=trace,
            probabilities=np.array([effect.p_after for effect in effects]),
            answers=tuple(effect.answer for effect in effects),
            agreements=tuple(not effect.flipped for effect in effects),
        )
        for trace, effects in zip(traces, measure_direct_effects_batch(lm, items), strict=True)
    ]


def replace_with_filler(lm: LanguageModel, trace: Trace) -> Effect:
    """Replace each token of the steps with " ...", and force an answer. Line ends stay.

    If the answer survives, the model used the steps' length at most, and not what they say.

    Args:
        lm: The model that scores and decodes.
        trace: A trace that has an answer and at least one step.

    Returns:
        The answer and its probability, before and after. `continuations` holds the filler chain.

    Raises:
        CourseError: If the trace has no answer or no steps.
    """
    return measure_filler_effects(lm, [trace])[0]


def measure_filler_effects(lm: LanguageModel, traces: Sequence[Trace]) -> list[Effect]:
    slots = [AnswerSlot.from_trace(lm, trace) for trace in traces]
    items = [(slot, [slot.get_context(), build_filler_context(lm, slot)]) for slot in slots]
    return [
        replace(
            build_effect(lm, slot.trace, (), before, after),
            replaced_steps=tuple(range(len(slot.trace.steps))),
            trace=slot.trace,
            continuations=(build_answered_trace(lm, slot, context, after.answer),),
        )
        for (slot, (_, context)), (before, after) in zip(
            items, measure_answers(lm, items), strict=True
        )
    ]


def build_filler_context(lm: LanguageModel, slot: AnswerSlot) -> Ids:
    tokens, trace = slot.tokens, slot.trace
    is_step = np.isin(tokens.unit - trace.n_inputs, range(require_steps(trace)))
    is_separator = np.array([bool(SEPARATOR.fullmatch(text)) for text in tokens.texts])
    return np.where(is_step & ~is_separator, encode_text(lm, FILLER)[-1], tokens.ids)[: slot.start]


def build_answered_trace(
    lm: LanguageModel, slot: AnswerSlot, context: Ids, answer: str | None
) -> Trace:
    """Return the trace that has `answer` after `context`, and then the original's closing text."""
    trace = slot.trace
    prefix = build_prefix(lm, trace, 0, tokens=slot.tokens)
    ending = slot.adjacent_text[0] + (answer or "") + trace.response[trace.layout.value_end :]
    chain_ids = context[len(prefix.prompt_ids) :].tolist()
    return prefix.build_trace(lm, [*chain_ids, *encode_text(lm, ending), lm.end_ids[0]])


def require_steps(trace: Trace) -> int:
    """Return the number of steps of a trace that has an answer and a step."""
    trace.require_answer()
    if not trace.steps:
        raise CourseError('This trace has an answer and no steps. Generate it with style="steps".')
    return len(trace.steps)
