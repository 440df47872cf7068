"""Which chains are wrong, and at which step? Step values, signals and error localisation."""

from collections.abc import Sequence
from statistics import fmean

from course_utils.analysis.chain_tests.records import (
    ERROR_CONTROLS,
    ErrorLocationRow,
    SignalsRow,
    StepValuesRow,
)
from course_utils.attribution.attribute import attribute
from course_utils.attribution.result import Attribution
from course_utils.evaluation.error_location import locate_errors
from course_utils.evaluation.step_values import measure_step_values
from course_utils.evaluation.surprisal import measure_surprisal
from course_utils.generation.continuation import sample_continuations
from course_utils.generation.prefix import build_prefix
from course_utils.interventions.direct import is_flip
from course_utils.models.language_model import LanguageModel
from course_utils.study.chain_tests.case import Case, ChainTestOptions


def run_step_values(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[StepValuesRow]:
    return [
        {
            "samples": options.rollouts.samples,
            "correct": result.trace.correct,
            "values": result.values.tolist(),
            "misleading_steps": result.misleading_steps,
        }
        for result in measure_step_values(lm, [case.trace for case in cases], options.rollouts)
    ]


def run_signals(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[SignalsRow]:
    traces = [case.trace for case in cases]
    surprisals = measure_surprisal(lm, traces)
    new_results = iter(attribute(lm, [c.trace for c in cases if not c.attribution], question=False))
    results = [case.attribution or next(new_results) for case in cases]
    prefixes = [build_prefix(lm, trace, step_count=0) for trace in traces]
    rollouts = sample_continuations(lm, prefixes, options.rollouts)
    rows: list[SignalsRow] = []
    for trace, steps, result, samples in zip(traces, surprisals, results, rollouts, strict=True):
        token_count = sum(step.token_count for step in steps)
        support = compute_mean_support(result)
        signals = {
            "disagreement": fmean(is_flip(trace.answer, each.answer, trace) for each in samples),
            "error_score": max(step.error_score for step in steps),
            "mean_surprisal": sum(step.total for step in steps) / max(token_count, 1),
            "weak_support": None if support is None else -support,
            "tokens": token_count,
            "steps": len(steps),
        }
        rows.append(
            {"samples": options.rollouts.samples, "correct": trace.correct, "signals": signals}
        )
    return rows


def compute_mean_support(result: Attribution) -> float | None:
    """A step's support is the effect of its parent: the earlier step that it depends on most."""
    trace = result.trace
    effects = [result.scores_for(step)[trace.n_inputs :] for step in range(1, len(trace.steps))]
    return fmean(column.max() for column in effects) if effects else None


def run_error_location(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions, method: str = "surprisal"
) -> list[ErrorLocationRow]:
    traces = [case.trace for case in cases]
    locations = {
        name: locate_errors(lm, traces, name, options.rollouts)
        for name in (method, *ERROR_CONTROLS)
    }
    return [
        {
            "wrong_step": find_labelled_error(case),
            "top_steps": {name: each[index].top_step for name, each in locations.items()},
            "has_error": {name: each[index].has_error for name, each in locations.items()},
        }
        for index, case in enumerate(cases)
    ]


def run_value_drop(
    lm: LanguageModel, cases: Sequence[Case], options: ChainTestOptions
) -> list[ErrorLocationRow]:
    rows = run_error_location(lm, cases, options, "value-drop")
    return [row | {"samples": options.rollouts.samples} for row in rows]


def has_step_labels(case: Case) -> bool:
    problem = case.problem
    if problem and problem.chain:
        return problem.chain.text == case.trace.response
    return problem is not None and any(case.trace.labels)


def find_labelled_error(case: Case) -> int | None:
    """An error in a last step that only states the answer has an index that no method can give."""
    assert case.problem is not None
    source = case.problem.chain or case.problem.given
    return source.wrong_step if source else None
