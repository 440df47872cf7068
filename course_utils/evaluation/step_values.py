"""Step values: v_k = P(correct answer | the first k steps), estimated from rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np
from jaxtyping import Float

from course_utils.attribution.cost import MAX_TOKENS
from course_utils.displayable import Displayable
from course_utils.errors import CourseError
from course_utils.evaluation.statistics import Estimate, rate, rate_difference
from course_utils.generation.continuation import (
    SAMPLES,
    TEMPERATURE,
    RolloutOptions,
    sample_continuations,
)
from course_utils.generation.prefix import build_prefix
from course_utils.models.language_model import LanguageModel
from course_utils.traces.tokens import count_chain_tokens, tokenize
from course_utils.traces.trace import Trace


@dataclass(frozen=True, eq=False)
class StepValues(Displayable):
    model: str
    trace: Trace = field(repr=False)
    continuations: list[list[Trace]] = field(repr=False)  # after 0, 1, … n steps
    estimates: list[Estimate]  # v_0 … v_n
    changes: list[Estimate]  # for each step, the value after it minus the value before it

    @property
    def values(self) -> Float[np.ndarray, " step_count"]:
        """v_0 … v_n."""
        return np.array([estimate["value"] for estimate in self.estimates])

    @property
    def misleading_steps(self) -> list[int]:
        """The indices of the steps across which the value falls by more than its interval."""
        return [index for index, change in enumerate(self.changes) if (change["high"] or 0) < 0]


def estimate_step_values(
    lm: LanguageModel,
    trace: Trace,
    samples: int = SAMPLES,
    *,
    temperature: float = TEMPERATURE,
    seed: int = 0,
    max_tokens: int | None = MAX_TOKENS,
) -> StepValues:
    """Estimate how often the model reaches the gold answer from each prefix of a chain.

    The values tell steps apart only on a problem that the model solves some of the time.

    Args:
        lm: The model that continues the chain.
        trace: A trace that has a gold answer and at least one step.
        samples: The number of rollouts from each prefix. One with no answer counts as wrong.
        temperature: The sampling temperature.
        seed: The sampling seed.
        max_tokens: A call that would generate more tokens is rejected. None removes the limit.

    Returns:
        The values with their intervals, the misleading steps, and the rollouts.

    Raises:
        CourseError: If the trace has no gold answer or no steps, or the cost exceeds `max_tokens`.
    """
    options = RolloutOptions(samples, temperature, seed)
    return measure_step_values(lm, [trace], options, max_tokens)[0]


def validate_rollout_cost(
    lm: LanguageModel, trace: Trace, options: RolloutOptions, max_tokens: int
) -> None:
    chain_length = count_chain_tokens(lm, trace)
    token_count = options.sample_count * (len(trace.steps) + 1) * chain_length // 2
    if token_count > max_tokens:
        raise CourseError(
            f"Step values would generate about {token_count:,} tokens, and max_tokens is "
            f"{max_tokens:,}. Use fewer samples or units (max_units=), or pass max_tokens=None."
        )


def measure_step_values(
    lm: LanguageModel,
    traces: Sequence[Trace],
    options: RolloutOptions,
    max_tokens: int | None = None,
) -> list[StepValues]:
    """`max_tokens` limits each trace's rollouts."""
    prefixes = []
    for trace in traces:
        if trace.gold is None or not trace.steps:
            raise CourseError(
                "Step values need a trace with steps and a gold answer, as from "
                'Trace.from_text(question, response, gold="18").'
            )
        if max_tokens is not None:
            validate_rollout_cost(lm, trace, options, max_tokens)
        tokens, step_counts = tokenize(lm, trace), range(len(trace.steps) + 1)
        prefixes += [build_prefix(lm, trace, count, tokens=tokens) for count in step_counts]
    groups = iter(sample_continuations(lm, prefixes, options))
    results = []
    for trace in traces:
        continuations = list(islice(groups, len(trace.steps) + 1))
        outcomes = [[sample.correct for sample in group] for group in continuations]
        # The rollouts with one index share a seed, so they are pairs.
        changes = [rate_difference(zip(b, a, strict=True)) for a, b in pairwise(outcomes)]
        results.append(StepValues(lm.name, trace, continuations, [*map(rate, outcomes)], changes))
    return results
