"""Error localisation: name the first wrong step of a chain."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from course_utils.attribution.cost import MAX_TOKENS
from course_utils.displayable import Displayable
from course_utils.errors import CourseError
from course_utils.evaluation.step_values import StepValues, measure_step_values
from course_utils.evaluation.surprisal import measure_surprisal
from course_utils.generation.continuation import SAMPLES, TEMPERATURE, RolloutOptions
from course_utils.models.language_model import LanguageModel
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace

SURPRISAL_THRESHOLD = 9.0  # the best F1 on the tuning half of ProcessBench
StepScores = Float[np.ndarray, " step"]


@dataclass(frozen=True, eq=False)
class ErrorLocation(Displayable):
    method: str
    model: str
    trace: Trace = field(repr=False)
    step_scores: StepScores  # higher for a step that is more likely to be the first wrong one
    top_step: int  # the method's choice if the chain is known to have an error
    has_error: bool  # a control always says True

    @property
    def step_index(self) -> int | None:
        """The first wrong step, as an index into `trace.steps`, or None if there is no error."""
        return self.top_step if self.has_error else None


def locate_error(
    lm: LanguageModel,
    trace: Trace,
    method: str = "surprisal",
    *,
    threshold: float = SURPRISAL_THRESHOLD,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
    max_tokens: int | None = MAX_TOKENS,
) -> ErrorLocation:
    """Name the first wrong step of a chain, or answer that it has none.

    Args:
        lm: The model that scores or continues the chain.
        trace: A trace that has at least one step.
        method: "surprisal" needs one forward pass and no gold answer. "value-drop" needs rollouts
            and a gold answer. "random", "second-step" and "longest-step" are the controls.
        threshold: For "surprisal": a chain whose steps all score less has no error.
        samples: For "value-drop": the number of rollouts from each prefix.
        temperature: For "value-drop": the sampling temperature.
        seed: For "value-drop" and "random": the seed.
        max_tokens: For "value-drop": a call that would generate more tokens is rejected. None
            removes the limit.

    Returns:
        The step's index, or None, with a score for each step.

    Raises:
        CourseError: If the method is unknown, the trace lacks steps or a required gold answer, or
            the cost exceeds `max_tokens`.
    """
    options = RolloutOptions(samples, temperature, seed)
    return locate_errors(lm, [trace], method, options, threshold, max_tokens)[0]


def locate_errors(
    lm: LanguageModel,
    traces: Sequence[Trace],
    method: str,
    options: RolloutOptions,
    threshold: float = SURPRISAL_THRESHOLD,
    max_tokens: int | None = None,
) -> list[ErrorLocation]:
    if method not in ERROR_LOCATORS:
        raise CourseError(f"Unknown method {method!r}. Choose from {', '.join(ERROR_LOCATORS)}.")
    if not all(trace.steps for trace in traces):
        raise CourseError("This trace has no steps, so none of them can be wrong.")
    if method == "value-drop":
        return list(map(locate_value_drop, measure_step_values(lm, traces, options, max_tokens)))
    if method == "surprisal":
        scores = [[step.error_score for step in steps] for steps in measure_surprisal(lm, traces)]
    else:
        scores, threshold = [CONTROLS[method](lm, trace, options.seed) for trace in traces], -np.inf
    return [
        ErrorLocation(method, lm.name, trace, row, int(row.argmax()), bool(row.max() >= threshold))
        for trace, row in zip(traces, map(np.array, scores), strict=True)
    ]


def locate_value_drop(values: StepValues) -> ErrorLocation:
    """Choose the first misleading step or, in a wrong chain that has none, the largest drop."""
    drops, misleading = 0.0 - np.diff(values.values), values.misleading_steps
    top_step = misleading[0] if misleading else int(drops.argmax())
    has_error = bool(misleading) or not values.trace.correct
    return ErrorLocation("value-drop", values.model, values.trace, drops, top_step, has_error)


def draw_random_scores(lm: LanguageModel, trace: Trace, seed: int) -> list[float]:
    rng = random.Random(f"{seed} {trace.response}")
    return [rng.random() for _ in trace.steps]


def mark_second_step(lm: LanguageModel, trace: Trace, seed: int) -> list[float]:
    return [float(index == 1) for index in range(len(trace.steps))]


def count_step_tokens(lm: LanguageModel, trace: Trace, seed: int) -> list[float]:
    tokens = tokenize(lm, trace)
    return [len(tokens.scored_in(trace.n_inputs + index)) for index in range(len(trace.steps))]


CONTROLS: dict[str, Callable[[LanguageModel, Trace, int], list[float]]] = {
    "random": draw_random_scores,
    "second-step": mark_second_step,
    "longest-step": count_step_tokens,
}
ERROR_LOCATORS = ("surprisal", "value-drop", *CONTROLS)
