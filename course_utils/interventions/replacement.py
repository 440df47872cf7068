"""`replace_step`: give one step the user's own text."""

from course_utils.errors import CourseError
from course_utils.generation.continuation import SAMPLES, TEMPERATURE, RolloutOptions
from course_utils.interventions.direct import resolve_step
from course_utils.interventions.edits import Edit, measure_edit_effects
from course_utils.interventions.effect import Effect
from course_utils.interventions.total import measure_total_effects
from course_utils.models.language_model import LanguageModel
from course_utils.traces.trace import Trace


def replace_step(
    lm: LanguageModel,
    trace: Trace,
    step: int,
    text: str,
    *,
    regenerate: bool = False,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Effect:
    """Replace the text of one step, and measure the effect on the answer.

    Args:
        lm: The model that scores and decodes.
        trace: A trace that has an answer.
        step: An index into `trace.steps`.
        text: The new text. The step's label, such as "Step 2:", stays and need not be repeated.
        regenerate: False keeps the later steps (the direct effect). True lets the model continue
            from the new text (the total effect).
        samples: With `regenerate`, the number of continuations, with and without the edit.
        temperature: With `regenerate`, the sampling temperature. 0 gives one greedy continuation.
        seed: With `regenerate`, the sampling seed.

    Returns:
        The answer and its probability, before and after. With `regenerate`, the new chains are in
        `continuations`, and those from the unedited step are in `controls`.

    Raises:
        CourseError: If the trace has no answer, `step` is out of range, or `text` is empty.
    """
    index = resolve_step(trace, step)
    if not isinstance(text, str):
        raise CourseError(f"text must be a string, got {text!r}.")
    label = trace.steps[index].removesuffix(trace.step_bodies[index]).strip()
    # "1." is a label in "1. Add them", and not in "1.5 hours".
    edit = Edit(trace, replacements={index: text.strip().removeprefix(f"{label} ")})
    if regenerate:
        return measure_total_effects(lm, [edit], RolloutOptions(samples, temperature, seed))[0]
    return measure_edit_effects(lm, [edit])[0]
