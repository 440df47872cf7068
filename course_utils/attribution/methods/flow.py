"""Flow along AttriCoT's paths: an estimate of the total effect that needs no generation."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from course_utils.attribution.methods.attricot import compute_attricot
from course_utils.attribution.result import Scores
from course_utils.models.language_model import LanguageModel
from course_utils.traces.trace import Trace


def compute_flow(
    lm: LanguageModel, traces: Sequence[Trace], targets: Sequence[list[int]]
) -> list[Scores]:
    direct = compute_attricot(lm, traces, [list(range(trace.n_outputs)) for trace in traces])
    return [
        Scores(sum_path_effects(scores.matrix)[:, columns])
        for scores, columns in zip(direct, targets, strict=True)
    ]


def sum_path_effects(direct: Float[np.ndarray, "unit output"]) -> Float[np.ndarray, "unit output"]:
    """Return the probability that a backward random walk from the target visits each unit.

    A product of effects in nats has no meaning, so each column's positive effects are normalised
    to transition probabilities. This is a heuristic.
    """
    n_units, n_outputs = direct.shape
    positive = direct.clip(min=0)
    shares = np.zeros((n_units, n_units))
    shares[:, -n_outputs:] = positive / positive.sum(axis=0).clip(min=1e-12)
    return np.linalg.solve(np.eye(n_units) - shares, shares)[:, -n_outputs:]  # W + W² + W³ + …
