"""AttriCoT (Wei, Belkhiter, Miehling and Marinescu, arXiv 2606.21821).

1. Intervene: choose masks m over the S+T units. 1 keeps a unit and 0 deletes it.
2. Measure ℓ_t(m), the mean log-probability of each output unit t.
3. Fit, for each t, over the masks that keep t:

       ℓ_t(m) ≈ γ_t + Σ_j α_jt·m_j + Σ_{i<t} β_it·m_i

The α make A, the effects of the question's sentences. The β make B, those of the steps.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float

from course_utils.attribution.contrast import Contrast, score_masks
from course_utils.attribution.result import Details, Scores
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.units import Masks, build_deletion_masks
from course_utils.traces.trace import Trace


def compute_attricot(
    lm: LanguageModel,
    traces: Sequence[Trace],
    targets: Sequence[list[int]],
    *,
    pairs: bool = False,
    bernoulli: int = 0,
    keep: float = 0.8,
    l1: float = 0.0,
    blank: bool = False,
    question: bool = True,
    seed: int = 0,
    contrast: Contrast = None,
) -> list[Scores]:
    """By default leave-one-out, where a coefficient is ℓ_t(all) − ℓ_t(without i).

    All the traces are measured in one call. `attribute` documents the options.
    """
    if bernoulli < 0 or not 0 < keep < 1 or l1 < 0:
        raise CourseError(
            f"Expected bernoulli >= 0, l1 >= 0 and 0 < keep < 1, got {bernoulli}, {l1} and {keep}."
        )
    first_sources = [0 if question else trace.n_inputs for trace in traces]
    masks = [
        build_masks(trace, first_source, pairs, bernoulli, keep, np.random.default_rng(seed))
        for trace, first_source in zip(traces, first_sources, strict=True)
    ]
    unit_log_probs = score_masks(
        lm, list(zip(traces, masks, targets, strict=True)), contrast, blank
    )
    return [
        fit_effects(
            *each, l1=l1, details=Details(blank=blank, question=question, contrast=contrast)
        )
        for each in zip(traces, targets, first_sources, masks, unit_log_probs, strict=True)
    ]


def build_masks(
    trace: Trace,
    first_source: int,
    pairs: bool,
    bernoulli: int,
    keep: float,
    rng: np.random.Generator,
) -> Masks:
    sources = range(first_source, trace.n_units - 1)  # the last unit affects no other
    deletions: list[tuple[int, ...]] = [(), *combinations(sources, 1)]
    if pairs:
        all_pairs = list(combinations(sources, 2))
        deletions += [all_pairs[i] for i in rng.permutation(len(all_pairs))[: len(deletions)]]
    random_masks = rng.random((bernoulli, trace.n_units)) < keep
    random_masks[:, :first_source] = random_masks[:, -1] = True
    return np.concatenate([build_deletion_masks(trace, deletions), random_masks])


def fit_effects(
    trace: Trace,
    targets: list[int],
    first_source: int,
    masks: Masks,
    unit_log_probs: Float[np.ndarray, "mask target"],
    *,
    l1: float,
    details: Details,
) -> Scores:
    """Fit one linear model for each target, whose coefficients are its column of the matrix."""
    matrix, intercepts = np.zeros((trace.n_units, len(targets))), np.zeros(len(targets))
    for column, target in enumerate(targets):
        unit = trace.n_inputs + target
        kept = masks[:, unit]
        fitted = fit_linear_model(masks[kept, first_source:unit], unit_log_probs[kept, column], l1)
        intercepts[column], matrix[first_source:unit, column] = fitted
    return Scores(matrix, details=details | Details(masks=masks, intercepts=intercepts))


def fit_linear_model(
    masks: Masks, unit_log_probs: Float[np.ndarray, " mask"], l1: float = 0.0
) -> tuple[float, Float[np.ndarray, " unit"]]:
    """Return the intercept and one coefficient for each column of the masks."""
    if l1 and masks.size:
        from sklearn.linear_model import Lasso

        lasso = Lasso(alpha=l1, max_iter=100_000).fit(masks, unit_log_probs)
        return lasso.intercept_, lasso.coef_
    design = np.column_stack([np.ones(len(masks)), masks])
    solution = np.linalg.lstsq(design, unit_log_probs)[0]
    return solution[0], solution[1:]
