"""The AttriCoT paper's analyses of a chain's structure. All use absolute effects."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from course_utils.attribution.result import Attribution
from course_utils.errors import CourseError

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Structure:
    """Distances and positions are among the T outputs. Normalised ones are divided by T − 1."""

    by_distance: Points  # (distance in steps, mean |β| at that distance)
    by_normalised_distance: Points
    by_position: Points  # (normalised position, a step's mean |β| on all later units)
    by_position_weighted: Points  # the same, with weights that fall off with distance
    # These need A, and are empty without it.
    entropy: list[float | None]  # for each target, as in `compute_normalised_entropy`
    input_fraction: list[float | None]  # for each target, Σ|α| / (Σ|α| + Σ|β|)
    input_ratio: list[float | None]  # the same with means


@dataclass(frozen=True)
class Concentration:
    """How few steps hold the answer's attribution. The fields are None if every step scores 0."""

    entropy: float | None
    top_share: float | None  # the largest step's share of the total
    steps_for_80_percent: int | None


def structure(result: Attribution, decay: float = 0.5) -> Structure:
    """Summarise how effects vary with distance and position, and between question and steps.

    Args:
        result: A result with targets="all".
        decay: In the weighted mean, the weight of each further step relative to the one before.

    Returns:
        The curves, and the entropy and input share of each target.

    Raises:
        CourseError: If `result` lacks some targets.
    """
    count = result.trace.n_outputs
    if result.targets != list(range(count)):
        raise CourseError('Structure needs the whole matrix. Call attribute with targets="all".')
    a, b = np.abs(result.A), np.abs(result.B)
    by_distance: Points = [(d, float(np.diagonal(b, d).mean())) for d in range(1, count)]
    later_effects = {i / (count - 1): b[i, i + 1 :] for i in range(count - 1)}
    targets = range(count if result.covers_question else 0)
    return Structure(
        by_distance=by_distance,
        by_normalised_distance=[(d / (count - 1), magnitude) for d, magnitude in by_distance],
        by_position=[(position, float(row.mean())) for position, row in later_effects.items()],
        by_position_weighted=[
            (position, float(np.average(row, weights=decay ** np.arange(len(row)))))
            for position, row in later_effects.items()
        ],
        entropy=[compute_normalised_entropy(result.scores_for(t)) for t in targets],
        input_fraction=[compute_share(a[:, t].sum(), b[:t, t].sum()) for t in targets],
        input_ratio=[compute_share(a[:, t].mean(), b[:t, t].mean() if t else 0) for t in targets],
    )


def concentration(result: Attribution) -> Concentration:
    """Measure how concentrated the answer's absolute step scores are.

    Args:
        result: A result whose targets include the answer.

    Returns:
        The entropy, the largest share, and the number of steps that hold 80% of the total.

    Raises:
        CourseError: If `result` has no scores for the answer, or lacks some steps' scores.
    """
    if not result.measured[result.trace.n_inputs :].all():
        raise CourseError(
            f"Concentration needs a score for every step, and {result.method} measured only some. "
            "Use attricot."
        )
    magnitudes = np.sort(np.abs(result.step_scores))[::-1]
    if not magnitudes.any():
        return Concentration(None, None, None)
    shares = magnitudes / magnitudes.sum()
    step_count = int(np.searchsorted(shares.cumsum(), 0.8 - 1e-12)) + 1
    return Concentration(compute_normalised_entropy(magnitudes), float(shares[0]), step_count)


def compute_normalised_entropy(scores: np.ndarray) -> float | None:
    """Return 0 if one unit has all the weight, and 1 if all have the same."""
    magnitudes = np.abs(scores)
    if len(magnitudes) < 2 or not magnitudes.any():
        return None
    return float(stats.entropy(magnitudes, base=len(magnitudes)))


def compute_share(part: float, remainder: float) -> float | None:
    return float(part / (part + remainder)) if part + remainder > 0 else None
