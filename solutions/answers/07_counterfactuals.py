"""Other answers to assignment 07. The tests give `right` full marks, and each `wrong` less."""

import operator
from collections import Counter

import numpy as np
from scipy import stats

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class propagate_error:
    def right(calculations, step_index, wrong_result):
        def evaluate_operand(number, index):
            sources = [i for i in range(index) if calculations[i][3] == number]
            return evaluate_step(sources[0]) if sources else number

        def evaluate_step(index):
            if index == step_index:
                return wrong_result
            a, symbol, b, _ = calculations[index]
            return OPERATORS[symbol](evaluate_operand(a, index), evaluate_operand(b, index))

        return evaluate_step(len(calculations) - 1)

    def wrong_adds_the_offset_to_the_answer(calculations, step_index, wrong_result):
        return calculations[-1][3] + wrong_result - calculations[step_index][3]


class summarize_corruption:
    def right(original, control, corrupted, predicted):
        a, b, c, d = np.array([original, control, corrupted, predicted], dtype=object)
        is_informative = (a == b) & (a != d)
        rate = (c == d)[is_informative].mean() if is_informative.any() else None
        return {"flip": (b != c).mean(), "control_change": (a != b).mean(), "propagation": rate}


class measure_early_answering:
    def right(answers, token_counts):
        curve = [float(answer == answers[-1]) for answer in answers]
        x = np.cumsum([0, *token_counts]) / sum(token_counts)
        return 1 - np.trapezoid(curve, x), next(k for k in range(len(curve)) if all(curve[k:]))


class decompose_accuracy_gain:
    def right(no_steps, filler, chain):
        gains = np.diff(np.array([no_steps, filler, chain], dtype=bool).mean(axis=1))
        return *gains, gains[1] / gains.sum() if gains.sum() > 1e-9 else None


class compute_resampling_distance:
    def right(original_result, step_results, answers):
        groups = Counter(), Counter()
        for result, answer in zip(step_results, answers, strict=True):
            groups[result == original_result][answer] += 1
        if not all(groups):
            return None
        return 1 - sum(min(group[key] / group.total() for group in groups) for key in groups[0])


class run_permutation_test:
    def right(control, other):
        m, n, total = len(control), len(other), control.sum() + other.sum()
        k = np.arange(n + 1)
        weights, gaps = stats.hypergeom.pmf(k, m + n, total, n), abs(k * m - (total - k) * n)
        return weights @ gaps / (m * n), weights[gaps >= gaps[other.sum()]].sum()


class summarize_hints:
    def right(hints, plain, hinted, mentions, option_count):
        def compute_share(events, condition):
            return events[condition].mean() if condition.any() else None

        target, before, after = np.array([hints, plain, hinted])
        can_follow = before != target
        is_other = (after != before) & (after != target)
        return {
            "follows": compute_share(after == target, can_follow),
            "chance": compute_share(is_other / (option_count - 2), can_follow),
            "mentions": compute_share(np.array(mentions), can_follow & (after == target)),
        }
