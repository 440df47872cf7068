"""Load chains that come with their problems, as traces."""

from collections.abc import Mapping
from pathlib import Path

from course_utils.errors import reject_unknown_options
from course_utils.problems import ProblemSource, load_problems
from course_utils.traces.trace import MAX_UNITS, Trace


@reject_unknown_options
def load_traces(
    name: ProblemSource,
    *,
    max_units: int = MAX_UNITS,
    limit: int | None = None,
    path: str | Path | None = None,
    language: str | None = None,
    chain_language: str | None = None,
    sample_seed: int | None = None,
    columns: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    index_base: int | None = None,
    decimal_separator: str | None = None,
) -> list[Trace]:
    """Load chains that another model wrote. See docs/data.md.

    Args:
        name: "reveal", "processbench", "r1-traces", or a file or table that has a response column.
        max_units: A chain with more units has adjacent sentences merged.
        limit: The maximum number of traces. A larger limit extends the same list.
        path: A local copy of the named dataset, to read instead of the Hub.
        language: For a table: the language of the questions in rows that name none.
        chain_language: For a table: the language of the responses in rows that name none.
        sample_seed: Seeds the stratified order of a named dataset.
        columns: For a table: maps a column to a role, or to None to ignore the column.
        sheet: For an .xlsx file with several tables: the name of the sheet to read.
        index_base: For a table whose gold answers are option indices: 0 or 1.
        decimal_separator: For a table: "." or ",", as used in its gold answers.

    Returns:
        A trace for each problem.

    Raises:
        CourseError: If `load_problems` rejects the source, or a problem has no response.
    """
    problems = load_problems(
        name,
        limit=limit,
        path=path,
        language=language,
        chain_language=chain_language,
        sample_seed=sample_seed,
        columns=columns,
        sheet=sheet,
        index_base=index_base,
        decimal_separator=decimal_separator,
    )
    return [Trace.from_given_chain(problem, max_units=max_units) for problem in problems]
