"""Draw the summary of a test, such as corruption or early answering."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from course_utils.analysis.chain_tests.records import CONTROL_SIGNAL, ERROR_CONTROLS, EstimateGrid
from course_utils.analysis.chain_tests.results import ChainTestResults
from course_utils.analysis.chain_tests.summaries import FRACTIONS
from course_utils.analysis.chain_tests.tables import LAYOUTS, TableLayout
from course_utils.analysis.results import Results
from course_utils.analysis.summary_table import PERCENT
from course_utils.analysis.summary_types import Summary
from course_utils.display.palette import BLUE, GREY, ORANGE
from course_utils.display.plots.estimates import draw_line_with_band, plot_estimates
from course_utils.display.plots.study import get_summary
from course_utils.display.plots.style import get_or_create_axes, set_title
from course_utils.errors import CourseError

CONTROL_ROWS = ("deleted", "no_steps", "without_hint", CONTROL_SIGNAL, *ERROR_CONTROLS)
TABLE_ONLY_ROWS = ("difference", "follows")
CURVE_AXIS_LABELS = {"early-answering": "Mean over chains", "step-values": "P(correct answer)"}


def plot_test(
    results: ChainTestResults | Results | Summary, test: str = "corruption", ax: Axes | None = None
) -> Axes:
    """Draw a test's main measure, with 95% intervals. Controls are grey.

    Args:
        results: A study, a recorded run, its `summary`, or the result of a function such as
            `run_faithfulness_tests`.
        test: The name of a test that `results` has. If it has only one, that one is drawn.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `results` does not have the test.
    """
    summaries: Mapping[str, EstimateGrid]
    if isinstance(results, ChainTestResults):
        summaries, model = results.summary, results.model
    else:
        summary = get_summary(results)
        summaries, model = summary.get("tests", {}), summary["settings"]["model"]
    if test == "corruption" and len(summaries) == 1:
        (test,) = summaries
    if test not in summaries:
        raise CourseError(
            f"These results have the tests {list(summaries)}, and not {test!r}. "
            "Choose one of them, or run the study again with tests=[...]."
        )
    layout = next(layout for layout in LAYOUTS.values() if layout.test == test)
    ax = (draw_curves if test in CURVE_AXIS_LABELS else draw_bars)(summaries[test], layout, ax)
    set_title(ax, model)
    return ax


def draw_bars(grid: EstimateGrid, layout: TableLayout, ax: Axes | None) -> Axes:
    keys = [key for key in layout.rows if key not in TABLE_ONLY_ROWS]
    # A column can be empty, as accuracy is with no gold answers.
    counts = {
        column: sum(grid[k].get(column, {"n": 0})["n"] for k in keys) for column in layout.columns
    }
    column = next((column for column in counts if counts[column]), next(iter(counts)))
    label, format_spec = layout.columns[column]
    keys = [key for key in keys if column in grid[key]]
    ax = plot_estimates(
        {layout.rows[key]: grid[key][column] for key in keys},
        label,
        ax,
        percent=format_spec == PERCENT,
        colours=[GREY if key in CONTROL_ROWS else BLUE for key in keys],
    )
    ax.set_xlim(0, 1.02)
    if column == "auroc":
        ax.axvline(0.5, color="black", linestyle=":", linewidth=1)
        ax.set_xlabel(f"{label} (0.5 is chance)")
    return ax


def draw_curves(grid: EstimateGrid, layout: TableLayout, ax: Axes | None) -> Axes:
    ax = get_or_create_axes(ax, 7, 3.2)
    for (column, (label, _)), color, marker in zip(
        layout.columns.items(), (BLUE, ORANGE), "os", strict=True
    ):
        estimates = [grid[row][column] for row in FRACTIONS]
        label = f"{label}, n = {estimates[0]['n']}"
        draw_line_with_band(ax, [*FRACTIONS.values()], estimates, label, color=color, marker=marker)
    ax.set(xlabel=layout.header, ylabel=CURVE_AXIS_LABELS[layout.test], ylim=(-0.03, 1.03))
    ax.set_xticks([*FRACTIONS.values()])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return ax
