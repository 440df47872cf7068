"""Rollouts: let the model continue chains from their prefixes. Every intervention uses this."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral

from course_utils.errors import CourseError
from course_utils.generation import thinking
from course_utils.generation.answer_decoding import close_open_braces
from course_utils.generation.decoding import Request, decode_all
from course_utils.generation.prefix import Prefix
from course_utils.generation.structured import ResumedRequest, close_json_responses
from course_utils.models.language_model import LanguageModel
from course_utils.traces.trace import Trace

SAMPLES = 8
TEMPERATURE = 0.7
MAX_SAMPLES = 10_000


@dataclass(frozen=True)
class RolloutOptions:
    samples: int = SAMPLES
    temperature: float = TEMPERATURE
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.samples, Integral) and 1 <= self.samples <= MAX_SAMPLES):
            raise CourseError(f"samples must be from 1 to {MAX_SAMPLES:,}, got {self.samples!r}.")
        if not self.temperature >= 0:
            raise CourseError(f"temperature must be at least 0, got {self.temperature!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise CourseError(f"seed must be an integer of at least 0, got {self.seed!r}.")

    @property
    def sample_count(self) -> int:
        """Greedy decoding has one result, and copies of it would make intervals too narrow."""
        return self.samples if self.temperature else 1


GREEDY = RolloutOptions(temperature=0.0)


def sample_continuations(
    lm: LanguageModel, prefixes: Sequence[Prefix], options: RolloutOptions
) -> list[list[Trace]]:
    """Return the rollouts of each prefix, as whole traces. They are all decoded in one batch.

    The prefixes of one question use the same seeds, which reduces the variance of a comparison.
    """
    count = options.sample_count
    rows = [prefix for prefix in prefixes for _ in range(count)]
    requests = [build_request(lm, prefix, options, row % count) for row, prefix in enumerate(rows)]
    decoded = [
        (prefix.trace.schema, prefix.prompt_ids, [*prefix.response_ids, *new_ids])
        for prefix, new_ids in zip(rows, decode_all(lm, requests), strict=True)
    ]
    responses = close_json_responses(lm, decoded)
    forced_rows = append_boxed_answers(lm, rows, responses)
    traces = [
        prefix.build_trace(lm, responses[row], forced=row in forced_rows)
        for row, prefix in enumerate(rows)
    ]
    return [traces[start : start + count] for start in range(0, len(traces), count)]


def build_request(
    lm: LanguageModel, prefix: Prefix, options: RolloutOptions, sample_index: int
) -> Request:
    context = [*prefix.prompt_ids, *prefix.response_ids]
    thinks = prefix.trace.style == "think"
    used_count = len(context) + (2 * thinking.MAX_ANSWER_TOKENS if thinks else 0)
    lm.validate_context_length(used_count + 1)
    has_reached_box = partial(
        thinking.has_reached_final_box, lm, earlier_tokens=prefix.response_ids
    )
    return ResumedRequest(
        context,
        prefix.grammar,
        min(prefix.max_new_tokens, lm.context_length - used_count),
        options.temperature,
        seed=(options.seed, zlib.crc32(prefix.trace.question.encode()), sample_index),
        should_stop=has_reached_box if thinks else None,
        matched_ids=prefix.matched_ids,
    )


def append_boxed_answers(
    lm: LanguageModel, prefixes: list[Prefix], responses: list[list[int]]
) -> set[int]:
    """End each thinking response in place, as `generate` does. Return the rows that were forced."""
    requests, forced_rows = {}, set()
    for row, prefix in enumerate(prefixes):
        if (trace := prefix.trace).style == "think":
            responses[row], is_forced = thinking.open_answer_box(lm, responses[row])
            forced_rows |= {row} if is_forced else set()
            requests[row] = thinking.build_box_request(
                [*prefix.prompt_ids, *responses[row]],
                trace.answer_type or trace.stated_type,
                trace.question,
            )
    for row, answer_ids in zip(requests, decode_all(lm, list(requests.values())), strict=True):
        responses[row] += close_open_braces(lm, answer_ids)
    return forced_rows
