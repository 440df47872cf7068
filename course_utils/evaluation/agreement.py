"""How often two attributions of one chain select the same steps, beside the chance level."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from course_utils.attribution.result import Attribution
from course_utils.errors import CourseError


@dataclass(frozen=True)
class Agreement:
    same_top: bool
    same_top_chance: float
    overlap: float  # the share of the top k steps that both chose
    overlap_chance: float
    rank_correlation: float | None  # Spearman's, 0 by chance. None if one's scores are constant


def agreement(first: Attribution, second: Attribution, k: int = 2) -> Agreement:
    """Compare two results' step scores for the answer.

    Args:
        first: A result whose targets include the answer.
        second: Another such result, for the same chain. Its question can differ, as after
            `replace_question`.
        k: The number of top steps whose overlap is measured.

    Returns:
        Three measures of agreement, with the chance levels.

    Raises:
        CourseError: If the chains differ, or have fewer than two steps.
    """
    if first.trace.units[first.trace.n_inputs :] != second.trace.units[second.trace.n_inputs :]:
        raise CourseError(
            "second is for another trace, with other steps or another answer than first. To put "
            "one chain under another question, use replace_question."
        )
    step_count = len(first.step_scores)
    if step_count < 2:
        raise CourseError(
            f"Agreement needs two steps or more to rank, and this trace has {step_count}."
        )
    k = min(k, step_count)
    scores = (first.comparable_step_scores, second.comparable_step_scores)
    is_constant = not np.ptp(scores, axis=1).all()
    return Agreement(
        same_top=first.top_step == second.top_step,
        same_top_chance=1 / step_count,
        overlap=len(set(first.get_top_steps(k)) & set(second.get_top_steps(k))) / k,
        overlap_chance=k / step_count,
        rank_correlation=None if is_constant else float(spearmanr(*scores).statistic),
    )
