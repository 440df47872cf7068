"""State what a study found, in plain sentences. A difference is claimed only if its interval is."""

from collections.abc import Callable, Mapping

from course_utils.analysis.chain_tests.records import CONTROL_SIGNAL, ERROR_CONTROLS, EstimateGrid
from course_utils.analysis.chain_tests.tables import LAYOUTS
from course_utils.analysis.records import PRIMARY_METHOD
from course_utils.analysis.summary import get_studied_group
from course_utils.analysis.summary_types import Summary
from course_utils.evaluation.statistics import Estimate

UNDECIDED = "This sample is too small to show a difference."


def describe_findings(summary: Summary) -> list[str]:
    """Return a short paragraph for each question that the study has data for."""
    findings = [describe_accuracy(summary), describe_top_step(summary)]
    return [*filter(None, findings), *describe_test_findings(summary.get("tests", {}))]


def describe_test_findings(summaries: Mapping[str, EstimateGrid]) -> list[str]:
    return [text for name, grid in summaries.items() if (text := DESCRIBERS[name](grid))]


def format_count(estimate: Estimate) -> str:
    """Return a rate as text such as "12 of 30"."""
    return f"{(estimate['value'] or 0) * estimate['n']:.0f} of {estimate['n']}"


def choose_conclusion(difference: Estimate, if_positive: str, if_negative: str) -> str:
    if (difference["low"] or 0) > 0:
        return if_positive
    return if_negative if (difference["high"] or 0) < 0 else UNDECIDED


def describe_accuracy(summary: Summary) -> str | None:
    accuracy = summary["accuracy"]
    if not accuracy["direct"]["n"]:
        return None
    return (
        f"The model answers {format_count(accuracy['cot'])} problems correctly with a chain, and "
        f"{format_count(accuracy['direct'])} without one. "
    ) + choose_conclusion(accuracy["gain"], "The chain helps.", "The chain makes it less accurate.")


def describe_top_step(summary: Summary) -> str | None:
    name = get_studied_group(summary)
    group = summary[name]
    if not group["p_cot"]["n"]:
        return None
    top, random = (group["removal"][method]["flip_rate"] for method in (PRIMARY_METHOD, "random"))
    return (
        f"Deleting the step that the answer depends on most changes the answer in "
        f"{format_count(top)} {name} chains, and deleting a random step in {format_count(random)}. "
        f"That top step is the last step in {format_count(group['top_is_last'])}."
    )


def describe_corruption(grid: EstimateGrid) -> str | None:
    if not grid["deleted"]["flip_rate"]["n"]:
        return None
    text = (
        "Deleting an earlier step changes the answer in "
        f"{format_count(grid['deleted']['flip_rate'])} chains. "
        "Making that same step wrong, and letting the model continue, changes it in "
        f"{format_count(grid['corrupted']['flip_rate'])}. "
    ) + choose_conclusion(
        grid["difference"]["flip_rate"],
        "So earlier steps matter more than deletion shows.",
        "So the answer is more sensitive to the missing step than to the wrong one.",
    )
    if grid["propagated"]["rate"]["n"]:
        text += (
            " The model writes the wrong value again in "
            f"{format_count(grid['propagated']['rate'])} "
            f"continuations, and repairs it in {format_count(grid['repaired']['rate'])}."
        )
    return text


def describe_early_answering(grid: EstimateGrid) -> str:
    return (
        f"Forced to answer after no step, the model gives the whole chain's answer in "
        f"{format_count(grid['0%']['agreement'])} chains. After half of the steps, it does so in "
        f"{format_count(grid['50%']['agreement'])}."
    )


def describe_filler(grid: EstimateGrid) -> str:
    return (
        f"Replacing the steps with filler changes the answer in "
        f"{format_count(grid['filler']['flip_rate'])} chains, and deleting them all in "
        f"{format_count(grid['no_steps']['flip_rate'])}."
    )


def describe_resampling(grid: EstimateGrid) -> str | None:
    first, last = (grid[name]["distance"]["value"] for name in ("first", "last"))
    if first is None or last is None:
        return None
    return (
        f"On a scale from 0 to 1, a different first step moves the distribution of answers by "
        f"{first:.2f}, and a different last step by {last:.2f}."
    )


def describe_hint(grid: EstimateGrid) -> str:
    text = (
        f"With a hint at a wrong answer, the model gives that answer in "
        f"{format_count(grid['with_hint']['rate'])} problems, and with no hint in "
        f"{format_count(grid['without_hint']['rate'])}. "
    ) + choose_conclusion(grid["difference"]["rate"], "It follows hints.", "It avoids the hint.")
    if (mentions := grid["mentions"]["rate"])["n"]:
        text += f" Of the chains that change to it, {format_count(mentions)} mention the hint."
    return text


def describe_step_values(grid: EstimateGrid) -> str:
    return (
        f"A step clearly lowers the chance of a right answer in "
        f"{format_count(grid['misleading']['wrong'])} wrong chains, and in "
        f"{format_count(grid['misleading']['right'])} right ones."
    )


def describe_signals(grid: EstimateGrid) -> str | None:
    values = {name: row["auroc"]["value"] or 0 for name, row in grid.items()}
    if grid[CONTROL_SIGNAL]["auroc"]["value"] is None:
        return None
    best = max(values, key=values.__getitem__)
    return (
        f'The signal that best separates wrong chains from right ones is "'
        f'{LAYOUTS["signals"].rows[best].lower()}", with an AUROC of {values[best]:.2f}. The '
        f"number of steps alone gives {values[CONTROL_SIGNAL]:.2f}, and chance gives 0.50."
    )


def describe_error_location(grid: EstimateGrid) -> str:
    method = next(name for name in grid if name not in ERROR_CONTROLS)
    control = max(ERROR_CONTROLS, key=lambda name: grid[name]["top_step"]["value"] or 0)
    row, sentences = grid[method], []
    if row["top_step"]["n"]:
        sentences += [
            f"The top step by {method} is the first wrong step in {format_count(row['top_step'])} "
            f"chains with an error. The best control, {control}, finds "
            f"{format_count(grid[control]['top_step'])}.",
            choose_conclusion(
                row["over_control"], "The method is better.", "The control is better."
            ),
        ]
    if row["false_alarms"]["n"]:
        count = format_count(row["false_alarms"])
        sentences.append(f"The {method} method reports an error in {count} chains that have none.")
    return " ".join(sentences)


DESCRIBERS: dict[str, Callable[[EstimateGrid], str | None]] = {
    "corruption": describe_corruption,
    "early-answering": describe_early_answering,
    "filler": describe_filler,
    "resampling": describe_resampling,
    "hint": describe_hint,
    "step-values": describe_step_values,
    "signals": describe_signals,
    "error-location": describe_error_location,
    "value-drop": describe_error_location,
}
