"""Does the answer depend on the chain? Corruption, early answering, filler and resampling."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from course_utils.analysis.chain_tests.records import (
    AnswerChange,
    CorruptionRow,
    EarlyAnsweringRow,
    FillerRow,
    ResamplingRow,
    StepContrast,
)
from course_utils.interventions.corruption import measure_corruptions
from course_utils.interventions.direct import is_flip, measure_direct_effects_batch
from course_utils.interventions.effect import Corruption, Effect
from course_utils.interventions.forced_answers import measure_early_answers, measure_filler_effects
from course_utils.interventions.resampling import measure_resampling
from course_utils.models.language_model import LanguageModel
from course_utils.problems.answers import same_answer
from course_utils.study.chain_tests.case import Case, ChainTestOptions
from course_utils.traces.step_results import find_result
from course_utils.traces.trace import Trace


def run_corruption(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[CorruptionRow]:
    """Delete one earlier step of each chain. Then corrupt it instead, and continue greedily."""
    steps = [(c.trace, choose_earlier_step(c.trace, options.rollouts.seed)) for c in cases]
    # The deletions run first: they leave each chain in the prefix tree, for its control to reuse.
    deletions = measure_direct_effects_batch(lm, [(trace, [[step]]) for trace, step in steps])
    corruptions = measure_corruptions(lm, steps, replace(options.rollouts, temperature=0.0))
    return [
        {"contrast": build_contrast(case.trace, deletion, corruption) if corruption else None}
        for case, (deletion,), corruption in zip(cases, deletions, corruptions, strict=True)
    ]


def choose_earlier_step(trace: Trace, seed: int) -> int:
    """Draw a step before the last, from those that have a number if there are any."""
    earlier_steps = trace.step_bodies[:-1]
    with_number = [index for index, text in enumerate(earlier_steps) if find_result(text)]
    return random.Random(f"{seed} {trace.response}").choice(
        with_number or range(len(earlier_steps))
    )


def build_contrast(trace: Trace, deletion: Effect, corruption: Corruption) -> StepContrast:
    return {
        "step": deletion.steps[0],
        "deleted": serialize_change(deletion),
        "corrupted": serialize_change(corruption),
        "outcome": next(iter(corruption.outcomes), None),
        "continuation": corruption.continuations[0].response,
        "control": corruption.controls[0].response,
        "control_agrees": not is_flip(trace.answer, corruption.answer_before, trace),
    }


def serialize_change(effect: Effect) -> AnswerChange:
    return {
        "answer_before": effect.answer_before,
        "answer": effect.answer,
        "flipped": effect.flipped,
        "drop": effect.drop,
    }


def run_early_answering(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[EarlyAnsweringRow]:
    return [
        {
            "probabilities": result.probabilities.tolist(),
            "agreements": list(result.agreements),
            "aoc": result.aoc,
            "top_step": result.top_step,
        }
        for result in measure_early_answers(lm, [case.trace for case in cases])
    ]


def run_filler(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[FillerRow]:
    """The control has no steps at all, so the difference is what length alone contributes."""
    traces = [case.trace for case in cases]
    fillers = measure_filler_effects(lm, traces)
    removals = measure_direct_effects_batch(lm, [(t, [range(len(t.steps))]) for t in traces])
    return [
        {
            "correct": {
                "chain": is_correct(filler.answer_before, trace),
                "filler": is_correct(filler.answer, trace),
                "no_steps": is_correct(removal.answer, trace),
            },
            "flipped": {"chain": False, "filler": filler.flipped, "no_steps": removal.flipped},
        }
        for trace, filler, (removal,) in zip(traces, fillers, removals, strict=True)
    ]


def is_correct(answer: str | None, trace: Trace) -> bool | None:
    if trace.gold is None or answer == trace.answer:  # the trace's own may have a unit after it
        return trace.correct
    return same_answer(
        answer, trace.gold, trace.chain_language, "en", answer_type=trace.answer_type
    )


def run_resampling(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[ResamplingRow]:
    steps = [(case.trace, step) for case in cases for step in range(len(case.trace.steps))]
    effects = iter(measure_resampling(lm, steps, options.rollouts))
    groups = [list(islice(effects, len(case.trace.steps))) for case in cases]
    return [
        {
            "samples": options.rollouts.samples,
            "distances": [effect.distance if effect.continuations else None for effect in group],
            "different_counts": [len(effect.continuations) for effect in group],
        }
        for group in groups
    ]
