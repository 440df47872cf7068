"""Aggregate a study's records into its summary."""

from typing import Literal

import numpy as np

from course_utils.analysis.chain_tests.summaries import SUMMARIZERS, summarize_tests
from course_utils.analysis.records import (
    CORE_METHODS,
    PRIMARY_METHOD,
    Record,
    Settings,
    read_attributions,
)
from course_utils.analysis.rows import build_step_rows, get_column_values
from course_utils.analysis.summary_types import (
    AccuracySummary,
    CurvePoint,
    GroupSummary,
    RemovalSummary,
    StructureSummary,
    Summary,
)
from course_utils.analysis.trial import summarize_trial
from course_utils.attribution.registry import CONTROL_LABELS
from course_utils.evaluation.statistics import (
    NONNEGATIVE,
    UNIT_INTERVAL,
    Estimate,
    mean,
    mean_of_means,
    rate,
    rate_difference,
)
from course_utils.evaluation.structure import concentration, structure

GroupName = Literal["right", "wrong", "ungraded"]
CORRECT_BY_GROUP: dict[GroupName, bool | None] = {"right": True, "wrong": False, "ungraded": None}
MAX_STEP_DISTANCE = 8
DISTANCE_GRID = (0.2, 0.4, 0.6, 0.8, 1.0)
POSITION_GRID = (0.0, 0.2, 0.4, 0.6, 0.8)


def summarize_study(
    settings: Settings, records: list[Record], pending_count: int, unselected_count: int
) -> Summary:
    chains = [record for record in records if "trace" in record]
    answered = [record for record in chains if record["answer"] is not None]
    groups = {
        name: [record for record in answered if record["correct"] is correct]
        for name, correct in CORRECT_BY_GROUP.items()
    }
    used_methods = {*CORE_METHODS, *(name for record in chains for name in record["methods"])}
    methods = [name for name in settings["methods"] if name in used_methods]
    summary: Summary = {
        "version": settings["version"],
        "settings": settings,
        "counts": {
            "problems": len(records),
            "pending": pending_count,
            "unselected": unselected_count,
            "right": len(groups["right"]),
            "wrong": len(groups["wrong"]),
            "ungraded": len(groups["ungraded"]),
            "no_answer": len(chains) - len(answered),
            "no_chain": len(records) - len(chains),
            "failed": sum(bool(record["error"]) for record in records),
            "cut_off": sum(record["cut_off"] for record in chains),
            "forced": sum(record["forced"] for record in chains),
            "no_steps": sum(not record["n_steps"] for record in answered),
        },
        "accuracy": summarize_accuracy([] if settings["chains"] == "written" else chains),
        "right": summarize_group(groups["right"], methods),
        "wrong": summarize_group(groups["wrong"], methods),
        "ungraded": summarize_group(groups["ungraded"], methods),
        "labels": summarize_step_labels(chains),
        "structure": summarize_structure(chains),
        "trial": summarize_trial(chains, methods),
    }
    rows_by_test = {name: [r.get("tests", {}).get(name) for r in chains] for name in SUMMARIZERS}
    if tests := summarize_tests(rows_by_test):
        summary["tests"] = tests
    return summary


def get_studied_group(summary: Summary) -> GroupName:
    """Return the group whose step removals are reported: "right", unless none can be graded."""
    counts = summary["counts"]
    return "right" if counts["right"] or not counts["ungraded"] else "ungraded"


def summarize_accuracy(records: list[Record]) -> AccuracySummary:
    graded = [record for record in records if record["correct"] is not None]
    pairs = [(r["correct"], r["direct"]["correct"]) for r in graded if r["direct"]]
    return {
        "cot": rate(record["correct"] for record in graded),
        "direct": rate(direct_correct for _, direct_correct in pairs),
        "gain": rate_difference(pairs),
    }


def summarize_group(records: list[Record], methods: list[str]) -> GroupSummary:
    """Chains with no steps are skipped, since they have no attribution."""
    records = [record for record in records if record["methods"]]
    results = [read_attributions(record)[PRIMARY_METHOD] for record in records]
    concentrations = [concentration(result) for result in results]
    return {
        "steps": mean((record["n_steps"] for record in records), NONNEGATIVE),
        "p_cot": mean((record["p_cot"] for record in records), UNIT_INTERVAL),
        "p_no_cot": mean((record["p_no_cot"] for record in records), UNIT_INTERVAL),
        "top_is_last": rate(r.top_step == len(r.step_scores) - 1 for r in results),
        "top_share": mean((each.top_share for each in concentrations), UNIT_INTERVAL),
        "entropy": mean((each.entropy for each in concentrations), UNIT_INTERVAL),
        "removal": {method: summarize_top_step_removal(records, method) for method in methods},
    }


def summarize_top_step_removal(records: list[Record], method: str) -> RemovalSummary:
    """Return the effect of removing the top step, and its paired difference from each control."""
    entries = [record["methods"] for record in records if method in record["methods"]]
    effects = [entry[method]["removal"] for entry in entries]
    estimates = {
        "p_modified_cot": mean((effect["p_after"] for effect in effects), UNIT_INTERVAL),
        "drop": mean((effect["drop"] for effect in effects), (-1, 1)),
        "flip_rate": rate(effect["flipped"] for effect in effects),
        "share_before": mean((effect["share_before"] for effect in effects), UNIT_INTERVAL),
        "share_after": mean((effect["share_after"] for effect in effects), UNIT_INTERVAL),
    }
    for control in CONTROL_LABELS:
        pairs = [(entry[method]["removal"], entry[control]["removal"]) for entry in entries]
        estimates[f"drop_over_{control}"] = mean((a["drop"] - b["drop"] for a, b in pairs), (-1, 1))
        estimates[f"flipped_over_{control}"] = rate_difference(
            (a["flipped"], b["flipped"]) for a, b in pairs
        )
    return estimates


def summarize_step_labels(records: list[Record]) -> dict[str, dict[str, Estimate]]:
    """For each of a dataset's labels, average its steps within each chain, then over the chains."""
    chains = [build_step_rows(record) for record in records if record["trace"]["labels"]]
    summaries = {}
    for label in sorted({row["label"] for rows in chains for row in rows if row["label"]}):
        labelled = [[row for row in rows if row["label"] == label] for rows in chains]
        summaries[label] = {
            column: mean_of_means(get_column_values(rows, column) for rows in labelled)
            for column in (PRIMARY_METHOD, "share", "position")
        }
    return summaries


def summarize_structure(records: list[Record]) -> StructureSummary:
    """Average the primary method's matrices within each chain, then over the chains."""
    chains = [structure(read_attributions(r)[PRIMARY_METHOD]) for r in records if r["methods"]]

    def average_on_grid(field: str, grid: tuple[float, ...]) -> list[CurvePoint]:
        """Interpolate, so that every chain counts at every point, whatever its length."""
        curves = [np.transpose(getattr(chain, field)) for chain in chains]
        return [
            {"x": x, **mean((np.interp(x, *curve) for curve in curves), NONNEGATIVE)} for x in grid
        ]

    by_distance = [dict(chain.by_distance) for chain in chains]
    max_distance = min(MAX_STEP_DISTANCE, max(map(len, by_distance), default=0))
    return {
        "by_distance": [
            {"x": distance, **mean((sizes.get(distance) for sizes in by_distance), NONNEGATIVE)}
            for distance in range(1, max_distance + 1)
        ],
        "by_normalised_distance": average_on_grid("by_normalised_distance", DISTANCE_GRID),
        "by_position": average_on_grid("by_position", POSITION_GRID),
        "by_position_weighted": average_on_grid("by_position_weighted", POSITION_GRID),
        "entropy": mean_of_means((chain.entropy for chain in chains), NONNEGATIVE),
        "input_fraction": mean_of_means((chain.input_fraction for chain in chains), NONNEGATIVE),
        "input_ratio": mean_of_means((chain.input_ratio for chain in chains), NONNEGATIVE),
    }
