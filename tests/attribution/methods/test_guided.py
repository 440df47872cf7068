from unittest.mock import Mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import course_utils as cu
from course_utils.attribution.methods import guided
from course_utils.attribution.methods.guided import (
    run_lazy_greedy,
    run_searches,
    search_deletion_order,
)


def run_search(search, measure):
    return run_searches({0: search}, lambda deletions: measure([d.units for d in deletions]))[0]


def test_all_targets_share_scorer_calls_and_equal_separate_searches(llama, trace, monkeypatch):
    expected = [cu.attribute(llama, trace, "attricot-guided", t).matrix for t in range(4)]
    llama.forget()
    monkeypatch.setattr(guided, "evaluate_deletions", spy := Mock(wraps=guided.evaluate_deletions))
    actual = cu.attribute(llama, trace, "attricot-guided").matrix
    np.testing.assert_allclose(actual, np.hstack(expected), atol=1e-4)
    assert spy.call_count <= 7


def test_search_finds_redundant_steps():
    single_drops, evaluated = np.array([0.05, 0.3, 0.2, 0.1, 0.0, 0.0, -0.1, 0.25]), set()

    def measure(deletions):  # units 0 and 1 are redundant
        evaluated.update(map(frozenset, deletions))
        return np.array([-single_drops[list(d)].sum() - 5 * ({0, 1} <= set(d)) for d in deletions])

    assert np.argsort(-run_search(search_deletion_order(8, budget=2), measure))[:3].tolist() == [
        1,
        0,
        7,
    ]
    assert len(evaluated) <= 2 * 8 + 3


@given(st.integers(0, 999), st.integers(1, 25))
def test_search_is_no_worse_than_leave_one_out_and_is_greedy_without_a_budget(seed, n):
    pairs = np.random.default_rng(seed).normal(size=(n, n))
    depth = min(n, max(3, int(np.ceil(n / 5))))

    def measure(deletions):
        return np.array([pairs[np.ix_(d, d)].sum() for d in deletions])

    def compute_area(scores):
        return -measure([np.argsort(-scores)[: k + 1].tolist() for k in range(depth)]).sum()

    greedy, single_drops = [], -pairs.diagonal()
    for _ in range(depth):
        greedy.append(min(set(range(n)) - set(greedy), key=lambda u: measure([[*greedy, u]])[0]))
    assert run_search(run_lazy_greedy(single_drops, depth, per_round=n), measure) == greedy
    assert (
        compute_area(run_search(search_deletion_order(n, budget=2), measure))
        >= compute_area(single_drops) - 1e-9
    )
