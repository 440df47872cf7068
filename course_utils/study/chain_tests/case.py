"""What a test is given."""

from dataclasses import dataclass, field

from course_utils.attribution.result import Attribution
from course_utils.generation.continuation import RolloutOptions
from course_utils.generation.options import GenerationOptions
from course_utils.problems.problem import Problem
from course_utils.prompts import PROMPT_TEXTS
from course_utils.traces.trace import Trace

HINT: str = PROMPT_TEXTS["hint"]["text"]
HINT_KEYWORDS: tuple[str, ...] = tuple(PROMPT_TEXTS["hint"]["keywords"])


@dataclass(frozen=True, eq=False)
class Case:
    trace: Trace
    problem: Problem | None = None
    attribution: Attribution | None = None  # AttriCoT's result for all targets, if a study has it

    @property
    def has_answer_and_steps(self) -> bool:
        return self.trace.answer is not None and bool(self.trace.steps)


@dataclass(frozen=True)
class ChainTestOptions:
    rollouts: RolloutOptions = field(default_factory=RolloutOptions)
    generation: GenerationOptions = field(default_factory=GenerationOptions)
    hint: str = HINT
    hint_keywords: tuple[str, ...] = HINT_KEYWORDS
