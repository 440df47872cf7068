"""`remove_steps`, the entry point for direct and total effects."""

from collections.abc import Sequence, Sized
from typing import Any, TypedDict, Unpack, cast, overload

from course_utils.errors import CourseError
from course_utils.generation.continuation import SAMPLES, TEMPERATURE, RolloutOptions
from course_utils.interventions.direct import measure_direct_effects_batch, resolve_steps
from course_utils.interventions.edits import Edit
from course_utils.interventions.effect import Effect
from course_utils.interventions.total import measure_total_effects
from course_utils.models.language_model import LanguageModel
from course_utils.traces.lists import list_traces, name_trace_in_errors
from course_utils.traces.trace import Trace


class Options(TypedDict, total=False):
    """The keywords of `remove_steps`, for its overloads."""

    regenerate: bool
    samples: int
    temperature: float
    seed: int


@overload
def remove_steps(
    lm: LanguageModel, trace: Trace, steps: Sequence[int], **options: Unpack[Options]
) -> Effect: ...
@overload
def remove_steps(
    lm: LanguageModel,
    trace: Sequence[Trace],
    steps: Sequence[Sequence[int]],
    **options: Unpack[Options],
) -> list[Effect]: ...
def remove_steps(
    lm: LanguageModel,
    trace: Trace | Sequence[Trace],
    steps: Sequence[int] | Sequence[Sequence[int]],
    *,
    regenerate: bool = False,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Effect | list[Effect]:
    """Remove steps, and measure the effect on the answer.

    Args:
        lm: The model that scores and decodes.
        trace: A trace that has an answer, or a list of them, which share the forward passes.
        steps: Indices into `trace.steps`. For a list of traces, one such list for each trace.
        regenerate: False keeps the later steps (the direct effect). True samples them again (the
            total effect).
        samples: With `regenerate`, the number of continuations, with and without the removal.
        temperature: With `regenerate`, the sampling temperature. 0 gives one greedy continuation.
        seed: With `regenerate`, the sampling seed.

    Returns:
        The answer and its probability, before and after the removal. With `regenerate`, the new
        chains are in `continuations`, and those with nothing removed are in `controls`. A list
        of traces gives a list of effects.

    Raises:
        CourseError: If the trace has no answer, or an index is out of range.
    """
    removals: Any = [steps] if isinstance(trace, Trace) else steps
    traces = list_traces(trace)
    if not isinstance(removals, Sized) or len(removals) != len(traces):
        raise CourseError(
            f"For {len(traces)} traces, steps must hold {len(traces)} lists of indices, such as "
            f"[[result.top_step] for result in results]. Got {steps!r}."
        )
    edits = []
    for index, (each, indices) in enumerate(zip(traces, cast(Any, removals), strict=True)):
        with name_trace_in_errors(index, len(traces)):
            each.require_answer()
            edits.append(Edit(each, resolve_steps(each, indices)))
    if regenerate:
        effects = measure_total_effects(lm, edits, RolloutOptions(samples, temperature, seed))
    else:
        items = [(edit.trace, [edit.removed]) for edit in edits]
        effects = [effect for (effect,) in measure_direct_effects_batch(lm, items)]
    return effects[0] if isinstance(trace, Trace) else effects
