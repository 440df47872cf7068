from itertools import permutations

import numpy as np
import pytest
from conftest import QUESTION, SHORT_PROMPT
from hypothesis import given
from hypothesis import strategies as st

import course_utils as cu
from course_utils.attribution.methods.shapley import (
    build_weights,
    list_coalitions,
    sum_contributions,
)
from course_utils.scoring.units import build_deletion_masks


def solve_game(game, step_count, samples=32, seed=0):
    weights = build_weights(step_count, samples, seed)
    return sum_contributions(step_count, weights, {c: game(c) for c in list_coalitions(weights)})


def planted_game(coalition):
    """Steps 0 and 1 substitute for each other, 2 to 4 matter only together, and 5 misleads."""
    return 4 * bool({0, 1} & coalition) + 3 * ({2, 3, 4} <= coalition) - (5 in coalition)


@pytest.mark.parametrize(("step_count", "tolerance"), [(7, 1e-9), (10, 1e-9), (14, 0.15)])
def test_a_planted_game(step_count, tolerance):
    expected = [2, 2, 1, 1, 1, -1, *[0] * (step_count - 6)]
    assert solve_game(planted_game, step_count, 512) == pytest.approx(expected, abs=tolerance)


@given(st.sampled_from([0, 1, 2, 5, 11, 20]), st.integers(1, 9), st.integers(0, 999))
def test_values_are_efficient_for_any_game(step_count, samples, seed):
    def game(coalition):
        return np.sin(seed + sum(step**2 + 1 for step in coalition))

    values = solve_game(game, step_count, samples, seed)
    assert values.sum() == pytest.approx(game(range(step_count)) - game([]), abs=1e-9)


def test_values_equal_the_mean_contribution_over_all_orders(llama, trace):
    result = cu.attribute(llama, trace, "shapley")
    for target in (2, 3):
        expected = np.zeros(target)
        for order in permutations(range(target)):
            deletions = [[trace.n_inputs + s for s in order[k:]] for k in range(target + 1)]
            values = cu.score(llama, trace, build_deletion_masks(trace, deletions), target)
            expected[list(order)] += np.diff(values[:, 0]) / len(list(permutations(order)))
        np.testing.assert_allclose(result.B[:target, target], expected, atol=1e-4)
    assert not result.covers_question and not result.A.any()


def test_a_long_chain_is_sampled_within_twice_the_estimated_cost(llama):
    response = "".join(f"Step {n}: Take {n} more.\n" for n in range(1, 13)) + "Answer: 7"
    trace = cu.Trace.from_text(QUESTION, response, **SHORT_PROMPT)
    result = cu.attribute(llama, trace, "shapley", "answer", samples=4)
    masks = build_deletion_masks(trace, [[], range(trace.n_inputs, trace.n_units - 1)])
    full, empty = cu.reference_score(llama, trace, masks)[:, -1]
    assert result.step_scores.sum() == pytest.approx(full - empty, abs=1e-3)
    cu.attribute(llama, trace, "shapley", "answer", samples=4, max_tokens=2 * result.tokens_run)
    with pytest.raises(cu.CourseError, match="would run"):
        cu.attribute(
            llama, trace, "shapley", "answer", samples=4, max_tokens=result.tokens_run // 2
        )
