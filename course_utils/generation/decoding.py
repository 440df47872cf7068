"""Decode token prompts under regular-expression grammars."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from course_utils.errors import CourseError
from course_utils.generation.constraint import GrammarConstraint
from course_utils.models.engine import BATCH_SIZE, EngineRequest, run_requests
from course_utils.models.language_model import LanguageModel
from course_utils.models.sampling import SamplingParams

ROLLOUT_BATCH_SIZE = 128  # enough rows for a matrix product to reach its peak rate


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    grammar: str | None  # a regular expression, or None for no constraint
    max_new_tokens: int
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    seed: Sequence[int] = (0,)
    top_k: int = 0
    should_stop: Callable[[Sequence[int]], bool] | None = None  # called with the new tokens

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1 or self.temperature < 0 or not 0 < self.top_p <= 1:
            raise CourseError(
                "max_new_tokens must be at least 1, temperature at least 0, and top_p in (0, 1]. "
                f"Got {self.max_new_tokens}, {self.temperature} and {self.top_p}."
            )

    def to_engine_request(self, lm: LanguageModel) -> EngineRequest:
        return EngineRequest(
            self.prompt,
            self.max_new_tokens,
            SamplingParams(self.temperature, self.top_p, self.top_k, self.seed),
            partial(GrammarConstraint, self.grammar, lm.vocabulary) if self.grammar else None,
            self.should_stop,
        )


def decode(
    lm: LanguageModel, requests: Sequence[Request], batch_size: int = BATCH_SIZE
) -> Iterator[tuple[int, list[int]]]:
    """Yield each request's index and new tokens when it finishes."""
    return run_requests(lm, [request.to_engine_request(lm) for request in requests], batch_size)


def decode_all(lm: LanguageModel, requests: Sequence[Request]) -> list[list[int]]:
    """Return the new tokens of every request, in order."""
    return [tokens for _, tokens in sorted(decode(lm, requests, ROLLOUT_BATCH_SIZE))]
