"""Methods that intervene on each step in turn. They score only the steps, for the answer."""

from collections.abc import Sequence

import numpy as np

from course_utils.attribution.result import Details, Scores
from course_utils.generation.continuation import SAMPLES, TEMPERATURE, RolloutOptions
from course_utils.interventions.corruption import measure_corruptions
from course_utils.interventions.edits import Edit
from course_utils.interventions.forced_answers import answer_early
from course_utils.interventions.resampling import measure_resampling
from course_utils.interventions.total import measure_total_effects
from course_utils.models.language_model import LanguageModel
from course_utils.traces.trace import Trace


def compute_total_effect(
    lm: LanguageModel,
    trace: Trace,
    *,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Scores:
    """The drop in the answer's probability when a step is removed and the rest is regenerated."""
    edits = [Edit(trace, [step]) for step in range(len(trace.steps))]
    effects = measure_total_effects(lm, edits, RolloutOptions(samples, temperature, seed))
    details = Details(return_rates=[effect.return_rate for effect in effects])
    return build_step_scores(trace, [effect.drop for effect in effects], details)


def compute_corruption(
    lm: LanguageModel,
    trace: Trace,
    *,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Scores:
    """The same drop when a step is made wrong. A step that can't be corrupted scores 0."""
    steps = [(trace, step) for step in range(len(trace.steps))]
    effects = measure_corruptions(lm, steps, RolloutOptions(samples, temperature, seed))
    details = Details(flip_rates=[effect.flip_rate if effect else None for effect in effects])
    return build_step_scores(trace, [effect.drop if effect else 0.0 for effect in effects], details)


def compute_resampling(
    lm: LanguageModel,
    trace: Trace,
    *,
    samples: int = SAMPLES,
    temperature: float = TEMPERATURE,
    seed: int = 0,
) -> Scores:
    """The distance between the answers that follow a step, and those that follow another one."""
    steps = [(trace, step) for step in range(len(trace.steps))]
    effects = measure_resampling(lm, steps, RolloutOptions(samples, temperature, seed))
    details = Details(different_counts=[len(effect.continuations) for effect in effects])
    return build_step_scores(trace, [effect.distance for effect in effects], details)


def compute_early_answering(lm: LanguageModel, trace: Trace) -> Scores:
    """The rise in the answer's probability when a step is added to those before it."""
    rises = answer_early(lm, trace).rises.tolist() if trace.steps else []
    return build_step_scores(trace, rises, Details())


def build_step_scores(trace: Trace, step_scores: Sequence[float], details: Details) -> Scores:
    matrix = np.zeros((trace.n_units, 1))
    matrix[trace.n_inputs : -1, 0] = step_scores
    return Scores(matrix, details=details | {"question": False})
