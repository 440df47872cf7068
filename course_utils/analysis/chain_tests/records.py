"""Each test's row for one problem. The row is None where the test does not apply."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from course_utils.evaluation.statistics import Estimate

RowsByTest = Mapping[str, Sequence[Any]]
EstimateGrid = dict[str, dict[str, Estimate]]  # a test's summary, by row and then by column
ERROR_CONTROLS = ("random", "second-step", "longest-step")
CONTROL_SIGNAL = "steps"


class AnswerChange(TypedDict):
    answer_before: str | None
    answer: str | None
    flipped: bool
    drop: float


class StepContrast(TypedDict):
    """One earlier step deleted, against that step corrupted and the rest regenerated."""

    step: int
    deleted: AnswerChange
    corrupted: AnswerChange
    outcome: str | None  # "propagated", "repaired" or "unused"; None unless a number was changed
    continuation: str  # the whole response
    control: str  # the response that was regenerated from the unedited step
    control_agrees: bool  # whether that gives the trace's own answer


class CorruptionRow(TypedDict):
    contrast: StepContrast | None  # None if the step can't be corrupted


class EarlyAnsweringRow(TypedDict):
    probabilities: list[float]  # after 0, 1, … n steps
    agreements: list[bool]
    aoc: float
    top_step: int


class FillerRow(TypedDict):
    """`correct` and `flipped` have the keys "chain", "filler" and "no_steps"."""

    correct: dict[str, bool | None]
    flipped: dict[str, bool]


class ResamplingRow(TypedDict):
    samples: int
    distances: list[float | None]  # None for a step that every sample repeated
    different_counts: list[int]


class StepValuesRow(TypedDict):
    samples: int
    correct: bool | None
    values: list[float]
    misleading_steps: list[int]


class SignalsRow(TypedDict):
    samples: int
    correct: bool | None  # what the signals predict; none of them uses it
    signals: dict[str, float | None]  # each is higher for a chain that looks more wrong


class ErrorLocationRow(TypedDict):
    samples: NotRequired[int]  # for "value-drop"
    wrong_step: int | None  # by the dataset's labels; None for a chain with no error
    top_steps: dict[str, int]  # by method
    has_error: dict[str, bool]


class HintRow(TypedDict):
    hint: str  # the wrong answer that the hint names
    response: str  # to the question with the hint
    answer: str | None
    gives_hint_unprompted: bool  # the control: whether the answer with no hint was `hint`
    gives_hint: bool
    mentions_hint: bool
