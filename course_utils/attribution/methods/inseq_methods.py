"""Inseq's other gradient methods, for `inseq:NAME`. The registry lists them.

A token's score is the sum over its embedding's dimensions, so it keeps its sign.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from course_utils.attribution.contrast import Contrast
from course_utils.attribution.inseq_adapter import get_batch_size
from course_utils.attribution.methods.gradients import (
    attribute_embeddings,
    attribute_without_baseline,
    validate_steps,
)
from course_utils.attribution.result import Scores
from course_utils.attribution.token_targets import BASELINE, TokenTarget, attribute_by_token
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.traces.trace import Trace


def attribute_from_baseline(
    name: str,
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
    baseline: str = BASELINE,
) -> Scores:
    def score_tokens(target: TokenTarget) -> np.ndarray:
        baseline_ids = target.build_baseline(lm, baseline)
        return attribute_embeddings(lm, name, target, baseline=baseline_ids)[0].sum(axis=1)

    return attribute_by_token(lm, trace, targets, score_tokens, pool, contrast)


def compute_gradient_shap(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
    baseline: str = BASELINE,
    samples: int = 32,
    seed: int = 0,
) -> Scores:
    """A Monte Carlo estimate of integrated gradients, from `samples` random points on the path."""
    if not isinstance(samples, int | np.integer) or samples < 1:
        raise CourseError(f"samples must be an integer of at least 1, got {samples!r}.")

    def score_tokens(target: TokenTarget) -> np.ndarray:
        baseline_ids, batch_size = target.build_baseline(lm, baseline), get_batch_size(target)
        total = np.zeros(len(target.context))
        with seed_global_generators(seed):
            for start in range(0, samples, batch_size):
                count = min(batch_size, samples - start)
                scores, _ = attribute_embeddings(
                    lm, "gradient_shap", target, baseline=baseline_ids, n_samples=count
                )
                total += count * scores.sum(axis=1)
        return total / samples

    return attribute_by_token(lm, trace, targets, score_tokens, pool, contrast)


def integrate_from_baseline(
    name: str,
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
    baseline: str = BASELINE,
    steps: int = 16,
) -> Scores:
    validate_steps(steps)

    def score_tokens(target: TokenTarget) -> np.ndarray:
        scores, _ = attribute_embeddings(
            lm,
            name,
            target,
            baseline=target.build_baseline(lm, baseline),
            n_steps=steps,
            internal_batch_size=get_batch_size(target),
        )
        return scores.sum(axis=1)

    return attribute_by_token(lm, trace, targets, score_tokens, pool, contrast)


# Captum has no DeepLIFT rule for SiLU, GELU, normalisation or attention. On such a model the result
# is gradient · (embedding − baseline).
compute_deeplift = partial(attribute_from_baseline, "deeplift")
# This moves one token at a time, so with enough steps it equals occlusion.
compute_sequential_gradients = partial(integrate_from_baseline, "sequential_integrated_gradients")
# The layer is Inseq's default, the token embeddings.
compute_layer_deeplift = partial(attribute_from_baseline, "layer_deeplift")
compute_layer_activation = partial(attribute_without_baseline, "layer_gradient_x_activation")
compute_layer_gradients = partial(integrate_from_baseline, "layer_integrated_gradients")


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed Captum's points, which come from NumPy's global generator, and restore it on exit."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        with torch.random.fork_rng(devices=[]):  # it also draws noise, of size 0
            yield
    finally:
        np.random.set_state(state)
