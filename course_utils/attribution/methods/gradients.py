"""Gradients of the target with respect to the input embeddings, through Inseq."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from course_utils.attribution.contrast import Contrast
from course_utils.attribution.inseq_adapter import InseqModelAdapter, get_batch_size, run_inseq
from course_utils.attribution.path_integral import PathFunction, PathIntegral, integrate_adaptively
from course_utils.attribution.result import Details, Scores
from course_utils.attribution.token_targets import (
    BASELINE,
    TokenTarget,
    attribute_by_token,
)
from course_utils.errors import CourseError
from course_utils.models.forward import validate_finite
from course_utils.models.language_model import LanguageModel
from course_utils.progress import show_progress
from course_utils.scoring.queries import Ids
from course_utils.traces.trace import Trace


def compute_saliency(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
) -> Scores:
    """A token's score is the L2 norm of its gradient, so it has no sign."""

    def compute_norms(target: TokenTarget) -> np.ndarray:
        return np.linalg.norm(attribute_embeddings(lm, "saliency", target)[0], axis=1)

    return attribute_by_token(lm, trace, targets, compute_norms, pool, contrast)


def compute_input_x_gradient(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
) -> Scores:
    """A token's score is its embedding · its gradient: to first order, the cost of zeroing it."""
    return attribute_without_baseline(
        "input_x_gradient", lm, trace, targets, pool=pool, contrast=contrast
    )


def attribute_without_baseline(
    name: str,
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
) -> Scores:
    """Run Inseq's method `name`, and sum each token's scores over its embedding's dimensions."""

    def score_tokens(target: TokenTarget) -> np.ndarray:
        return attribute_embeddings(lm, name, target)[0].sum(axis=1)

    return attribute_by_token(lm, trace, targets, score_tokens, pool, contrast)


def compute_integrated_gradients(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    pool: str = "sum",
    contrast: Contrast = None,
    steps: int | None = None,
    baseline: str = BASELINE,
) -> Scores:
    """Gradients summed along the straight path from a baseline to the input.

    The token scores should add up to target(input) − target(baseline). By default, points are added
    until they do, to within 5%. `steps` selects Inseq's fixed grid of that many points instead.
    """
    if steps is not None:
        validate_steps(steps)
    integrals: list[PathIntegral] = []

    def integrate_gradients(target: TokenTarget) -> np.ndarray:
        baseline_ids = target.build_baseline(lm, baseline)
        integrals.append(
            integrate_to_tolerance(lm, target, baseline_ids)
            if steps is None
            else integrate_on_grid(lm, target, baseline_ids, steps)
        )
        return integrals[-1].scores

    result = attribute_by_token(lm, trace, targets, integrate_gradients, pool, contrast)
    if unconverged := [integral for integral in integrals if not integral.has_converged]:
        warnings.warn(
            f"Integrated gradients did not converge in {unconverged[0].point_count} points, with "
            f'the model in {lm.dtype}. See details["convergence_error"].',
            stacklevel=2,
        )
    details = Details(
        convergence_error=[integral.error for integral in integrals],
        difference=[integral.difference for integral in integrals],
        point_counts=[integral.point_count for integral in integrals],
    )
    return replace(result, details=details)


def integrate_to_tolerance(lm: LanguageModel, target: TokenTarget, baseline: Ids) -> PathIntegral:
    with show_progress("Integrating", None, "points") as progress:
        adapter = InseqModelAdapter(lm, target, target.first_source, progress)
        path = build_path_function(adapter, target, baseline)
        return integrate_adaptively(path, torch.finfo(lm.model.dtype).eps)


def build_path_function(
    adapter: InseqModelAdapter, target: TokenTarget, baseline: Ids
) -> PathFunction:
    batch = adapter.build_batch(target.context, baseline)
    start, dtype = batch.baseline_embeds.float(), batch.input_embeds.dtype
    direction = batch.input_embeds.float() - start

    @torch.enable_grad()
    def evaluate_path(alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, derivatives = [], []
        for chunk in torch.tensor(alphas).to(start).split(get_batch_size(target)):
            points = (start + chunk[:, None, None] * direction).to(dtype).requires_grad_()
            values.append(adapter.sum_log_probs(adapter.run_embeddings(points)))
            (gradients,) = torch.autograd.grad(values[-1].sum(), points)
            validate_finite(gradients)
            derivatives.append((gradients * direction).sum(dim=-1))
        padding = [(0, 0), (target.first_source, 0)]
        padded = np.pad(torch.cat(derivatives).numpy(force=True), padding)
        return torch.cat(values).numpy(force=True), padded

    return evaluate_path


def integrate_on_grid(
    lm: LanguageModel, target: TokenTarget, baseline: Ids, steps: int
) -> PathIntegral:
    scores, step_scores = attribute_embeddings(
        lm,
        "integrated_gradients",
        target,
        baseline=baseline,
        n_steps=steps,
        internal_batch_size=get_batch_size(target),
        return_convergence_delta=True,
    )
    return PathIntegral(scores.sum(axis=1), float(scores.sum() - step_scores["deltas"]), steps)


def validate_steps(steps: int) -> None:
    if not isinstance(steps, int | np.integer) or steps < 2:
        raise CourseError(f"steps must be at least 2, and an integer, not {steps!r}.")


def attribute_embeddings(
    lm: LanguageModel, method: str, target: TokenTarget, **arguments: Any
) -> tuple[Float[np.ndarray, "token width"], Any]:
    output = run_inseq(lm, method, target, target.first_source, **arguments)
    scores = output.target_attributions[0].float()
    validate_finite(scores)
    return np.pad(scores.numpy(), [(target.first_source, 0), (0, 0)]), output.step_scores
