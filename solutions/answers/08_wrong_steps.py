"""Other answers to assignment 08. The tests give `right` full marks, and each `wrong` less."""

import re
from statistics import harmonic_mean

import numpy as np
from scipy import stats


class compute_step_surprisals:
    def right(texts, log_probs, step_indices):
        is_scored = step_indices >= 0
        sums = np.bincount(step_indices[is_scored], -log_probs[is_scored])
        maxima = np.zeros_like(sums)
        for p in np.flatnonzero(is_scored):
            if re.search(r"\d", texts[p]):
                maxima[step_indices[p]] = max(maxima[step_indices[p]], -log_probs[p])
        return {"sum": sums, "mean": sums / np.bincount(step_indices[is_scored]), "digit": maxima}


class compute_exact_values:
    def right(transitions, correct_states, path):
        rewards = np.isin(range(len(transitions)), correct_states).astype(float)
        solution = np.linalg.solve(np.eye(len(rewards)) - transitions, rewards)[path]
        falls = solution[:-1] - solution[1:]
        return solution, None if all(falls < 1e-6) else np.argsort(falls)[-1]


class find_misleading_step:
    def right(outcomes, level):
        changes = np.diff(outcomes.astype(int), axis=0)
        tails = stats.binom.sf((changes < 0).sum(axis=1) - 1, abs(changes).sum(axis=1), 0.5)
        passes = tails <= level + 1e-12
        return tails, passes.argmax() if passes.any() else None


class evaluate_controls:
    def right(token_counts, labels):
        rows = [
            (1 / len(steps), label == (len(steps) > 1), label == steps.index(max(steps)))
            for steps, label in zip(token_counts, labels, strict=True)
            if label is not None
        ]
        names = ("random", "second-step", "longest-step")
        return dict(zip(names, np.mean(rows, axis=0), strict=True)) if rows else None


class compute_processbench_f1:
    def right(scores, labels, threshold):
        found, accepted = [], []
        for steps, label in zip(scores, labels, strict=True):
            if label is None:
                accepted.append(max(steps) < threshold)
            else:
                found.append(steps.index(max(steps)) == label and steps[label] >= threshold)
        accuracies = [sum(hits) / len(hits) for hits in (found, accepted)]
        return *accuracies, harmonic_mean(accuracies)


class compute_aurocs:
    def right(scores, is_wrong, step_counts):
        def compute_area(groups):
            statistic = pair_count = 0
            for group in set(groups):
                wrong, correct = (scores[(groups == group) & (is_wrong == k)] for k in (1, 0))
                ranks = stats.rankdata([*wrong, *correct])[: len(wrong)]
                statistic += ranks.sum() - len(wrong) * (len(wrong) + 1) / 2
                pair_count += len(wrong) * len(correct)
            return statistic / pair_count if pair_count else None

        return compute_area(0 * step_counts), compute_area(step_counts)
