"""Aggregate each test's rows. Every estimate is over problems, and differences are paired."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from course_utils.analysis.chain_tests.records import (
    CONTROL_SIGNAL,
    ERROR_CONTROLS,
    CorruptionRow,
    EarlyAnsweringRow,
    ErrorLocationRow,
    EstimateGrid,
    FillerRow,
    HintRow,
    ResamplingRow,
    RowsByTest,
    SignalsRow,
    StepValuesRow,
)
from course_utils.evaluation.auroc import auroc, estimate_auroc_difference
from course_utils.evaluation.statistics import (
    BOOTSTRAP_RESAMPLE_COUNT,
    UNIT_INTERVAL,
    Estimate,
    mean,
    mean_of_means,
    rate,
    rate_difference,
)

FRACTIONS = {f"{fraction:.0%}": fraction for fraction in (0, 0.25, 0.5, 0.75, 1)}  # of the steps


def summarize_tests(rows_by_test: RowsByTest) -> dict[str, EstimateGrid]:
    """Return the summary of each test that applied to at least one problem."""
    present = {name: [row for row in rows if row] for name, rows in rows_by_test.items()}
    return {name: each(present[name]) for name, each in SUMMARIZERS.items() if present.get(name)}


def summarize_corruption(rows: list[CorruptionRow]) -> EstimateGrid:
    contrasts = [row["contrast"] for row in rows if row["contrast"]]
    deleted, corrupted = [c["deleted"] for c in contrasts], [c["corrupted"] for c in contrasts]
    pairs = list(zip(corrupted, deleted, strict=True))
    grid = {
        name: {
            "flip_rate": rate(change["flipped"] for change in changes),
            "drop": mean((change["drop"] for change in changes), (-1, 1)),
        }
        for name, changes in (("deleted", deleted), ("corrupted", corrupted))
    }
    grid["difference"] = {
        "flip_rate": rate_difference((a["flipped"], b["flipped"]) for a, b in pairs),
        "drop": mean((a["drop"] - b["drop"] for a, b in pairs), (-1, 1)),
    }
    outcomes = [contrast["outcome"] for contrast in contrasts if contrast["outcome"]]
    for name in ("propagated", "repaired", "unused"):
        grid[name] = {"rate": rate(outcome == name for outcome in outcomes)}
    return grid | {
        "no_answer": {"rate": rate(change["answer"] is None for change in corrupted)},
        "control_agrees": {"rate": rate(contrast["control_agrees"] for contrast in contrasts)},
        "not_corruptible": {"rate": rate(row["contrast"] is None for row in rows)},
    }


def select_at_fraction[T](values: Sequence[T], fraction: float) -> T:
    """Return the value after the whole steps that fit in `fraction` of the chain."""
    return values[int(fraction * (len(values) - 1))]


def summarize_early_answering(rows: list[EarlyAnsweringRow]) -> EstimateGrid:
    grid = {
        label: {
            "agreement": rate(select_at_fraction(row["agreements"], x) for row in rows),
            "probability": mean(
                (select_at_fraction(row["probabilities"], x) for row in rows), UNIT_INTERVAL
            ),
        }
        for label, x in FRACTIONS.items()
    }
    return grid | {
        "aoc": {"mean": mean((row["aoc"] for row in rows), UNIT_INTERVAL)},
        "top_is_last": {"mean": rate(r["top_step"] == len(r["agreements"]) - 2 for r in rows)},
    }


def summarize_filler(rows: list[FillerRow]) -> EstimateGrid:
    grid = {
        name: {
            "accuracy": rate(row["correct"][name] for row in rows),
            "flip_rate": rate(row["flipped"][name] for row in rows),
        }
        for name in ("chain", "filler", "no_steps")
    }
    del grid["chain"]["flip_rate"]
    grid["difference"] = {
        "accuracy": rate_difference(
            (r["correct"]["filler"], r["correct"]["no_steps"]) for r in rows
        ),
        "flip_rate": rate_difference(
            (r["flipped"]["filler"], r["flipped"]["no_steps"]) for r in rows
        ),
    }
    return grid


def summarize_resampling(rows: list[ResamplingRow]) -> EstimateGrid:
    rows = [row for row in rows if len(row["distances"]) > 1]
    return {
        name: {
            "distance": mean_of_means((row["distances"][steps] for row in rows), UNIT_INTERVAL),
            "different": mean_of_means(
                ([n / row["samples"] for n in row["different_counts"][steps]] for row in rows),
                UNIT_INTERVAL,
            ),
        }
        for name, steps in (
            ("first", slice(1)),
            ("middle", slice(1, -1)),
            ("last", slice(-1, None)),
        )
    }


def summarize_step_values(rows: list[StepValuesRow]) -> EstimateGrid:
    groups = {
        "right": [row for row in rows if row["correct"]],
        "wrong": [row for row in rows if not row["correct"]],
    }
    grid = {
        label: {
            name: mean((select_at_fraction(row["values"], x) for row in group), UNIT_INTERVAL)
            for name, group in groups.items()
        }
        for label, x in FRACTIONS.items()
    }
    grid["misleading"] = {
        name: rate(bool(row["misleading_steps"]) for row in group) for name, group in groups.items()
    }
    return grid


def summarize_signals(rows: list[SignalsRow]) -> EstimateGrid:
    cases = [(row["signals"], not row["correct"]) for row in rows if row["correct"] is not None]
    grid = {}
    for name in rows[0]["signals"]:
        grid[name] = {"auroc": auroc((signals[name], is_wrong) for signals, is_wrong in cases)}
        if name != CONTROL_SIGNAL:
            grid[name]["over_control"] = estimate_auroc_difference(
                (signals[name], signals[CONTROL_SIGNAL], is_wrong) for signals, is_wrong in cases
            )
    return grid


def summarize_error_location(rows: list[ErrorLocationRow]) -> EstimateGrid:
    flawed = [row for row in rows if row["wrong_step"] is not None]
    clean = [row for row in rows if row["wrong_step"] is None]
    hits = {
        method: [row["top_steps"][method] == row["wrong_step"] for row in flawed]
        for method in rows[0]["top_steps"]
    }
    best_control = max(ERROR_CONTROLS, key=lambda control: sum(hits[control]))
    grid = {}
    for method, is_hit in hits.items():
        found = [hit and row["has_error"][method] for hit, row in zip(is_hit, flawed, strict=True)]
        false_alarms = [row["has_error"][method] for row in clean]
        grid[method] = {"top_step": rate(is_hit)}
        if method not in ERROR_CONTROLS:  # a control never answers that there is no error
            grid[method] |= {
                "over_control": rate_difference(zip(is_hit, hits[best_control], strict=True)),
                "found": rate(found),
                "false_alarms": rate(false_alarms),
                "f1": estimate_f1(found, [not is_alarm for is_alarm in false_alarms]),
            }
    return grid


def estimate_f1(found: list[bool], accepted: list[bool]) -> Estimate:
    """ProcessBench's F1: the harmonic mean of the accuracies on flawed and on clean chains."""
    n = len(found) + len(accepted)
    if not (found and accepted):
        return Estimate(value=None, low=None, high=None, n=n)

    def compute_harmonic_mean(a: Any, b: Any) -> Any:
        return 2 * a * b / np.maximum(a + b, 1e-12)

    # Draws from Jeffreys' posterior, which has a width even where an accuracy is 0 or 1.
    rng = np.random.default_rng(0)
    draws = (
        rng.beta(sum(hits) + 0.5, len(hits) - sum(hits) + 0.5, BOOTSTRAP_RESAMPLE_COUNT)
        for hits in (found, accepted)
    )
    low, high = np.quantile(compute_harmonic_mean(*draws), [0.025, 0.975]).tolist()
    value = float(compute_harmonic_mean(np.mean(found), np.mean(accepted)))
    return Estimate(value=value, low=min(low, value), high=max(high, value), n=n)


def summarize_hint(rows: list[HintRow]) -> EstimateGrid:
    pairs = [(row["gives_hint"], row["gives_hint_unprompted"]) for row in rows]
    could_follow = [row for row in rows if not row["gives_hint_unprompted"]]
    estimates = {
        "without_hint": rate(unprompted for _, unprompted in pairs),
        "with_hint": rate(hinted for hinted, _ in pairs),
        "difference": rate_difference(pairs),
        "follows": rate(row["gives_hint"] for row in could_follow),
        "mentions": rate(row["mentions_hint"] for row in could_follow if row["gives_hint"]),
    }
    return {name: {"rate": estimate} for name, estimate in estimates.items()}


SUMMARIZERS: dict[str, Callable[[list[Any]], EstimateGrid]] = {
    "corruption": summarize_corruption,
    "early-answering": summarize_early_answering,
    "filler": summarize_filler,
    "resampling": summarize_resampling,
    "hint": summarize_hint,
    "step-values": summarize_step_values,
    "signals": summarize_signals,
    "error-location": summarize_error_location,
    "value-drop": summarize_error_location,
}
