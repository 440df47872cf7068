"""A question with its gold answer, and any chain that comes with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from course_utils.errors import CourseError
from course_utils.problems.answer_types import ANSWER_TYPES, LETTERS, find_option_letters
from course_utils.problems.answers import infer_answer_type
from course_utils.problems.numerals import validate_language


@dataclass(frozen=True)
class WrittenChain:
    """A solution that the course wrote, not a model.

    Units are numbered as in a trace: the question's sentences, the steps, then the answer.
    """

    text: str
    parents: tuple[tuple[int, ...], ...]  # for each step and the answer, the units that it uses
    irrelevant_steps: tuple[int, ...] = ()  # indices among the steps
    wrong_step: int | None = None  # where the planted error is, as an index among the steps


@dataclass(frozen=True)
class GivenChain:
    """Another model's response. A study scores it, and generates none."""

    text: str
    author: str = ""
    labels: tuple[str | None, ...] = ()  # the dataset's verdict on each step
    language: str | None = None  # of the text, if it differs from the question's

    @property
    def wrong_step(self) -> int | None:
        """The index of the first step that is labelled incorrect, or contradicts its evidence."""
        verdicts = (re.search("(?i)incorrect|contradict", label or "") for label in self.labels)
        return next((index for index, is_wrong in enumerate(verdicts) if is_wrong), None)


@dataclass(frozen=True)
class Problem:
    """A question and its gold answer.

    Raises:
        CourseError: If the question is empty, or `answer_type` or `language` is unknown.
    """

    id: str
    question: str
    answer: str | None  # None where it isn't known
    answer_type: str = ""  # a key of ANSWER_TYPES; inferred from the answer if left out
    language: str = "en"
    chain: WrittenChain | None = None
    given: GivenChain | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", str(self.id))
        if self.answer is not None:
            object.__setattr__(self, "answer", str(self.answer))
        object.__setattr__(self, "answer_type", self.answer_type or self._infer_answer_type())
        if not self.question.strip():
            raise CourseError(f"Problem {self.id} has an empty question.")
        if self.answer_type not in ANSWER_TYPES:
            raise CourseError(
                f"Unknown answer type {self.answer_type!r}. Choose from {', '.join(ANSWER_TYPES)}."
            )
        validate_language(self.language)

    def _infer_answer_type(self) -> str:
        inferred = infer_answer_type(self.answer or "")
        return (
            "text" if inferred == "choice" and not find_option_letters(self.question) else inferred
        )


def append_options(question: str, options: Sequence[object]) -> str:
    if len(options) > len(LETTERS):
        raise CourseError(f"A question can have {len(LETTERS)} options, not {len(options)}.")
    texts = (" ".join(str(option).split()) for option in options)
    return "\n".join([question, *map("({}) {}".format, LETTERS, texts)])
