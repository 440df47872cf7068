"""How surprising each step is to a model, from one forward pass and with no gold answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from course_utils.models.language_model import LanguageModel
from course_utils.scoring.scorer import token_log_probs
from course_utils.traces.step_results import find_calculated_results, find_numbers
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace

# Chosen on tuning sets of planted and of real errors. docs/results.md has the held-out figures.
RESULT_WEIGHT = 1.0
TEXT_WEIGHT = 0.05


@dataclass(frozen=True)
class StepSurprisal:
    """Sums of −log P(token), in nats."""

    total: float
    numbers: float  # over the tokens of all the step's numbers
    result: float  # over those of its most surprising calculated result
    token_count: int

    @property
    def error_score(self) -> float:
        """Wording can be surprising and still right, so it counts much less than numbers do."""
        return self.numbers + RESULT_WEIGHT * self.result + TEXT_WEIGHT * self.total


def measure_surprisal(lm: LanguageModel, traces: Sequence[Trace]) -> list[list[StepSurprisal]]:
    """Return the surprisal of each step of each trace. All the traces share the forward passes."""
    all_tokens = [tokenize(lm, trace) for trace in traces]
    all_positions = [
        np.flatnonzero(tokens.scored & (tokens.unit < trace.n_inputs + len(trace.steps)))
        for trace, tokens in zip(traces, all_tokens, strict=True)
    ]
    all_log_probs = token_log_probs(lm, [tokens.ids for tokens in all_tokens], all_positions)
    results = []
    for trace, tokens, positions, log_probs in zip(
        traces, all_tokens, all_positions, all_log_probs, strict=True
    ):
        step_indices = tokens.unit[positions] - trace.n_inputs
        selections = (step_indices == index for index in range(len(trace.steps)))
        results.append(
            [
                summarize_step([tokens.texts[p] for p in positions[selected]], -log_probs[selected])
                for selected in selections
            ]
        )
    return results


def summarize_step(texts: list[str], surprisals: Float[np.ndarray, " token"]) -> StepSurprisal:
    text, offsets = "".join(texts), np.cumsum([0, *map(len, texts)])
    # A token that holds part of a character has no text, and belongs to the next character.
    starts, ends = offsets[:-1], np.maximum(offsets[1:], offsets[:-1] + 1)

    def sum_over_span(start: int, end: int) -> float:
        return float(surprisals[(ends > start) & (starts < end)].sum())

    return StepSurprisal(
        total=float(surprisals.sum()),
        numbers=sum(sum_over_span(*number.span()) for number in find_numbers(text)),
        result=max((sum_over_span(*n.span()) for n in find_calculated_results(text)), default=0.0),
        token_count=len(texts),
    )
