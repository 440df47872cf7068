"""A record as flat rows: one for its problem, and one for each step."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypedDict, cast
from zlib import crc32

import numpy as np
from pandas import DataFrame

from course_utils.analysis.records import (
    PRIMARY_METHOD,
    Record,
    compute_all_target_aupc,
    read_attributions,
)
from course_utils.evaluation.structure import concentration
from course_utils.problems.answer_types import LETTERS, find_option_letters

TEXT_COLUMNS = ("question", "gold", "answer", "response", "error", "no_answer_reason", "text")
COPIED_FIELDS = (
    *("id", "model", "question", "gold", "answer", "correct", "cut_off", "forced"),
    *("n_steps", "n_tokens", "p_cot", "p_no_cot", "error", "no_answer_reason"),
)
CONCENTRATION_COLUMNS = ("entropy", "top_share", "steps_for_80_percent")


class ProblemRow(TypedDict):
    """A value that does not apply is None. A recorded run omits `TEXT_COLUMNS`.

    Each method adds METHOD_top_step, METHOD_drop and METHOD_flipped, and in a trial METHOD_aupc
    and METHOD_aupc_all_targets.
    """

    id: str
    model: str
    question: str
    gold: str | None
    answer: str | None
    correct: bool | None
    cut_off: bool | None
    forced: bool | None
    n_steps: int | None
    n_tokens: int | None
    p_cot: float | None
    p_no_cot: float | None
    error: str | None
    no_answer_reason: str | None
    response: str | None
    direct_correct: bool | None
    gold_digest: int | None
    chance: float  # the accuracy of a uniform guess
    entropy: float | None
    top_share: float | None
    steps_for_80_percent: int | None
    top_is_last: bool | None


class StepRow(TypedDict):
    """Each method adds the step's score for the answer, under `get_step_column(method)`."""

    id: str
    correct: bool | None
    step: int
    position: float
    text: str
    label: str | None
    share: float | None  # of the sum of the primary method's absolute step scores


def build_problem_row(record: Record) -> ProblemRow:
    row: dict[str, Any] = {key: record.get(key) for key in COPIED_FIELDS}
    row["response"] = record.get("trace", {}).get("response")
    row["direct_correct"] = direct["correct"] if (direct := record.get("direct")) else None
    # It is equal across translations, and distinguishes two files' problems with the same id.
    row["gold_digest"] = crc32(str(record["gold"] or record["question"]).encode())
    row["chance"] = compute_chance_accuracy(record)
    row |= dict.fromkeys((*CONCENTRATION_COLUMNS, "top_is_last"))
    if record.get("methods"):
        result = read_attributions(record)[PRIMARY_METHOD]
        row |= asdict(concentration(result))
        row["top_is_last"] = result.top_step == record["n_steps"] - 1
    for name, entry in record.get("methods", {}).items():
        row[f"{name}_top_step"] = entry["top_step"]
        row[f"{name}_drop"] = entry["removal"]["drop"]
        row[f"{name}_flipped"] = entry["removal"]["flipped"]
        if "trial" in entry:
            row[f"{name}_aupc"] = float(np.mean(entry["trial"]["curve"]))
        if (aupc := compute_all_target_aupc(entry)) is not None:
            row[f"{name}_aupc_all_targets"] = aupc
    return cast(ProblemRow, row)


def compute_chance_accuracy(record: Record) -> float:
    answer_type = record.get("trace", {}).get("answer_type")
    if answer_type == "choice":
        return 1 / len(find_option_letters(record["question"]) or LETTERS)
    return 0.5 if answer_type == "boolean" else 0.0


def get_step_column(method: str) -> str:
    """Return a method's column in the step table. No function's name contains a space."""
    return f"{method} score" if method in (*StepRow.__annotations__, *TEXT_COLUMNS) else method


def build_step_rows(record: Record) -> list[StepRow]:
    """Return a row for each step, or no rows if the record has no attribution."""
    if not record.get("methods"):
        return []
    results = read_attributions(record)
    trace, sizes = results[PRIMARY_METHOD].trace, np.abs(results[PRIMARY_METHOD].step_scores)
    scores = {
        get_step_column(name): [
            float(score) if is_measured else None
            for score, is_measured in zip(
                each.step_scores, each.measured[trace.n_inputs : -1], strict=True
            )
        ]
        for name, each in results.items()
    }
    rows = [
        {
            "id": record["id"],
            "correct": record["correct"],
            "step": step,
            "position": (step + 1) / len(sizes),
            "text": text,
            "label": trace.labels[step] if trace.labels else None,
            "share": float(sizes[step] / sizes.sum()) if sizes.any() else None,
            **{column: values[step] for column, values in scores.items()},
        }
        for step, text in enumerate(trace.steps)
    ]
    return cast(list[StepRow], rows)


def get_column_values(rows: Sequence[Mapping[str, Any]], column: str) -> list[Any]:
    """Return each row's value in `column`, or None for a row that lacks the column."""
    return [row.get(column) for row in rows]


def build_dataframe(rows: Sequence[Mapping[str, Any]]) -> DataFrame:
    """Boolean columns get pandas' nullable type, so that they can be averaged and negated."""
    frame = DataFrame(rows)
    boolean_columns = [key for key in frame if any(isinstance(row.get(key), bool) for row in rows)]
    return frame.astype(dict.fromkeys(boolean_columns, "boolean"))
