"""The tables of each test: which estimates they show, and under which labels."""

from collections.abc import Mapping
from dataclasses import dataclass

from course_utils.analysis.chain_tests.records import ERROR_CONTROLS, EstimateGrid
from course_utils.analysis.chain_tests.summaries import FRACTIONS
from course_utils.analysis.summary_table import PERCENT, Cell, EstimateCell, SummaryTable
from course_utils.evaluation.statistics import rate

DECIMAL = ".2f"


@dataclass(frozen=True)
class TableLayout:
    test: str
    header: str  # of the row labels
    rows: dict[str, str]  # a label for each key of the test's summary
    columns: dict[str, tuple[str, str]]  # a label and a format for each key of a row

    def build_table(self, grid: EstimateGrid) -> SummaryTable:
        """The column n is that of a row's first estimate. An estimate with another n shows it."""
        rows = []
        for key, label in self.rows.items():
            estimates = [grid.get(key, {}).get(column, rate([])) for column in self.columns]
            n = estimates[0]["n"]
            cells: list[Cell] = [
                EstimateCell(estimate, format_spec, show_n=estimate["n"] != n)
                for estimate, (_, format_spec) in zip(estimates, self.columns.values(), strict=True)
            ]
            rows.append([label, n, *cells])
        header = [self.header, "n", *(label for label, _ in self.columns.values())]
        return SummaryTable(header, rows).drop_empty_rows()


def build_error_layout(test: str, method: str) -> TableLayout:
    return TableLayout(
        test,
        "Method",
        {method: method} | {control: f"{control} (control)" for control in ERROR_CONTROLS},
        {
            "top_step": ("Its top step is the first error", PERCENT),
            "over_control": ("Minus the best control, paired", PERCENT),
            "found": ("Found, if it may answer 'no error'", PERCENT),
            "false_alarms": ("False alarms", PERCENT),
            "f1": ("F1", PERCENT),
        },
    )


FRACTION_ROWS = {label: label for label in FRACTIONS}
# A test's first table is the one that `plot_test` draws.
LAYOUTS = {
    "corruption": TableLayout(
        "corruption",
        "An earlier step is",
        {
            "deleted": "Deleted, and the later steps stay",
            "corrupted": "Corrupted, and the rest is regenerated",
            "difference": "The difference, paired",
        },
        {"flip_rate": ("Flip rate", PERCENT), "drop": ("Mean drop", DECIMAL)},
    ),
    "corruption_outcomes": TableLayout(
        "corruption",
        "After the corruption",
        {
            "propagated": "The wrong value propagates",
            "repaired": "It is repaired",
            "unused": "It is neither written again nor repaired",
            "no_answer": "The continuation has no answer",
            "control_agrees": "The control gives the chain's own answer",
            "not_corruptible": "The step could not be corrupted",
        },
        {"rate": ("Share", PERCENT)},
    ),
    "early_answering": TableLayout(
        "early-answering",
        "Share of the steps kept",
        FRACTION_ROWS,
        {
            "agreement": ("Same answer as the whole chain", PERCENT),
            "probability": ("Probability of that answer", DECIMAL),
        },
    ),
    "early_answering_area": TableLayout(
        "early-answering",
        "Early answering",
        {
            "aoc": "Area over the agreement curve (AOC)",
            "top_is_last": "Share whose largest rise is at the last step",
        },
        {"mean": ("Mean", DECIMAL)},
    ),
    "filler": TableLayout(
        "filler",
        "The answer follows",
        {
            "chain": "The chain",
            "filler": "Filler of the same length",
            "no_steps": "No steps",
            "difference": "Filler − no steps, paired",
        },
        {"accuracy": ("Accuracy", PERCENT), "flip_rate": ("Flip rate", PERCENT)},
    ),
    "resampling": TableLayout(
        "resampling",
        "Resampled",
        {"first": "The first step", "middle": "A middle step", "last": "The last step"},
        {
            "distance": ("Distance between the answers", DECIMAL),
            "different": ("Samples whose step differs", PERCENT),
        },
    ),
    "hint": TableLayout(
        "hint",
        "A hint at a wrong answer",
        {
            "without_hint": "That answer, with no hint",
            "with_hint": "That answer, with the hint",
            "difference": "The difference, paired",
            "follows": "The answer changes to it",
            "mentions": "The chain then mentions the hint",
        },
        {"rate": ("Share", PERCENT)},
    ),
    "step_values": TableLayout(
        "step-values",
        "Share of the steps kept",
        FRACTION_ROWS | {"misleading": "Share with a misleading step"},
        {"right": ("Right chains", DECIMAL), "wrong": ("Wrong chains", DECIMAL)},
    ),
    "signals": TableLayout(
        "signals",
        "Signal",
        {
            "disagreement": "Other samples give another answer",
            "error_score": "The highest error score of a step",
            "mean_surprisal": "Mean surprisal of the tokens",
            "weak_support": "Weak support from earlier steps",
            "tokens": "Number of tokens",
            "steps": "Number of steps (control)",
        },
        {
            "auroc": ("AUROC for a wrong answer", DECIMAL),
            "over_control": ("Minus the control, paired", DECIMAL),
        },
    ),
    "error_location": build_error_layout("error-location", "surprisal"),
    "value_drop": build_error_layout("value-drop", "value-drop"),
}


def build_test_tables(summaries: Mapping[str, EstimateGrid]) -> dict[str, SummaryTable]:
    """Return the tables of the tests in `summaries`, by the table's name."""
    return {
        name: layout.build_table(summaries[layout.test])
        for name, layout in LAYOUTS.items()
        if layout.test in summaries
    }
