"""The result of tests that were run outside a study."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pandas import DataFrame

from course_utils.analysis.chain_tests.records import EstimateGrid
from course_utils.analysis.chain_tests.summaries import summarize_tests
from course_utils.analysis.chain_tests.tables import build_test_tables
from course_utils.analysis.summary_table import convert_to_dataframes
from course_utils.displayable import Displayable
from course_utils.traces.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class ChainTestResults(Displayable):
    model: str
    traces: list[Trace]
    rows: dict[str, list[Any]]  # by test: a dict for each trace, or None where it does not apply

    def __repr__(self) -> str:
        return f"<{', '.join(self.rows)}: {len(self.traces)} chains, {self.model}>"

    @cached_property
    def summary(self) -> dict[str, EstimateGrid]:
        """Each test's estimates, as in a study's `summary["tests"]`."""
        return summarize_tests(self.rows)

    @property
    def summary_tables(self) -> dict[str, DataFrame]:
        """The tables by name, each with the columns value, low, high and n."""
        return convert_to_dataframes(build_test_tables(self.summary))
