"""Occlusion: replace one token at a time with a baseline, and measure the drop in the target."""

import numpy as np

from course_utils.attribution.contrast import Contrast, score_continuations
from course_utils.attribution.result import Scores
from course_utils.attribution.token_targets import (
    BASELINE,
    TokenTarget,
    attribute_by_token,
)
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.traces.trace import Trace


def compute_occlusion(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
    baseline: str = BASELINE,
    engine: str = "scorer",
) -> Scores:
    """`engine="inseq"` makes the same replacements in Inseq, which is slower and drops the sign."""

    def occlude_with_scorer(target: TokenTarget) -> np.ndarray:
        indices, replacement = np.flatnonzero(target.sources), target.build_baseline(lm, baseline)
        contexts = np.tile(target.context, (1 + len(indices), 1))
        contexts[1 + np.arange(len(indices)), indices] = replacement[indices]
        values = score_continuations(lm, list(contexts), target.continuations)
        drops = np.zeros(len(target.context))
        drops[indices] = values[0] - values[1:]
        return drops

    def occlude_with_inseq(target: TokenTarget) -> np.ndarray:
        from course_utils.attribution.inseq_adapter import run_inseq  # takes seconds to import

        start = target.first_source
        output = run_inseq(lm, "occlusion", target, start, target.build_baseline(lm, baseline))
        return np.pad(output.target_attributions[0].float().numpy(), (start, 0))

    engines = {"scorer": occlude_with_scorer, "inseq": occlude_with_inseq}
    if engine not in engines:
        raise CourseError(f"Unknown engine {engine!r}. Choose 'scorer' or 'inseq'.")
    return attribute_by_token(lm, trace, targets, engines[engine], pool, contrast)
