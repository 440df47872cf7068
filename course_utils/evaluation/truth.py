"""Score a method against the true dependency graph of a practice problem's written chain."""

from dataclasses import dataclass

import numpy as np

from course_utils.attribution.result import Attribution
from course_utils.problems.problem import Problem
from course_utils.traces.trace import Trace


@dataclass(frozen=True)
class TruthScores:
    """A field is None where the result or the problem can't give it."""

    auroc: float | None  # for each target's true parents, averaged over all the targets
    answer_auroc: float | None  # the same for the answer alone
    irrelevant_above_needed: float | None  # among such pairs of steps, by the answer's scores
    found_error: bool | None  # whether the top step is the one with the planted error
    found_error_chance: float | None


def against_truth(result: Attribution, problem: Problem) -> TruthScores:
    """Compare an attribution with the known dependencies of a practice problem's written chain.

    Args:
        result: A result for `Trace.from_written_chain(problem)`.
        problem: A practice problem.

    Returns:
        The AUROC for the true parents, and the ranks of irrelevant and wrong steps.

    Raises:
        CourseError: If the problem has no written chain, or `result` is for another trace.
    """
    trace = Trace.from_written_chain(problem)
    result.validate_trace(trace)
    assert problem.chain is not None
    chain = problem.chain
    aurocs = {
        t: compute_auroc(result.get_comparable_scores(t), chain.parents[t]) for t in result.targets
    }
    has_answer = trace.n_outputs - 1 in aurocs
    irrelevant = has_answer and chain.irrelevant_steps
    has_error = has_answer and chain.wrong_step is not None
    return TruthScores(
        auroc=float(np.mean(list(aurocs.values()))) if len(aurocs) == trace.n_outputs else None,
        answer_auroc=aurocs.get(trace.n_outputs - 1),
        irrelevant_above_needed=compute_auroc(result.comparable_step_scores, irrelevant)
        if irrelevant
        else None,
        found_error=result.top_step == chain.wrong_step if has_error else None,
        found_error_chance=1 / len(trace.steps) if has_error else None,
    )


def compute_auroc(scores: np.ndarray, positives: tuple[int, ...]) -> float:
    """Return the probability that a positive scores above a negative. A tie counts one half."""
    margins = scores[list(positives), None] - np.delete(scores, positives)
    return float((np.sign(margins).mean() + 1) / 2)
