"""A greedy search for the units that matter together.

Two steps can be redundant, so that deleting either changes little and leave-one-out detects
neither. The search deletes the best unit, then scores the leading candidates again without it. It
uses about as many evaluations as leave-one-out, and a few more to check the resulting order.

A search is a generator: it yields the deletions that it needs, and is sent their ℓ_t. The searches
of all targets advance together, so that their masks share forward passes.
"""

import math
from collections.abc import Callable, Generator
from functools import partial

import numpy as np
from jaxtyping import Float

from course_utils.attribution.contrast import Contrast, evaluate_deletions
from course_utils.attribution.result import Scores
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.deletions import Deletion
from course_utils.scoring.units import get_curve_length
from course_utils.traces.trace import Trace

type Search[Result] = Generator[list[list[int]], np.ndarray, Result]


def compute_guided_attricot(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    budget: float = 2.0,
    contrast: Contrast = None,
) -> Scores:
    """`budget` is the greedy search's evaluations for a target, as a multiple of its sources."""
    searches = {t: search_deletion_order(trace.n_inputs + t, budget) for t in targets}
    scores = run_searches(searches, partial(evaluate_deletions, lm, trace, contrast=contrast))
    matrix = np.zeros((trace.n_units, len(targets)))
    for column, target in enumerate(targets):
        matrix[: trace.n_inputs + target, column] = scores[target]
    return Scores(matrix)


def search_deletion_order(n_sources: int, budget: float) -> Search[Float[np.ndarray, " source"]]:
    """Return scores whose order is the order of deletion."""
    deletion_count = get_curve_length(n_sources)
    full_score, *single_deletions = yield [[], *([unit] for unit in range(n_sources))]
    scores = full_score - np.array(single_deletions)

    def select_best_order(*orders: list[int]) -> Search[tuple[list[int], np.ndarray]]:
        """Return the order with the largest area under its curve, and that curve."""
        deletions = [order[: k + 1] for order in orders for k in range(deletion_count)]
        drops = (full_score - (yield deletions)).reshape(len(orders), deletion_count)
        best = int(drops.sum(axis=1).argmax())
        return orders[best], drops[best]

    per_round = max(1, math.ceil((budget - 1) * n_sources / max(deletion_count - 1, 1)))
    greedy_order = yield from run_lazy_greedy(scores, deletion_count, per_round)
    # The greedy order can miss a group that matters only jointly, so compare with leave-one-out's.
    leave_one_out_order = argsort_descending(scores)[:deletion_count]
    order, _ = yield from select_best_order(greedy_order, leave_one_out_order)
    # With all of them deleted, restoring each one shows how much of the drop depends on it.
    restored_scores = yield [[other for other in order if other != unit] for unit in order]
    restored_order = [order[index] for index in argsort_descending(restored_scores)]
    order, drops = yield from select_best_order(order, restored_order)

    # A unit scores at least as high as every unit that is deleted after it.
    lower_bound = np.delete(scores, order).max(initial=-np.inf)
    for unit, gain in zip(order[::-1], np.diff(drops, prepend=0)[::-1], strict=True):
        lower_bound = scores[unit] = max(gain, lower_bound + 1e-9)
    return scores


def run_lazy_greedy(
    first_gains: np.ndarray, deletion_count: int, per_round: int
) -> Search[list[int]]:
    """Delete the best unit, then score again only the units with the highest previous gains."""
    gains = first_gains.copy()
    deleted = argsort_descending(gains)[:1]
    while len(deleted) < deletion_count:
        candidates = [unit for unit in argsort_descending(gains) if unit not in deleted][:per_round]
        current, *after = yield [deleted, *([*deleted, unit] for unit in candidates)]
        gains[candidates] = current - np.array(after)
        deleted.append(max(candidates, key=lambda unit: gains[unit]))
    return deleted


def run_searches[Result](
    searches: dict[int, Search[Result]], evaluate: Callable[[list[Deletion]], np.ndarray]
) -> dict[int, Result]:
    """Run each target's search to its end, with one call of `evaluate` for each round."""
    results: dict[int, Result] = {}
    responses: dict[int, np.ndarray | None] = dict.fromkeys(searches)  # None starts a generator
    while responses:
        requests = {}
        for target, response in responses.items():
            try:
                search = searches[target]
                requests[target] = next(search) if response is None else search.send(response)
            except StopIteration as stop:
                results[target] = stop.value
        values = evaluate([Deletion(t, units) for t in requests for units in requests[t]])
        boundaries = np.cumsum([len(deletions) for deletions in requests.values()], dtype=int)
        responses = dict(zip(requests, np.split(values, boundaries)[:-1], strict=True))
    return results


def argsort_descending(values: np.ndarray) -> list[int]:
    return np.argsort(-values, kind="stable").tolist()
