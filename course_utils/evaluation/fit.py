"""How well AttriCoT's linear model predicts masks that it was not fitted on."""

from typing import Literal

import numpy as np

from course_utils.attribution.contrast import score_masks
from course_utils.attribution.result import Attribution
from course_utils.errors import CourseError
from course_utils.evaluation.held_out import HeldOutFit
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.units import resolve_targets


def fit_quality(
    lm: LanguageModel,
    result: Attribution,
    target: int | Literal["answer"] = "answer",
    *,
    masks: int = 16,
    keep: float = 0.75,
    seed: int = 1,
) -> HeldOutFit:
    """Evaluate an AttriCoT fit on random masks that it was not fitted on.

    Args:
        lm: The model that scores.
        result: A result of attricot or attricot-2x.
        target: "answer", or an index among the T output units.
        masks: The maximum number of new masks. A short trace may have fewer.
        keep: The probability that a mask keeps a unit.
        seed: The seed of the masks.

    Returns:
        The measured and the predicted ℓ_t, with `.r2`.

    Raises:
        CourseError: If `result` is from another method, or lacks the target.
    """
    if "intercepts" not in result.details:
        raise CourseError(f"{result.method} is not an AttriCoT fit. Use attricot or attricot-2x.")
    trace = result.trace
    index = resolve_targets(trace, target)[-1]
    unit, weights = trace.n_inputs + index, result.scores_for(index)
    fitted = {tuple(mask[:unit]) for mask in result.details["masks"] if mask[unit]}
    candidates = np.random.default_rng(seed).random((20 * masks, unit)) < keep
    candidates[:, : trace.n_inputs] |= not result.covers_question
    distinct = dict.fromkeys(map(tuple, candidates))
    new_masks = np.array([mask for mask in distinct if mask not in fitted][:masks], bool).reshape(
        -1, unit
    )
    padded = np.pad(new_masks, [(0, 0), (0, trace.n_units - unit)], constant_values=True)
    contrast, blank = result.details.get("contrast"), result.details["blank"]
    actual = score_masks(lm, [(trace, padded, [index])], contrast, blank)[0][:, 0]
    predicted = result.details["intercepts"][result.targets.index(index)] + new_masks @ weights
    return HeldOutFit(actual.tolist(), predicted.tolist())
