"""Arguments that are one trace or a list of traces."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from course_utils.errors import CourseError
from course_utils.traces.trace import Trace


def list_traces(trace: Trace | Iterable[Trace]) -> list[Trace]:
    traces = list(trace) if isinstance(trace, Iterable) else [trace]
    for item in traces:
        if not isinstance(item, Trace):
            raise CourseError(
                f"trace must be a Trace or a list of them, got {type(item).__name__}. "
                "Make one with cu.generate or cu.Trace.from_text."
            )
    return traces


@contextmanager
def name_trace_in_errors(index: int, trace_count: int) -> Iterator[None]:
    """Add `index` to a CourseError's message, if there are several traces."""
    try:
        yield
    except CourseError as error:
        if trace_count == 1:
            raise
        raise CourseError(f"The trace at index {index}: {error}") from error
