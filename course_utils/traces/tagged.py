"""R1's published traces, divided into the sentences that Thought Anchors tagged and resampled."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from course_utils.problems.published import convert_r1_row, read_r1_rows
from course_utils.problems.tables import Row
from course_utils.traces.parsing import Unit
from course_utils.traces.trace import Trace

if TYPE_CHECKING:
    from pandas import DataFrame

# Our name for each published score.
SCORE_COLUMNS = {"step_value": "accuracy", "resampling": "counterfactual_importance_kl"}


@dataclass(frozen=True)
class TaggedTrace:
    id: str
    trace: Trace  # its first steps are the published sentences, and the rest are its summary's
    rows: list[dict[str, Any]]  # one for each published sentence


def load_r1_sentences(path: str | Path | None = None) -> "DataFrame":
    """Load the sentences of R1-Distill's thinking, with their published tags and scores.

    docs/data.md describes the columns.

    Args:
        path: A local copy of "r1-traces", to read instead of the Hub.

    Returns:
        A row for each sentence, with its text.

    Raises:
        CourseError: If the traces can't be downloaded, or a trace lacks its sentences.
    """
    import pandas

    return pandas.DataFrame(
        row | {"text": text}
        for tagged in load_tagged_traces(path)
        for row, text in zip(tagged.rows, tagged.trace.steps, strict=False)
    )


def load_tagged_traces(path: str | Path | None) -> list[TaggedTrace]:
    rows = read_r1_rows(Path(path).expanduser() if path else None, with_sentences=True)
    return list(map(build_tagged_trace, rows))


def build_tagged_trace(row: Row) -> TaggedTrace:
    problem = convert_r1_row(row)
    trace = Trace.from_given_chain(problem)
    if not all(isinstance(cells, dict) for cells in row["sentences"]):
        raise row.build_error("needs a list of objects for 'sentences', as in docs/data.md.")
    sentences = [
        Row(cells, f"{row.location}, sentence {index}")
        for index, cells in enumerate(row["sentences"])
    ]
    units = locate_sentences(trace.response, sentences)
    summary = [unit for unit in trace.layout.steps if unit.start >= units[-1].end]
    layout = replace(trace.layout, steps=(*units, *summary))
    rows = [
        {
            "id": problem.id,
            "correct": row["is_correct"].lower() == "true",
            "sentence": index,
            "position": (index + 1) / len(sentences),
            "tag": sentence["function_tags"][0],
            **{name: read_score(sentence, column) for name, column in SCORE_COLUMNS.items()},
        }
        for index, sentence in enumerate(sentences)
    ]
    return TaggedTrace(problem.id, trace.with_units(trace.question_units, layout), rows)


def locate_sentences(response: str, sentences: list[Row]) -> list[Unit]:
    """The published texts differ from the response in their whitespace."""
    units: list[Unit] = []
    for sentence in sentences:
        words = map(re.escape, sentence.require_text("chunk").split())
        pattern = re.compile(r"\s*".join([*words, ""]))
        if not (match := pattern.search(response, units[-1].end if units else 0)):
            raise sentence.build_error("is not in the trace, after the sentence before it.")
        units.append(Unit(match.start(), match.start(), match.end()))
    return units


def read_score(sentence: Row, column: str) -> float:
    try:
        return float(sentence.require_text(column))
    except ValueError:
        raise sentence.build_error(
            f"needs a number for {column!r}, not {sentence[column]!r}."
        ) from None
