"""The parsed form of a solution notebook."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class HandoutCell(NamedTuple):
    cell_type: Literal["code", "markdown"]
    source: str


@dataclass
class Exercise:
    title: str
    points: float
    function_name: str = ""
    solution_source: str = ""
    checks_source: str = ""

    @property
    def column_name(self) -> str:
        return self.function_name


@dataclass
class Question:
    number: int
    title: str
    points: float
    prompt: str
    model_answer: str
    marking_notes: str

    @property
    def column_name(self) -> str:
        return f"question_{self.number}"


@dataclass
class Assignment:
    name: str
    handout_cells: list[HandoutCell] = field(default_factory=list)
    exercises: list[Exercise] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    solution_sources: list[str] = field(default_factory=list)  # the cells that the solutions need
    provided_functions: dict[str, str] = field(default_factory=dict)  # source, by function name
    private_texts: list[str] = field(default_factory=list)  # all that is removed from the handout
    # From the notebook's metadata: the name of a handout that students may still hold, and the
    # digests of its lines. Handouts that are built today carry their own digests.
    earlier_name: str = ""
    earlier_line_digests: list[str] = field(default_factory=list)

    @property
    def accepted_names(self) -> list[str]:
        """The names that submissions, marks directories and gradebooks can have for it."""
        return [self.name, self.earlier_name] if self.earlier_name else [self.name]

    @property
    def title(self) -> str:
        return self.handout_cells[0].source.partition("\n")[0].strip("# ")

    @property
    def points_by_column(self) -> dict[str, float]:
        parts: list[Exercise | Question] = [*self.exercises, *self.questions]
        return {part.column_name: part.points for part in parts}
