"""Summarize a trial of methods. Each comparison is paired over the problems that both ran on."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal

from course_utils.analysis.records import (
    PRIMARY_METHOD,
    TOP_K,
    MethodRecord,
    Record,
    get_all_target_curves,
    read_attributions,
)
from course_utils.analysis.summary_types import (
    AgreementSummary,
    CurveSummary,
    MethodSummary,
    TopKSummary,
    TrialSummary,
)
from course_utils.attribution.result import Attribution
from course_utils.evaluation.agreement import agreement
from course_utils.evaluation.held_out import HeldOutFit
from course_utils.evaluation.statistics import (
    NONNEGATIVE,
    UNBOUNDED,
    UNIT_INTERVAL,
    mean,
    mean_of_means,
    rate,
    ratio,
)

TrialTargets = Literal["answer", "all"]
Curves = list[list[float]]  # the drops for each target


def summarize_trial(records: list[Record], methods: list[str]) -> TrialSummary | None:
    """Over every chain with an answer and a step, right or wrong. None if no trial was run."""
    records_by_method = {
        name: [r for r in records if "trial" in r["methods"].get(name, {})] for name in methods
    }
    records_by_method = {name: subset for name, subset in records_by_method.items() if subset}
    if not records_by_method:
        return None
    rankable = [read_attributions(record) for record in records if record["n_steps"] > 1]
    return {
        "methods": {
            name: summarize_method(subset, name) for name, subset in records_by_method.items()
        },
        "agreement": [
            summarize_agreement(rankable, *pair) for pair in combinations(records_by_method, 2)
        ],
    }


def summarize_method(records: list[Record], name: str) -> MethodSummary:
    entries = [record["methods"][name] for record in records]
    trials = [entry["trial"] for entry in entries]
    truths = [trial["truth"] for trial in trials if "truth" in trial]
    with_error = [truth for truth in truths if truth["found_error"] is not None]
    fits = [HeldOutFit(**trial["held_out"]) for trial in trials if "held_out" in trial]
    integrated = [trial for trial in trials if "convergence_error" in trial]

    def summarize_top_k(key: Literal["remove_top", "keep_top"]) -> list[TopKSummary]:
        return [
            {
                "k": k,
                "drop": mean((trial[key][index]["drop"] for trial in trials), (-1, 1)),
                "flip_rate": rate(trial[key][index]["flipped"] for trial in trials),
            }
            for index, k in enumerate(TOP_K)
        ]

    return {
        **summarize_curves(records, name, lambda entry: [entry["trial"]["curve"]]),
        "all_targets": summarize_curves(records, name, get_all_target_curves),
        "target_count": mean((len(entry["targets"]) for entry in entries), NONNEGATIVE),
        "remove_top": summarize_top_k("remove_top"),
        "keep_top": summarize_top_k("keep_top"),
        "tokens_run": mean((entry["tokens_run"] for entry in entries), NONNEGATIVE),
        "seconds": mean((entry["seconds"] for entry in entries), NONNEGATIVE),
        "auroc": mean((truth["auroc"] for truth in truths), UNIT_INTERVAL),
        "answer_auroc": mean((truth["answer_auroc"] for truth in truths), UNIT_INTERVAL),
        "irrelevant_above_needed": mean(
            (truth["irrelevant_above_needed"] for truth in truths), UNIT_INTERVAL
        ),
        "found_error": rate(truth["found_error"] for truth in with_error),
        "found_error_chance": mean(
            (truth["found_error_chance"] for truth in with_error), UNIT_INTERVAL
        ),
        "unexplained": ratio(
            ((fit.residual_sum_of_squares, fit.total_sum_of_squares) for fit in fits), NONNEGATIVE
        ),
        "convergence_error": ratio(
            (
                (sum(map(abs, trial["convergence_error"])), sum(map(abs, trial["difference"])))
                for trial in integrated
            ),
            NONNEGATIVE,
        ),
        # The last step is excluded: no step is generated after it, so it can't reappear.
        "return_rate": mean_of_means(
            (trial.get("return_rates", [])[:-1] for trial in trials), UNIT_INTERVAL
        ),
    }


def summarize_curves(
    records: list[Record], name: str, get_curves: Callable[[MethodRecord], Curves | None]
) -> CurveSummary:
    """Average over each chain's targets first, so that the intervals are over chains."""

    def compute_aupc(curves: Curves) -> float:
        return fmean(map(fmean, curves))

    def compute_mean_drop(curves: Curves, index: int) -> float:
        return fmean(drops[index] for drops in curves if index < len(drops))

    pairs = [
        (curves, primary_curves)
        for record in records
        if (curves := get_curves(record["methods"][name]))
        and (primary_curves := get_curves(record["methods"][PRIMARY_METHOD]))
    ]
    min_curve_length = min((len(curves[-1]) for curves, _ in pairs), default=0)
    return {
        "aupc": mean((compute_aupc(curves) for curves, _ in pairs), UNBOUNDED),
        "aupc_ratio": ratio((compute_aupc(own), compute_aupc(primary)) for own, primary in pairs),
        "curve": [
            mean((compute_mean_drop(curves, index) for curves, _ in pairs), UNBOUNDED)
            for index in range(min_curve_length)
        ],
    }


def summarize_agreement(
    results: Sequence[Mapping[str, Attribution]], first: str, second: str
) -> AgreementSummary:
    """`results` holds each trace's attributions by method. `first` and `second` name two."""
    pairs = [agreement(r[first], r[second]) for r in results if first in r and second in r]
    return {
        "methods": [first, second],
        "same_top": rate(pair.same_top for pair in pairs),
        "same_top_chance": mean((pair.same_top_chance for pair in pairs), UNIT_INTERVAL),
        "overlap": mean((pair.overlap for pair in pairs), UNIT_INTERVAL),
        "overlap_chance": mean((pair.overlap_chance for pair in pairs), UNIT_INTERVAL),
        "rank_correlation": mean((pair.rank_correlation for pair in pairs), (-1, 1)),
    }


def get_curve_summary(method: MethodSummary, targets: TrialTargets) -> CurveSummary:
    return method["all_targets"] if targets == "all" else method


def rank_methods(
    trial: TrialSummary, targets: TrialTargets = "answer"
) -> list[tuple[str, MethodSummary]]:
    """Sort the methods that have curves for `targets` by descending AUPC ratio.

    The ratio is paired, which matters since methods may have run on different subsets.
    """
    curves = {name: get_curve_summary(method, targets) for name, method in trial["methods"].items()}
    names = [name for name in curves if curves[name]["aupc"]["n"]]
    names.sort(key=lambda name: -(curves[name]["aupc_ratio"]["value"] or 0))
    return [(name, trial["methods"][name]) for name in names]
