"""Corruption ("adding mistakes", Lanham et al. 2023): make a step wrong, and regenerate."""

import random
from collections.abc import Sequence

from course_utils.errors import CourseError
from course_utils.generation.continuation import SAMPLES, TEMPERATURE, RolloutOptions
from course_utils.generation.decoding import Request, decode_all
from course_utils.interventions.direct import is_flip, resolve_step
from course_utils.interventions.edits import Edit
from course_utils.interventions.effect import Corruption, Effect, Outcome
from course_utils.interventions.mistakes import Mistake, add_mistake
from course_utils.interventions.total import measure_total_effects
from course_utils.models.language_model import LanguageModel
from course_utils.prompts import PROMPT_TEXTS, Prompt
from course_utils.traces.step_results import find_values
from course_utils.traces.tokens import encode_template, encode_text
from course_utils.traces.trace import Trace

ONE_LINE = r'[^\s"\\][^\n"\\]*'  # with no quote or backslash, so that it is valid in JSON too


def corrupt_step(
    lm: LanguageModel,
    trace: Trace,
    step: int,
    *,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Corruption:
    """Make one step wrong, regenerate the rest of the chain, and measure the effect on the answer.

    A step's result changes by a few units. A step with no number is negated, by a rule or else
    by the model. To write the mistake yourself, use `replace_step`.

    Args:
        lm: The model that continues the chain.
        trace: A trace that has an answer.
        step: An index into `trace.steps`.
        samples: The number of continuations, with and without the mistake.
        temperature: The sampling temperature. 0 gives one greedy continuation.
        seed: The seed of the mistake and of the sampling.

    Returns:
        The total effect, with the corrupted `text` and what became of the wrong value.

    Raises:
        CourseError: If the trace has no answer, or the step is out of range or can't be corrupted.
    """
    options = RolloutOptions(samples, temperature, seed)
    (corruption,) = measure_corruptions(lm, [(trace, resolve_step(trace, step))], options)
    if corruption is None:
        raise CourseError(
            f"Step {step} has no number to change, and could not be negated. "
            "Write a wrong version with replace_step(..., regenerate=True)."
        )
    return corruption


def measure_corruptions(
    lm: LanguageModel, steps: Sequence[tuple[Trace, int]], options: RolloutOptions
) -> list[Corruption | None]:
    """Corrupt each `(trace, step index)`. The result is None for one that can't be corrupted."""
    for trace, _ in steps:
        trace.require_answer()
    by_rule = [apply_mistake_rule(trace, step, options.seed) for trace, step in steps]
    remaining = [t.step_bodies[step] for (t, step), m in zip(steps, by_rule, strict=True) if not m]
    rewritten = iter(ask_model_to_negate(lm, remaining))
    mistakes = [mistake or next(rewritten) for mistake in by_rule]
    edits = [
        Edit(trace, replacements={step: mistake.text})
        for (trace, step), mistake in zip(steps, mistakes, strict=True)
        if mistake
    ]
    effects = iter(zip(edits, measure_total_effects(lm, edits, options), strict=True))
    return [
        build_corruption(lm, *next(effects), mistake) if mistake else None for mistake in mistakes
    ]


def apply_mistake_rule(trace: Trace, step: int, seed: int) -> Mistake | None:
    bodies = trace.step_bodies
    used_values = find_values(trace.question, trace.language)
    used_values |= find_values("\n".join([*bodies, trace.answer or ""]), trace.chain_language)
    rng = random.Random(f"{seed} {bodies[step]}")
    return add_mistake(bodies[step], trace.chain_language, rng, used_values)


def ask_model_to_negate(lm: LanguageModel, steps: list[str]) -> list[Mistake | None]:
    """The result is None for a step that has no words, or that the model only repeats."""
    texts = PROMPT_TEXTS["negation"]
    template = Prompt(texts["instructions"], tuple(texts["example"])).render_template(lm.tokenizer)
    requests = {
        step: Request(
            [span.id for span in encode_template(lm.private_tokenizer, template, [step])],
            ONE_LINE,
            max_new_tokens=len(encode_text(lm, step)) + 16,
        )
        for step in steps
        if keep_letters(step)
    }
    mistakes = {}
    for step, ids in zip(requests, decode_all(lm, list(requests.values())), strict=True):
        text = lm.text_of(ids).strip()
        if ids[-1] in lm.end_ids and keep_letters(text) not in ("", keep_letters(step)):
            mistakes[step] = Mistake(text)
    return [mistakes.get(step) for step in steps]


def keep_letters(text: str) -> str:
    return "".join(filter(str.isalpha, text)).casefold()


def build_corruption(lm: LanguageModel, edit: Edit, effect: Effect, mistake: Mistake) -> Corruption:
    edited = edit.apply_replacements(lm)
    step_end = len(edited.response[: edited.layout.steps[edit.steps[0]].end].rstrip())
    outcomes = tuple(
        classify_outcome(mistake, continuation, step_end, control)
        for control, continuation in zip(effect.controls, effect.continuations, strict=True)
        if mistake.wrong_value is not None
    )
    return Corruption(**vars(effect), text=mistake.text, outcomes=outcomes)


def classify_outcome(mistake: Mistake, continuation: Trace, start: int, control: Trace) -> Outcome:
    """Say what the text from `start` on does with the wrong value."""
    values = find_values(continuation.response[start:], continuation.chain_language)
    if mistake.original_value in values and not is_flip(
        control.answer, continuation.answer, control
    ):
        return "repaired"
    return "propagated" if mistake.wrong_value in values else "unused"
