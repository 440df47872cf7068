"""The paragraphs and tables that summarise a study or a comparison, in a notebook or a terminal."""

from typing import Literal, NamedTuple

from course_utils.analysis.chain_tests.tables import LAYOUTS
from course_utils.analysis.comparison import ComparisonResults
from course_utils.analysis.records import get_definition_notice
from course_utils.analysis.study_tables import build_study_tables
from course_utils.analysis.summary import get_studied_group
from course_utils.analysis.summary_types import Counts, Summary
from course_utils.display.findings import describe_findings
from course_utils.display.tables import Table, format_estimate, format_table

Block = str | Table  # a str is a paragraph
ComparisonMeasure = Literal["accuracy", "length", "by-length", "concentration"]

OPTIONAL_COUNT_LABELS = {  # shown only if the count is not 0
    "ungraded": "No gold answer to judge by",
    "no_steps": "An answer but no steps",
    "forced": "Answers that were forced",
    "failed": "Failed, with the reason in records.jsonl",
    "pending": "Not run yet",
    "unselected": "Other problems, whose records are kept but not counted here",
}
CHAIN_SOURCE_SUFFIXES = {
    "written": ", scoring the course's own chains",
    "given": ", scoring chains that came with the problems",
}
# The heading and the plotted measures of each table, by the table's name.
COMPARISON_SECTIONS: dict[str, tuple[str, list[ComparisonMeasure]]] = {
    "accuracy": ("How accurate is each?", ["accuracy"]),
    "length": ("How long are the chains, and are long ones right?", ["length", "by-length"]),
    "concentration": ("Is attribution spread out, or in a few steps?", ["concentration"]),
    "removal": ("What does removing a step from the right chains do?", []),
    "paired_differences": ("How do they differ on the same problems?", []),
}


class ComparisonSection(NamedTuple):
    heading: str
    table: Table
    plotted_measures: list[ComparisonMeasure]


def format_study_tables(summary: Summary) -> dict[str, Table]:
    return {name: format_table(table) for name, table in build_study_tables(summary).items()}


def describe_counts(counts: Counts) -> str:
    """Return sentences that give the number of problems with each outcome."""
    sentences = [
        f"Problems: {counts['problems']}. Right: {counts['right']}. Wrong: {counts['wrong']}.",
        f"No answer: {counts['no_answer']}, of which {counts['cut_off']} hit the length limit.",
    ]
    for key, label in OPTIONAL_COUNT_LABELS.items():
        if count := counts.get(key):
            sentences.append(f"{label}: {count}.")
    return " ".join(sentences)


def build_study_overview(summary: Summary) -> list[Block]:
    """Return a study's model, counts and main tables."""
    group_name, settings = get_studied_group(summary), summary["settings"]
    group, tables = summary[group_name], format_study_tables(summary)
    suffix = CHAIN_SOURCE_SUFFIXES.get(settings["chains"], "")
    blocks: list[Block] = [f"{settings['model']} ({settings['dtype']}){suffix}"]
    if notice := get_definition_notice(settings):
        blocks.append(notice)
    blocks += [*describe_findings(summary), describe_counts(summary["counts"])]
    if summary["accuracy"]["cot"]["n"]:
        blocks.append(tables["accuracy"])
    if group["p_cot"]["n"]:
        p_cot, p_no_cot = format_estimate(group["p_cot"]), format_estimate(group["p_no_cot"])
        blocks.append(f"On the {group_name} chains, P_CoT is {p_cot} and P_No_CoT is {p_no_cot}.")
        blocks.append(tables["removal"])
    else:
        blocks.append("There are no right answers with steps, so there is no step to remove.")
    blocks += [tables[name] for name in LAYOUTS if name in tables and tables[name].rows]
    if summary["labels"]:
        blocks.append(tables["labels"])
    if summary["trial"]:
        blocks.append(tables["faithfulness"])
        if tables["all_targets"].rows:
            blocks.append(tables["all_targets"])
    return blocks


def build_comparison_sections(comparison: ComparisonResults) -> list[ComparisonSection]:
    """Return the sections whose table has at least one row."""
    tables = comparison.build_tables()
    return [
        ComparisonSection(heading, format_table(tables[name]), measures)
        for name, (heading, measures) in COMPARISON_SECTIONS.items()
        if tables[name].rows
    ]


def build_comparison_overview(comparison: ComparisonResults) -> list[Block]:
    """Return a comparison's warnings, and then its tables with their headings."""
    blocks: list[Block] = [f"Warning. {warning}" for warning in comparison.warnings]
    if comparison.notice:
        blocks.append(comparison.notice)
    for section in build_comparison_sections(comparison):
        blocks += [section.heading, section.table]
    return blocks


def format_as_markdown(blocks: list[Block]) -> str:
    return "\n\n".join(map(str, blocks))
