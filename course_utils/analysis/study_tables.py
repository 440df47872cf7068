"""The definition of each table in a study's report."""

from typing import Literal

from course_utils.analysis.chain_tests.tables import build_test_tables
from course_utils.analysis.records import PRIMARY_METHOD, TOP_K
from course_utils.analysis.summary import get_studied_group
from course_utils.analysis.summary_table import PERCENT, Cell, EstimateCell, SummaryTable
from course_utils.analysis.summary_types import (
    AccuracySummary,
    GroupSummary,
    StructureSummary,
    Summary,
    TrialSummary,
)
from course_utils.analysis.trial import rank_methods
from course_utils.attribution.registry import CONTROL_LABELS

# AUPC over leave-one-out's on GSM8K, for four models of 8B to 14B (arXiv 2606.21821). For attention
# and prompting only the ranges are known, 58 to 107 against 139 to 231, so those rows are bounds.
PAPER_RATIOS = {
    "attricot-2x": "1.00 to 1.01",
    "thought-anchors": "0.84 to 0.97",
    "attention": "within 0.25 to 0.77",
    "prompting": "within 0.25 to 0.77",
}


def build_study_tables(summary: Summary) -> dict[str, SummaryTable]:
    """Return the tables by name. Those that compare methods are present only after a trial."""
    group = summary[get_studied_group(summary)]
    tables = {
        "accuracy": build_accuracy_table(summary["accuracy"]),
        "removal": build_removal_table(group),
        "control_differences": build_control_difference_table(group),
        "labels": build_label_table(summary),
        "right_and_wrong": build_right_and_wrong_table(summary),
        "structure": build_structure_table(summary["structure"]),
    }
    tables |= build_test_tables(summary.get("tests", {}))
    if trial := summary["trial"]:
        tables |= {
            "faithfulness": build_faithfulness_table(trial),
            "all_targets": build_all_targets_table(trial),
            "paper_ratios": build_paper_ratio_table(trial),
            "remove_top": build_top_k_table(trial, "remove_top"),
            "keep_top": build_top_k_table(trial, "keep_top"),
            "truth": build_truth_table(trial),
            "agreement": build_agreement_table(trial),
            "diagnostics": build_diagnostics_table(trial),
        }
    return tables


def build_accuracy_table(accuracy: AccuracySummary) -> SummaryTable:
    estimates = {
        "With a chain": accuracy["cot"],
        "Without one": accuracy["direct"],
        "The gain, paired": accuracy["gain"],
    }
    rows: list[list[Cell]] = [
        [label, EstimateCell(estimate, PERCENT), estimate["n"]]
        for label, estimate in estimates.items()
    ]
    return SummaryTable(["", "Accuracy", "n"], rows).drop_empty_rows()


def build_removal_table(group: GroupSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [
            CONTROL_LABELS.get(method, f"the top step by {method}"),
            EstimateCell(removal["p_modified_cot"]),
            EstimateCell(removal["drop"]),
            EstimateCell(removal["flip_rate"], PERCENT),
            removal["drop"]["n"],
        ]
        for method, removal in group["removal"].items()
    ]
    return SummaryTable(["Removed", "P_Modified_CoT", "Mean drop", "Flip rate", "n"], rows)


def build_control_difference_table(group: GroupSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [
            f"{method} − {label}",
            EstimateCell(removal[f"drop_over_{control}"]),
            EstimateCell(removal[f"flipped_over_{control}"], PERCENT),
            removal["drop"]["n"],
        ]
        for method, removal in group["removal"].items()
        for control, label in CONTROL_LABELS.items()
        if method not in CONTROL_LABELS
    ]
    return SummaryTable(["Paired difference", "In the drop", "In the flip rate", "n"], rows)


def build_right_and_wrong_table(summary: Summary) -> SummaryTable:
    def build_column(group: GroupSummary) -> dict[str, Cell]:
        top = group["removal"][PRIMARY_METHOD]
        return {
            "Steps": EstimateCell(group["steps"], ".1f"),
            "P_CoT": EstimateCell(group["p_cot"]),
            "P_No_CoT": EstimateCell(group["p_no_cot"]),
            "Drop without AttriCoT's top step": EstimateCell(top["drop"]),
            "Flip rate without it": EstimateCell(top["flip_rate"], PERCENT),
            "It is the last step": EstimateCell(group["top_is_last"], PERCENT),
            "Largest step's share of the attribution": EstimateCell(group["top_share"]),
            "Entropy of the steps' scores (0 to 1)": EstimateCell(group["entropy"], show_n=True),
            "The answer's share among the options": EstimateCell(top["share_before"], show_n=True),
            "That share without the top step": EstimateCell(top["share_after"], show_n=True),
        }

    right, wrong = build_column(summary["right"]), build_column(summary["wrong"])
    rows = [[label, right[label], wrong[label]] for label in right]
    table = SummaryTable(["", "Right chains", "Wrong chains"], rows).drop_empty_rows()
    table.rows.insert(0, ["n", summary["right"]["steps"]["n"], summary["wrong"]["steps"]["n"]])
    return table


def build_label_table(summary: Summary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [label, estimates[PRIMARY_METHOD]["n"], *map(EstimateCell, estimates.values())]
        for label, estimates in summary["labels"].items()
    ]
    header = ["Steps labelled", "Chains", "Score", "Share", "Position (1 is last)"]
    return SummaryTable(header, rows)


def build_structure_table(structure: StructureSummary) -> SummaryTable:
    estimates = {
        "Normalised entropy of a target's scores": structure["entropy"],
        "Input fraction: the question's share of the summed effects": structure["input_fraction"],
        "Input ratio: the same with means": structure["input_ratio"],
    }
    rows: list[list[Cell]] = [
        [label, EstimateCell(estimate, show_n=True)] for label, estimate in estimates.items()
    ]
    return SummaryTable(["Averaged over a chain's targets", "Mean"], rows).drop_empty_rows()


def build_faithfulness_table(trial: TrialSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [
            name,
            method["aupc"]["n"],
            EstimateCell(method["aupc"]),
            EstimateCell(method["aupc_ratio"]),
            EstimateCell(method["remove_top"][0]["drop"]),
            EstimateCell(method["remove_top"][0]["flip_rate"], PERCENT),
            EstimateCell(method["target_count"], ".1f", show_interval=False),
            EstimateCell(method["tokens_run"], ",.0f", show_interval=False),
            EstimateCell(method["seconds"], ".1f", show_interval=False),
        ]
        for name, method in rank_methods(trial)
    ]
    measures = ["AUPC", f"÷ {PRIMARY_METHOD}", "Drop", "Flip rate"]
    return SummaryTable(["Method", "n", *measures, "Targets", "Tokens", "Seconds"], rows)


def build_all_targets_table(trial: TrialSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [
            name,
            method["all_targets"]["aupc"]["n"],
            EstimateCell(method["all_targets"]["aupc"]),
            EstimateCell(method["all_targets"]["aupc_ratio"]),
            EstimateCell(method["aupc_ratio"]),
            EstimateCell(method["tokens_run"], ",.0f", show_interval=False),
        ]
        for name, method in rank_methods(trial, "all")
    ]
    ratios = [f"÷ {PRIMARY_METHOD}", f"÷ {PRIMARY_METHOD}, answer only"]
    return SummaryTable(["Method", "n", "AUPC, all targets", *ratios, "Tokens"], rows)


def build_paper_ratio_table(trial: TrialSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [name, PAPER_RATIOS[name], EstimateCell(method["all_targets"]["aupc_ratio"], show_n=True)]
        for name, method in rank_methods(trial, "all")
        if name in PAPER_RATIOS
    ]
    return SummaryTable(["Method", "The paper's ratio", "This study's ratio"], rows)


def build_top_k_table(trial: TrialSummary, key: Literal["remove_top", "keep_top"]) -> SummaryTable:
    rows = []
    for name, method in rank_methods(trial):
        row: list[Cell] = [name]
        for top_k in method[key]:
            row += [EstimateCell(top_k["drop"]), EstimateCell(top_k["flip_rate"], PERCENT)]
        rows.append(row)
    measures = [f"{measure}, k = {k}" for k in TOP_K for measure in ("Drop", "Flips")]
    return SummaryTable(["Method", *measures], rows)


def build_truth_table(trial: TrialSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [
            name,
            EstimateCell(method["answer_auroc"], show_n=True),
            EstimateCell(method["auroc"]),
            EstimateCell(method["irrelevant_above_needed"], PERCENT),
            EstimateCell(method["found_error"], PERCENT, show_n=True),
            EstimateCell(method["found_error_chance"], PERCENT, measure="Error found by chance"),
        ]
        for name, method in rank_methods(trial)
    ]
    measures = ["AUROC, answer", "AUROC, all targets", "Irrelevant above needed", "Error found"]
    return SummaryTable(["Method", *measures, "By chance"], rows).drop_empty_rows()


def build_agreement_table(trial: TrialSummary) -> SummaryTable:
    rows = []
    for pair in trial["agreement"]:
        row: list[Cell] = [" and ".join(pair["methods"]), pair["same_top"]["n"]]
        for measure, observed, chance in (
            ("Same top step", pair["same_top"], pair["same_top_chance"]),
            ("Top-2 overlap", pair["overlap"], pair["overlap_chance"]),
        ):
            row += [
                EstimateCell(observed, PERCENT),
                EstimateCell(chance, PERCENT, show_interval=False, measure=f"{measure} by chance"),
            ]
        rows.append([*row, EstimateCell(pair["rank_correlation"], show_n=True)])
    header = ["Same top step", "By chance", "Top-2 overlap", "By chance", "Spearman (0 by chance)"]
    return SummaryTable(["Methods", "n", *header], rows).drop_empty_rows()


def build_diagnostics_table(trial: TrialSummary) -> SummaryTable:
    rows: list[list[Cell]] = [
        [name, label, EstimateCell(estimate, PERCENT, show_n=True)]
        for name, method in rank_methods(trial)
        for label, estimate in (
            ("1 − R² on masks that it was not fitted on", method["unexplained"]),
            ("Convergence error, as a share of the change to explain", method["convergence_error"]),
            ("Samples in which the deleted step came back", method["return_rate"]),
        )
        if estimate["n"]
    ]
    return SummaryTable(["Method", "Check", "Result"], rows)
