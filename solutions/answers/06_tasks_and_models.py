"""Other answers to assignment 06. The tests give `right` full marks, and each `wrong` less."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import stats

from course_utils.evaluation.structure import concentration


class mcnemar:
    def right(first, second):
        one, other = ({key for key in study if study[key]} for study in (first, second))
        b, c = len(one & set(second) - other), len(other & set(first) - one)
        return b, c, stats.binomtest(b, b + c).pvalue if b + c else 1

    def wrong_chi_squared(first, second):
        b, c, _ = mcnemar.right(first, second)
        return b, c, stats.chi2.sf((b - c) ** 2 / max(b + c, 1), 1)


class holm:
    def right(p_values):
        scaled = [(p, p * sum(p_values >= p)) for p in p_values]
        return [max((min(s, 1) for q, s in scaled if q <= p), default=np.nan) for p in p_values]

    def wrong_benjamini_hochberg(p_values):
        tested = np.isfinite(p_values)
        p_values[tested] = stats.false_discovery_control(p_values[tested])
        return p_values


class accuracy_by_length:
    def right(lengths, correct, cut_off, edges):
        ranges = pairwise([0, *edges, np.inf])
        bins = np.array([*(~cut_off & (a <= lengths) & (lengths < z) for a, z in ranges), cut_off])
        return np.array([bins.sum(axis=1), (bins & correct).sum(axis=1) / bins.sum(axis=1)])

    def wrong_equal_parts_as_in_the_package(lengths, correct, cut_off, edges):
        parts = np.array_split(correct[np.argsort(lengths)], len(edges) + 2)
        return [len(part) for part in parts], [part.mean() for part in parts]


class length_gaps:
    def right(problem, lengths, correct):
        wrong, right = (pd.Series(lengths).where(kind) for kind in (~correct, correct))
        gaps = (wrong.groupby(problem).mean() - right.groupby(problem).mean()).dropna()
        means = [wrong.mean() - right.mean(), gaps.mean()]
        return *(None if pd.isna(mean) else mean for mean in means), len(gaps)

    def wrong_pools_both(problem, lengths, correct):
        pooled, _, n = length_gaps.right(problem, lengths, correct)
        return pooled, pooled, n


class top_fraction_share:
    def right(scores, fraction):
        sums = np.cumsum([0, *sorted((max(score, 0) for score in scores), reverse=True)])
        if sums[-1] > 0:
            return np.interp(fraction, np.linspace(0, 1, len(sums)), sums / sums[-1])

    def wrong_from_the_package(scores, fraction):
        trace, measured = SimpleNamespace(n_inputs=0), np.ones(len(scores), dtype=bool)
        result = SimpleNamespace(step_scores=scores, trace=trace, measured=measured)
        return concentration(result).top_share


class look_back:
    def right(b, lengths):
        ends = np.cumsum(lengths)
        gaps = (ends - lengths) - ends[:, None]
        earlier = np.triu(np.ones_like(b), 1)
        return [(gaps * weights).sum(0) / weights.sum(0) for weights in (np.abs(b), earlier)]

    def wrong_targets_in_rows(b, lengths):
        return look_back.right(b.T, lengths)


class label_lift:
    def right(scores, labels):
        rows = [
            (chain, label, abs(score) * len(values) / np.abs(values).sum())
            for chain, values in enumerate(scores)
            for score, label in zip(values, labels[chain], strict=True)
        ]
        table = pd.DataFrame(rows, columns=["chain", "label", "lift"]).dropna()
        return table.groupby(["label", "chain"]).lift.mean().groupby("label").mean().to_dict()

    def wrong_pools_the_chains(scores, labels):
        return label_lift.right([np.concatenate(scores)], [[each for c in labels for each in c]])
