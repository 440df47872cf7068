"""Perturbation curves: delete units in a method's order, and measure the drop in the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from course_utils.attribution.result import Attribution
from course_utils.displayable import Displayable
from course_utils.interventions.direct import measure_direct_effects
from course_utils.interventions.effect import Effect
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.deletions import Deletion, score_deletions
from course_utils.scoring.units import Targets, get_curve_length, resolve_targets
from course_utils.traces.trace import Trace

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Curve(Displayable):
    """The drop in each target's ℓ_t as its highest-scoring sources are deleted."""

    method: str
    model: str
    deleted: dict[int, list[int]]  # for each target, the units in their order of deletion
    drops: dict[int, list[float]]  # and the drop in ℓ_t after 1, 2, … K deletions

    @property
    def aupc(self) -> float:
        """The area under the curve: the mean drop, averaged over the targets."""
        return float(np.mean([np.mean(drops) for drops in self.drops.values()]))

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each target and number of deletions, with the last unit deleted."""
        import pandas

        rows = [
            (target, index + 1, self.deleted[target][index], drop)
            for target, drops in self.drops.items()
            for index, drop in enumerate(drops)
        ]
        return pandas.DataFrame(rows, columns=["target", "deletions", "deleted_unit", "drop"])


def perturbation_curve(
    lm: LanguageModel, trace: Trace, result: Attribution, targets: Targets = "answer"
) -> Curve:
    """Delete each target's K highest-scoring sources in turn, question sentences included.

    Args:
        lm: The model that scores.
        trace: The trace that `result` is for.
        result: The attribution that sets the order of deletion.
        targets: "answer", "all", or indices among the T output units.

    Returns:
        The drops, whose mean is `.aupc`.

    Raises:
        CourseError: If `result` is for another trace, or lacks one of the targets.
    """
    return compute_curves(lm, trace, [(result, targets)])[0]


def compute_curves(
    lm: LanguageModel, trace: Trace, requests: Sequence[tuple[Attribution, Targets]]
) -> list[Curve]:
    """Return the curve of each result for its targets. All masks go to the scorer in one call."""
    orders = [select_deletion_orders(trace, result, targets) for result, targets in requests]
    deletions = [
        Deletion(target, tuple(order[:k]))
        for order_by_target in orders
        for target, order in order_by_target.items()
        for k in range(len(order) + 1)
    ]
    log_probs = dict(zip(deletions, score_deletions(lm, trace, deletions).tolist(), strict=True))

    def compute_drops(target: int, order: list[int]) -> list[float]:
        full, *rest = (log_probs[Deletion(target, tuple(order[:k]))] for k in range(len(order) + 1))
        return [full - log_prob for log_prob in rest]

    return [
        Curve(result.method, lm.name, deleted, {t: compute_drops(t, deleted[t]) for t in deleted})
        for (result, _), deleted in zip(requests, orders, strict=True)
    ]


def select_deletion_orders(
    trace: Trace, result: Attribution, targets: Targets
) -> dict[int, list[int]]:
    """Return each target's K highest-scoring sources, in order."""
    result.validate_trace(trace)
    return {
        target: result.ranking(target)[: get_curve_length(trace.n_inputs + target)]
        for target in resolve_targets(trace, targets)
    }


def remove_top(lm: LanguageModel, trace: Trace, result: Attribution, k: int = 1) -> Effect:
    """Test necessity: remove the top k steps. For a faithful method the drop is large.

    Args:
        lm: The model that scores and decodes.
        trace: The trace that `result` is for.
        result: The attribution that ranks the steps.
        k: The number of top steps.

    Returns:
        The direct effect on the answer.

    Raises:
        CourseError: If `result` is for another trace, or `k` is below 1.
    """
    result.validate_trace(trace)
    return measure_direct_effects(lm, trace, [result.get_top_steps(k)])[0]


def keep_top(lm: LanguageModel, trace: Trace, result: Attribution, k: int = 1) -> Effect:
    """Test sufficiency: keep only the top k steps. For a faithful method the drop is small.

    Args:
        lm: The model that scores and decodes.
        trace: The trace that `result` is for.
        result: The attribution that ranks the steps.
        k: The number of top steps.

    Returns:
        The direct effect on the answer.

    Raises:
        CourseError: If `result` is for another trace, or `k` is below 1.
    """
    result.validate_trace(trace)
    return measure_direct_effects(lm, trace, [result.get_other_steps(k)])[0]
