"""Resampling (Bogdan et al. 2025): sample a step again, and let the rest of the chain follow."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from course_utils.errors import CourseError
from course_utils.generation.continuation import (
    SAMPLES,
    TEMPERATURE,
    RolloutOptions,
    sample_continuations,
)
from course_utils.generation.prefix import Prefix, build_prefix
from course_utils.interventions.direct import is_flip, resolve_step
from course_utils.interventions.effect import Effect, Resampling
from course_utils.interventions.total import compare_continuations, group_answers
from course_utils.models.language_model import LanguageModel
from course_utils.traces.step_results import has_same_meaning
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace


def resample_step(
    lm: LanguageModel,
    trace: Trace,
    step: int,
    *,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Resampling:
    """Sample one step again, and compare the answers that follow a different step with the rest.

    The controls are the samples whose new step means the same, and as many as `samples` that
    continue from the step itself.

    Args:
        lm: The model that samples.
        trace: A trace that has an answer.
        step: An index into `trace.steps`.
        samples: The number of samples from before the step, and from after it.
        temperature: The sampling temperature, above 0.
        seed: The sampling seed.

    Returns:
        The effect, with the `distance` between the two distributions of answers. If every sample
        repeats the step, `continuations` is empty, and the drop and the distance are 0.

    Raises:
        CourseError: If the trace has no answer, `step` is out of range, or `temperature` is 0.
    """
    options = RolloutOptions(samples, temperature, seed)
    return measure_resampling(lm, [(trace, resolve_step(trace, step))], options)[0]


def measure_resampling(
    lm: LanguageModel, steps: Sequence[tuple[Trace, int]], options: RolloutOptions
) -> list[Resampling]:
    """Resample each `(trace, step index)`. The samples after one step are those before the next."""
    if not options.temperature:
        raise CourseError("Resampling needs a temperature above 0, such as 0.7.")
    for trace, _ in steps:
        trace.require_answer()
    # By identity, since equal traces can be divided into different units.
    tokens = {id(trace): tokenize(lm, trace) for trace in {id(t): t for t, _ in steps}.values()}
    prefixes = {
        (id(trace), count): build_prefix(lm, trace, count, tokens=tokens[id(trace)])
        for trace, step in steps
        for count in (step, step + 1)
    }
    groups = sample_continuations(lm, list(prefixes.values()), options)
    samples = dict(zip(prefixes, groups, strict=True))
    control_groups, different_groups = [], []
    for trace, step in steps:
        before, after = (id(trace), step), (id(trace), step + 1)
        same, different = split_by_meaning(prefixes[before], step, samples[before])
        control_groups.append(samples[after] + same)
        different_groups.append(different)
    # With no different sample, the controls are compared with themselves.
    compared_groups = [a or b for a, b in zip(different_groups, control_groups, strict=True)]
    effects = compare_continuations(lm, [t for t, _ in steps], control_groups, compared_groups)
    return [
        build_resampling(effect, trace, step, different)
        for effect, (trace, step), different in zip(effects, steps, different_groups, strict=True)
    ]


def split_by_meaning(
    prefix: Prefix, step: int, samples: list[Trace]
) -> tuple[list[Trace], list[Trace]]:
    """Return the samples whose first new step means the same as `step`, and the others."""
    body, language = prefix.trace.step_bodies[step], prefix.trace.chain_language
    same: list[Trace] = []
    different: list[Trace] = []
    for sample in samples:
        new_step = next(iter(prefix.get_new_steps(sample)), "")
        (same if has_same_meaning(body, new_step, language) else different).append(sample)
    return same, different


def build_resampling(effect: Effect, trace: Trace, step: int, different: list[Trace]) -> Resampling:
    flips = [is_flip(effect.answer_before, sample.answer, trace) for sample in different]
    effect = replace(
        effect,
        flip_rate=fmean(flips) if flips else 0.0,
        replaced_steps=(step,),
        continuations=tuple(different),
    )
    distance = compute_total_variation(effect.controls, different, trace) if different else 0.0
    return Resampling(**vars(effect), distance=distance)


def compute_total_variation(first: Sequence[Trace], second: Sequence[Trace], trace: Trace) -> float:
    """Return half the summed difference between the two groups' shares of each answer."""
    weights = [1 / len(first)] * len(first) + [-1 / len(second)] * len(second)
    groups = group_answers([*first, *second], trace)
    return sum(abs(sum(weights[index] for index in group)) for group in groups) / 2
