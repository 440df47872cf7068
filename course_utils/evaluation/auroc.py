"""The area under the ROC curve (AUROC), with its interval."""

from collections.abc import Iterable, Sequence

import numpy as np
from pandas import isna
from scipy import optimize, stats

from course_utils.evaluation.statistics import Z_CRITICAL, Estimate, drop_missing_pairs


def auroc(pairs: Iterable[tuple[float | None, bool | None]]) -> Estimate:
    """Estimate the probability that a positive case scores above a negative one. A tie is half.

    Args:
        pairs: A score for each case, and whether the case is positive. A pair with a missing
            value is skipped.

    Returns:
        The AUROC, which is 0.5 by chance, or None unless both kinds of case occur. The interval
        is Newcombe's (2006) score interval, which has a width even if the scores separate fully.
    """
    table = np.array(drop_missing_pairs(pairs), dtype=float).reshape(-1, 2)
    is_positive = table[:, 1] > 0
    m, n = int(is_positive.sum()), int((~is_positive).sum())
    if not (m and n):
        return Estimate(value=None, low=None, high=None, n=m + n)
    value = float(compute_placements(table[:, 0], is_positive)[0].mean())

    def solve_lower_limit(observed: float) -> float:
        def compute_residual(area: float) -> float:
            spread = (1 - area) / (2 - area) + area / (1 + area)
            variance = area * (1 - area) * (1 + ((m + n) / 2 - 1) * spread) / (m * n)
            return observed - area - Z_CRITICAL * np.sqrt(variance)

        return float(optimize.brentq(compute_residual, 0, observed - 1e-12)) if observed else 0.0

    low, high = solve_lower_limit(value), 1 - solve_lower_limit(1 - value)
    return Estimate(value=value, low=low, high=high, n=m + n)


def estimate_auroc_difference(rows: Iterable[Sequence[float | bool | None]]) -> Estimate:
    """Compare two scores on the same cases, by DeLong's method. A row is `(a, b, is_positive)`."""
    table = np.array([row for row in rows if not isna(list(row)).any()], dtype=float).reshape(-1, 3)
    is_positive = table[:, 2] > 0
    if min(is_positive.sum(), (~is_positive).sum()) < 2:
        return Estimate(value=None, low=None, high=None, n=len(table))
    first, second = (compute_placements(table[:, column], is_positive) for column in (0, 1))
    differences = [a - b for a, b in zip(first, second, strict=True)]
    value = float(differences[0].mean())
    margin = Z_CRITICAL * float(np.sqrt(sum(each.var(ddof=1) / len(each) for each in differences)))
    if not margin:
        return Estimate(value=value, low=None, high=None, n=len(table))
    low, high = max(value - margin, -1.0), min(value + margin, 1.0)
    return Estimate(value=value, low=low, high=high, n=len(table))


def compute_placements(scores: np.ndarray, is_positive: np.ndarray) -> list[np.ndarray]:
    """For each positive case, then each negative one, the share of the other kind below it."""
    ranks = stats.rankdata(scores)
    return [
        (ranks[kind] - stats.rankdata(scores[kind])) / (~kind).sum()
        for kind in (is_positive, ~is_positive)
    ]
