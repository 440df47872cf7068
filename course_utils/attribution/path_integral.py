"""Integrate a target's gradients along a path, with more points where the error is largest.

The path runs from the baseline (α = 0) to the input (α = 1). Over any segment of it, the tokens'
derivatives must integrate to the target's change, so each segment's error is known exactly. The
target often changes within a few hundredths of the path, which a fixed grid mostly misses.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline

TOLERANCE = 0.05
INITIAL_POINT_COUNT, POINTS_PER_ROUND, MAX_POINT_COUNT = 9, 2, 255
# The scores can cancel to a difference of 0, and no sum is within 5% of that.
MIN_DIFFERENCE_FRACTION = 0.001  # of the sum of the absolute scores
NOISE_IN_EPSILONS = 8  # the rounding error of a log-probability

Alphas = Float[np.ndarray, " point"]
# For each α: the target's value, and its derivative along the path for each token.
PathFunction = Callable[[Alphas], tuple[Alphas, Float[np.ndarray, "point token"]]]


@dataclass(frozen=True, eq=False)
class PathIntegral:
    scores: Float[np.ndarray, " token"]
    difference: float  # target(input) − target(baseline), which the scores should sum to
    point_count: int
    has_converged: bool = True

    @property
    def error(self) -> float:
        return float(self.scores.sum()) - self.difference


def integrate_adaptively(evaluate: PathFunction, epsilon: float) -> PathIntegral:
    """Bisect the worst segments until the error is within 5%. `epsilon` is the model dtype's."""
    noise = NOISE_IN_EPSILONS * epsilon
    alphas = np.linspace(0, 1, INITIAL_POINT_COUNT)
    values, derivatives = evaluate(alphas)
    while True:
        segment_scores = np.diff(CubicSpline(alphas, derivatives).antiderivative()(alphas), axis=0)
        errors = segment_scores.sum(axis=1) - np.diff(values)
        scores, difference = segment_scores.sum(axis=0), float(values[-1] - values[0])

        magnitude, excess_errors = np.abs(scores).sum(), (np.abs(errors) - noise).clip(min=0)
        scale = max(abs(difference), MIN_DIFFERENCE_FRACTION * magnitude)
        is_complete = abs(errors.sum()) <= max(TOLERANCE * scale, noise)
        # Errors of opposite signs can cancel in that sum and still move credit between tokens.
        is_accurate = excess_errors.sum() <= TOLERANCE * max(scale, magnitude / 2)
        has_converged = bool(is_complete and is_accurate)
        if has_converged or len(alphas) >= MAX_POINT_COUNT:
            return PathIntegral(scores, difference, len(alphas), has_converged)

        # Bisection does not reduce rounding errors, so among those the wide segments go first.
        widths = np.diff(alphas)
        priorities = (excess_errors + np.abs(errors) * widths) * (widths > epsilon / 2)
        worst = np.argsort(-priorities, kind="stable")[:POINTS_PER_ROUND]
        midpoints = alphas[worst] + widths[worst] / 2
        new_values, new_derivatives = evaluate(midpoints)
        alphas = np.insert(alphas, worst + 1, midpoints)
        values = np.insert(values, worst + 1, new_values)
        derivatives = np.insert(derivatives, worst + 1, new_derivatives, axis=0)
