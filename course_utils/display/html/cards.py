"""Render a curve, a study or a comparison as a card: an HTML fragment for a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from course_utils.analysis.chain_tests.results import ChainTestResults
from course_utils.analysis.chain_tests.tables import build_test_tables
from course_utils.analysis.comparison import ComparisonResults
from course_utils.analysis.results import Results
from course_utils.display.findings import describe_test_findings
from course_utils.display.overviews import Block, build_comparison_overview, build_study_overview
from course_utils.display.tables import Table, format_table
from course_utils.templating import render_template

if TYPE_CHECKING:  # its module imports PyTorch
    from course_utils.evaluation.curves import Curve


def render_curve(curve: "Curve") -> str:
    rows = [
        [
            str(target),
            ", ".join(map(str, units)),
            ", ".join(f"{drop:z.2f}" for drop in curve.drops[target]),
        ]
        for target, units in curve.deleted.items()
    ]
    return render_card(
        Table(["Target", "Units deleted, in order", "Drop after each deletion"], rows),
        f"The AUPC of {curve.method} is {curve.aupc:z.2f}. Scored by {curve.model}. "
        "Targets and units count from 0.",
    )


def render_study(study: Results) -> str:
    card = render_card(*build_study_overview(study.summary), "Brackets hold 95% intervals.")
    report_file = getattr(study, "report", None)  # a recorded run has none
    return card + render_report_link(report_file) if report_file and report_file.exists() else card


def render_report_link(report_file: Path) -> str:
    """JupyterLab resolves a link against the notebook's directory, which is the current one."""
    path, url = report_file.resolve(), None
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
        url = quote(path.as_posix())
    return render_template("display/html/templates/report_link.html", path=path, url=url)


def render_test_results(results: ChainTestResults) -> str:
    tables = build_test_tables(results.summary).values()
    return render_card(
        *describe_test_findings(results.summary),
        *(format_table(table) for table in tables if table.rows),
        f"Measured with {results.model}. Brackets hold 95% intervals.",
    )


def render_comparison(comparison: ComparisonResults) -> str:
    return render_card(*build_comparison_overview(comparison))


def render_card(*blocks: Block) -> str:
    """Render paragraphs and tables, in order, with their text escaped."""
    return render_template("display/html/templates/card.html", blocks=blocks)
