"""Render a study's report and a comparison's report, each as one self-contained HTML page.

Matplotlib is slow to import, so it is imported only when a report is rendered.
"""

import base64
import io
from collections.abc import Callable
from functools import partial

from course_utils.analysis.chain_tests.tables import LAYOUTS
from course_utils.analysis.comparison import ComparisonResults
from course_utils.analysis.records import (
    PRIMARY_METHOD,
    Record,
    get_definition_notice,
    read_attributions,
)
from course_utils.analysis.summary import get_studied_group
from course_utils.analysis.summary_types import Summary
from course_utils.display.findings import describe_findings
from course_utils.display.html.chain import render_attribution
from course_utils.display.html.difference import show_difference
from course_utils.display.overviews import (
    ComparisonMeasure,
    build_comparison_sections,
    describe_counts,
    format_study_tables,
)
from course_utils.display.tables import format_estimate
from course_utils.templating import render_template
from course_utils.traces.trace import Trace

EXAMPLES_PER_GROUP = 3  # the first ones, so that they are not cherry-picked
CORRECTNESS_BY_GROUP = {"Right": True, "Wrong": False, "Ungraded": None}


def render_study_report(summary: Summary, records: list[Record]) -> str:
    from course_utils.display.plots import study as study_plots
    from course_utils.display.plots.chain_tests import plot_test

    group_name = get_studied_group(summary)
    # The plots read the "right" group. A study with no gold answers shows "ungraded" there.
    plotted_summary = {**summary, "right": summary[group_name]}
    unanswered = [record for record in records if record.get("answer", "") is None]
    return render_template(
        "display/html/templates/report.html",
        summary=summary,
        group_name=group_name,
        primary_method=PRIMARY_METHOD,
        notice=get_definition_notice(summary["settings"]),
        counts_description=describe_counts(summary["counts"]),
        findings=describe_findings(summary),
        test_layouts=LAYOUTS,
        plot_test=plot_test,
        corruption_examples=render_corruption_examples(records),
        tables=format_study_tables(summary),
        format_estimate=format_estimate,
        plots=study_plots,
        render_plot=partial(render_plot_as_data_url, plotted_summary),
        examples={
            heading: render_examples(records, is_correct)
            for heading, is_correct in CORRECTNESS_BY_GROUP.items()
        },
        unanswered_records=unanswered[:EXAMPLES_PER_GROUP],
        failed_records=[record for record in records if record["error"]],
    )


def render_examples(records: list[Record], is_correct: bool | None) -> list[tuple[Record, str]]:
    """Return the first attributed records whose `correct` is `is_correct`, with their HTML."""
    matching = [
        record for record in records if record.get("methods") and record["correct"] is is_correct
    ]
    return [
        (record, render_attribution(read_attributions(record)[PRIMARY_METHOD]))
        for record in matching[:EXAMPLES_PER_GROUP]
    ]


def render_corruption_examples(records: list[Record]) -> list[tuple[Record, str]]:
    """Return the first records that have a corrupted chain, with its HTML."""
    examples = []
    for record in records:
        if contrast := (record.get("tests", {}).get("corruption") or {}).get("contrast"):
            view = show_difference(Trace.from_dict(record["trace"]), contrast["continuation"])
            examples.append((record, view.html))
        if len(examples) == EXAMPLES_PER_GROUP:
            break
    return examples


def render_comparison_report(comparison: ComparisonResults) -> str:
    from course_utils.display.plots.comparison import plot_comparison

    def render_plot(measure: ComparisonMeasure) -> str:
        height = 3.5 if measure == "by-length" else 1.1 + 0.35 * len(comparison.studies)
        return render_plot_as_data_url(comparison, plot_comparison, 8, height, what=measure)

    return render_template(
        "display/html/templates/comparison.html",
        comparison=comparison,
        sections=build_comparison_sections(comparison),
        render_plot=render_plot,
    )


def render_plot_as_data_url(
    data: object,
    plot_function: Callable[..., object],
    width_inches: float,
    height_inches: float,
    **plot_options: object,
) -> str:
    """Call `plot_function(data, ax=...)` on a new figure, and return the PNG as a data URL."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width_inches, height_inches), dpi=130, layout="constrained")
    plot_function(data, ax=figure.add_subplot(), **plot_options)
    figure.savefig(buffer := io.BytesIO(), format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
