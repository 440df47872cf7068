"""Shapley values of the steps, with the question kept.

For a target t after n steps, v(C) is ℓ_t with only the steps in the coalition C kept:

    φ_i = Σ_{C ∌ i}  |C|!·(n − |C| − 1)! / n!  ·  (v(C ∪ {i}) − v(C))

That is step i's mean contribution over all orders of adding the steps. The values sum to
v(all steps) − v(no steps). Steps that substitute for each other share the credit, where
leave-one-out gives each of them none.
"""

from collections import Counter
from itertools import combinations
from math import comb

import numpy as np
from jaxtyping import Float

from course_utils.attribution.contrast import Contrast, evaluate_deletions
from course_utils.attribution.registry import MAX_EXACT_SHAPLEY_STEPS
from course_utils.attribution.result import Scores
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.deletions import Deletion
from course_utils.traces.trace import Trace

Coalition = frozenset[int]
Weights = dict[tuple[int, Coalition], float]  # of a step's contribution to a coalition without it


def compute_shapley(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    samples: int = 32,
    seed: int = 0,
    contrast: Contrast = None,
) -> Scores:
    """Exact for a target after at most 10 steps, and otherwise from `samples` random orders."""
    if not isinstance(samples, int | np.integer) or samples < 1:
        raise CourseError(f"samples must be an integer of at least 1, got {samples!r}.")
    # The target with index t follows t steps.
    weights = {target: build_weights(target, samples, seed) for target in targets}
    keys = [(target, each) for target in targets for each in list_coalitions(weights[target])]
    deletions = [
        Deletion(target, [trace.n_inputs + step for step in range(target) if step not in coalition])
        for target, coalition in keys
    ]
    values: dict[int, dict[Coalition, float]] = {target: {} for target in targets}
    log_probs = evaluate_deletions(lm, trace, deletions, contrast)
    for (target, coalition), log_prob in zip(keys, log_probs, strict=True):
        values[target][coalition] = log_prob

    matrix = np.zeros((trace.n_units, len(targets)))
    for column, target in enumerate(targets):
        steps = slice(trace.n_inputs, trace.n_inputs + target)
        matrix[steps, column] = sum_contributions(target, weights[target], values[target])
    return Scores(matrix, details={"question": False})


def build_weights(step_count: int, samples: int, seed: int) -> Weights:
    """Return the probability that a step is added to each coalition, in a random order."""
    if step_count <= MAX_EXACT_SHAPLEY_STEPS:
        return {
            (step, frozenset(coalition)): 1 / (step_count * comb(step_count - 1, size))
            for step in range(step_count)
            for size in range(step_count)
            for coalition in combinations(set(range(step_count)) - {step}, size)
        }
    rng = np.random.default_rng(seed)
    orders: list[list[int]] = []
    for index in range(samples):  # each order with its reverse, which reduces the variance
        orders.append(orders[-1][::-1] if index % 2 else rng.permutation(step_count).tolist())
    counts = Counter(
        (step, frozenset(order[:position]))
        for order in orders
        for position, step in enumerate(order)
    )
    return {key: count / samples for key, count in counts.items()}


def list_coalitions(weights: Weights) -> list[Coalition]:
    """Return each coalition whose value `sum_contributions` needs, once."""
    pairs = ((coalition, coalition | {step}) for step, coalition in weights)
    return list(dict.fromkeys(coalition for pair in pairs for coalition in pair))


def sum_contributions(
    step_count: int, weights: Weights, values: dict[Coalition, float]
) -> Float[np.ndarray, " step"]:
    shapley_values = np.zeros(step_count)
    for (step, coalition), weight in weights.items():
        shapley_values[step] += weight * (values[coalition | {step}] - values[coalition])
    return shapley_values
