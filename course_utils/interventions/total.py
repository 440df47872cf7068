"""The total effect of an edit: the rest of the chain is generated again.

The control continues from the same place in the unedited chain, on the same seeds.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from course_utils.errors import CourseError
from course_utils.generation.continuation import RolloutOptions, sample_continuations
from course_utils.generation.prefix import Prefix, build_prefix
from course_utils.interventions.direct import is_flip
from course_utils.interventions.edits import Edit, measure_edit_effects
from course_utils.interventions.effect import Effect
from course_utils.interventions.forced_answers import build_answered_trace
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.answer import AnswerSlot
from course_utils.scoring.value_probability import compute_value_probabilities
from course_utils.traces.step_results import has_step_reappeared
from course_utils.traces.trace import Trace


def measure_total_effects(
    lm: LanguageModel, edits: Sequence[Edit], options: RolloutOptions
) -> list[Effect]:
    """Return the total effect of each edit. The edits can be of different traces."""
    for edit in edits:
        edit.trace.require_answer()
        if not edit.steps:
            raise CourseError("regenerate=True needs at least one index in steps.")
    continued = [edit for edit in edits if not edit.removes_last_step]
    prefixes = [prefix for edit in continued for prefix in build_prefix_pair(lm, edit)]
    samples = sample_continuations(lm, prefixes, options)
    traces = [edit.trace for edit in continued]
    comparisons = compare_continuations(lm, traces, samples[::2], samples[1::2])
    effects = {}
    for edit, prefix, effect in zip(continued, prefixes[1::2], comparisons, strict=True):
        pairs = zip(effect.controls, effect.continuations, strict=True)
        effects[edit] = replace(
            effect,
            flip_rate=fmean(is_flip(a.answer, b.answer, edit.trace) for a, b in pairs),
            return_rate=compute_return_rate(edit, prefix, effect.continuations),
            steps=edit.removed,
            replaced_steps=edit.replaced,
        )
    final = [edit for edit in edits if edit.removes_last_step]
    for edit, effect in zip(final, measure_edit_effects(lm, final), strict=True):
        effects[edit] = build_final_removal_effect(lm, edit, effect)
    return [effects[edit] for edit in edits]


def build_prefix_pair(lm: LanguageModel, edit: Edit) -> list[Prefix]:
    """Return the unedited prefix and the edited one, which both end after the last edited step."""
    trace, step_count = edit.trace, edit.steps[-1] + 1
    # After a gap, the model would otherwise write the deleted step's label, and then the step.
    with_label = edit.steps[-1] in edit.removed
    return [
        build_prefix(lm, trace, step_count, with_next_label=with_label),
        build_prefix(
            lm, edit.apply_replacements(lm), step_count, edit.mask, with_next_label=with_label
        ),
    ]


def build_final_removal_effect(lm: LanguageModel, edit: Edit, effect: Effect) -> Effect:
    """After the last step only the answer is generated, so the total effect is the direct one."""
    trace, edited = edit.trace, edit.apply_replacements(lm)
    slot, edited_slot = AnswerSlot.from_trace(lm, trace), AnswerSlot.from_trace(lm, edited)
    return replace(
        effect,
        flip_rate=float(effect.flipped),
        return_rate=0.0,
        trace=trace,
        controls=(build_answered_trace(lm, slot, slot.get_context(), effect.answer_before),),
        continuations=(
            build_answered_trace(
                lm, edited_slot, edited_slot.get_context(edit.mask), effect.answer
            ),
        ),
    )


def compare_continuations(
    lm: LanguageModel,
    traces: Sequence[Trace],
    control_groups: Sequence[Sequence[Trace]],
    edited_groups: Sequence[Sequence[Trace]],
) -> list[Effect]:
    """For each trace, compare the answers of its two groups of samples."""
    items = list(zip(traces, control_groups, edited_groups, strict=True))
    groups = [(trace, group) for trace, *pair in items for group in pair]
    probabilities = iter(compute_mean_probabilities(lm, groups))
    effects = []
    for trace, controls, continuations in items:
        before, after = (find_majority_answer(g, trace) for g in (controls, continuations))
        effects.append(
            Effect(
                model=lm.name,
                steps=(),
                p_before=next(probabilities),
                p_after=next(probabilities),
                answer_before=before,
                answer=after,
                flipped=is_flip(before, after, trace),
                trace=trace,
                continuations=tuple(continuations),
                controls=tuple(controls),
            )
        )
    return effects


def compute_mean_probabilities(
    lm: LanguageModel, groups: Sequence[tuple[Trace, Sequence[Trace]]]
) -> list[float]:
    """Average the probability of each trace's answer over samples. One with no answer counts 0."""
    requests, group_indices = [], []
    for index, (trace, samples) in enumerate(groups):
        for slot in (AnswerSlot.from_trace(lm, sample) for sample in samples if sample.answer):
            requests.append(slot.build_request(lm, [slot.get_context()], trace.answer))
            group_indices.append(index)
    means = [0.0] * len(groups)
    results = compute_value_probabilities(lm, requests)
    for index, (probability,) in zip(group_indices, results, strict=True):
        means[index] += float(probability) / len(groups[index][1])
    return means


def group_answers(samples: Sequence[Trace], trace: Trace) -> list[list[int]]:
    """Return the samples' indices, in groups whose answers mean the same."""
    groups: list[list[int]] = []
    for index, sample in enumerate(samples):
        matches = (g for g in groups if not is_flip(samples[g[0]].answer, sample.answer, trace))
        if group := next(matches, None):
            group.append(index)
        else:
            groups.append([index])
    return groups


def find_majority_answer(samples: Sequence[Trace], trace: Trace) -> str | None:
    return samples[max(group_answers(samples, trace), key=len)[0]].answer


def compute_return_rate(edit: Edit, prefix: Prefix, continuations: Sequence[Trace]) -> float | None:
    if not edit.removed:
        return None
    bodies, language = edit.trace.step_bodies, edit.trace.chain_language
    return fmean(
        has_step_reappeared(bodies[step], prefix.get_new_steps(continuation), language)
        for step in edit.removed
        for continuation in continuations
    )
