"""ContextCite (Cohen-Wang et al. 2024): random masks and a sparse linear fit."""

import numpy as np

from course_utils.attribution.contrast import Contrast, is_contrastive, score_masks
from course_utils.attribution.methods.attricot import fit_linear_model
from course_utils.attribution.result import Scores
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.units import count_scored_tokens
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace


def compute_context_cite(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    ablations: int = 32,
    l1: float = 0.01,
    seed: int = 0,
    contrast: Contrast = None,
) -> Scores:
    """Keep each source with probability 1/2, and fit the log-odds of the target, per token.

    A contrastive target is a log-odds already, and is fitted as it is.
    """
    if ablations < 2:
        raise CourseError(f"ablations must be at least 2, not {ablations}.")
    random_masks = np.random.default_rng(seed).random((ablations, trace.n_units)) < 0.5
    token_counts = count_scored_tokens(tokenize(lm, trace), trace.n_units)
    matrix = np.zeros((trace.n_units, len(targets)))
    for column, target in enumerate(targets):
        unit = trace.n_inputs + target
        masks = random_masks | (np.arange(trace.n_units) >= unit)
        values = score_masks(lm, [(trace, masks, [target])], contrast)[0][:, 0]
        if not is_contrastive(contrast):
            log_p = (values * token_counts[unit]).clip(max=-1e-7)
            values = (log_p - np.log(-np.expm1(log_p))) / token_counts[unit]
        # The penalty is on standardised masks.
        mask_std = masks[:, :unit].std(axis=0).clip(min=1e-9)
        _, weights = fit_linear_model(masks[:, :unit] / mask_std, values, l1)
        matrix[:unit, column] = weights / mask_std
    return Scores(matrix)
