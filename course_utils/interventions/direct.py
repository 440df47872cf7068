"""The direct effect of a removal: the later steps are kept unchanged."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from course_utils.errors import CourseError
from course_utils.generation.answer_decoding import decode_answers_batch
from course_utils.interventions.effect import Effect
from course_utils.models.language_model import LanguageModel
from course_utils.problems.answers import same_answer
from course_utils.progress import track_progress
from course_utils.scoring.answer import AnswerSlot, SlotContexts, compute_probabilities_and_shares
from course_utils.scoring.grouping import split_into_groups
from course_utils.scoring.queries import Ids
from course_utils.scoring.units import build_deletion_masks
from course_utils.traces.trace import Trace

Removals = Sequence[Sequence[int]]  # each removal is a list of step indices


@dataclass(frozen=True)
class AnswerMeasurement:
    """What the model does at an answer's slot, after one context."""

    probability: float  # of the trace's own answer
    share: float | None  # of that answer among a closed set of options
    answer: str | None  # decoded greedily


def measure_answers(
    lm: LanguageModel, items: Sequence[SlotContexts]
) -> list[list[AnswerMeasurement]]:
    """Score and decode each slot's answer after each of its contexts."""
    results = []
    # Decoding reuses the contexts that scoring ran, if they are all still in the prefix tree.
    groups = list(split_into_groups(lm, items, get_sequences=lambda item: item[1]))
    for group in track_progress(groups, "Measuring answers", len(groups), "batches"):
        scores = compute_probabilities_and_shares(lm, group)
        for (probabilities, shares), answers in zip(
            scores, decode_answers_batch(lm, group), strict=True
        ):
            share_values = [None] * len(answers) if shares is None else shares.tolist()
            rows = zip(probabilities.tolist(), share_values, answers, strict=True)
            results.append([AnswerMeasurement(*row) for row in rows])
    return results


def measure_direct_effects_batch(
    lm: LanguageModel, items: Sequence[tuple[Trace, Removals]]
) -> list[list[Effect]]:
    """Return the effects of each trace's removals. All the traces share the forward passes."""
    slots = [AnswerSlot.from_trace(lm, trace) for trace, _ in items]
    removals = [[resolve_steps(trace, steps) for steps in each] for trace, each in items]
    contexts = [
        (slot, build_contexts(slot, [(), *each]))
        for slot, each in zip(slots, removals, strict=True)
    ]
    return [
        [
            build_effect(lm, slot.trace, steps, before, after)
            for steps, after in zip(each, edited, strict=True)
        ]
        for slot, each, (before, *edited) in zip(
            slots, removals, measure_answers(lm, contexts), strict=True
        )
    ]


def build_effect(
    lm: LanguageModel,
    trace: Trace,
    steps: tuple[int, ...],
    before: AnswerMeasurement,
    after: AnswerMeasurement,
) -> Effect:
    return Effect(
        model=lm.name,
        steps=steps,
        p_before=before.probability,
        p_after=after.probability,
        answer_before=before.answer,
        answer=after.answer,
        flipped=is_flip(before.answer, after.answer, trace),
        share_before=before.share,
        share_after=after.share,
    )


def measure_direct_effects(lm: LanguageModel, trace: Trace, removals: Removals) -> list[Effect]:
    """Return the effect of each removal, with the other steps left as they were written."""
    return measure_direct_effects_batch(lm, [(trace, removals)])[0]


def build_contexts(slot: AnswerSlot, removals: Removals) -> list[Ids]:
    """Return the tokens before the answer's value, after each removal."""
    deletions = [[slot.trace.n_inputs + step for step in steps] for steps in removals]
    return [slot.get_context(mask) for mask in build_deletion_masks(slot.trace, deletions)]


def is_flip(before: str | None, after: str | None, trace: Trace) -> bool:
    """Whether two answers differ in meaning, read in the trace's language and answer type."""
    if before == after:
        return False
    return not same_answer(before, after, trace.chain_language, answer_type=trace.answer_type)


def resolve_step(trace: Trace, step: int) -> int:
    """Return the non-negative form of an index into `trace.steps`."""
    count = len(trace.steps)
    if not (isinstance(step, Integral) and -count <= step < count):
        raise CourseError(
            f"step must be an index into this trace's {count} steps, from 0, got {step!r}."
        )
    return int(step) % count


def resolve_steps(trace: Trace, steps: Sequence[int]) -> tuple[int, ...]:
    """Return the distinct non-negative indices, sorted."""
    count = len(trace.steps)
    try:
        indices = [operator.index(step) for step in steps]
    except TypeError as error:
        raise CourseError(
            f"steps must be a list of indices, such as [0], not {steps!r}."
        ) from error
    if any(not -count <= index < count for index in indices):
        raise CourseError(f"Can't remove {indices}: this trace has {count} steps, indexed from 0.")
    return tuple(sorted({index % count for index in indices}))
