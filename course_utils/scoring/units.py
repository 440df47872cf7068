"""The unit log-probability ℓ_t(m): the mean over unit t's scored tokens, under the mask m."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.progress import show_progress
from course_utils.scoring.grouping import split_into_groups
from course_utils.scoring.scorer import token_log_probs
from course_utils.traces.tokens import Tokens, tokenize
from course_utils.traces.trace import Trace

Masks = Bool[np.ndarray, "mask unit"]
Targets = Literal["all", "answer"] | int | Sequence[int]  # indices are among the T outputs


def score(
    lm: LanguageModel,
    trace: Trace,
    masks: ArrayLike,
    targets: Targets = "all",
    *,
    blank: bool = False,
) -> Float[np.ndarray, "mask target"]:
    """Compute the unit log-probability ℓ_t under each mask.

    Args:
        lm: The model that scores.
        trace: The trace to score.
        masks: Booleans of shape [masks, S+T]. False deletes a unit.
        targets: "all", "answer", or indices among the T output units.
        blank: Replace each token of a masked unit with an underscore, instead of deleting it.

    Returns:
        ℓ_t for each mask and target, and NaN where the target itself is masked.

    Raises:
        CourseError: If `masks` or `targets` do not fit the trace, or the trace exceeds the
            model's context.
    """
    return score_batch(lm, [(trace, masks, targets)], blank=blank)[0]


def score_batch(
    lm: LanguageModel, items: Sequence[tuple[Trace, ArrayLike, Targets]], *, blank: bool = False
) -> list[Float[np.ndarray, "mask target"]]:
    """Return `score` for each (trace, masks, targets). The traces share the forward passes."""
    masked_traces = (MaskedTrace(lm, *item, blank) for item in items)
    results = []
    with show_progress("Scoring", len(items), "traces") as progress:
        for group in split_into_groups(lm, masked_traces, lambda masked: masked.sequences):
            sequences = [ids for masked in group for ids in masked.sequences]
            positions = [indices for masked in group for indices in masked.positions]
            log_probs = iter(token_log_probs(lm, sequences, positions))
            for masked in group:
                results.append(masked.average_by_unit(islice(log_probs, len(masked.masks))))
            progress.update(len(group))
    return results


class MaskedTrace:
    """A trace's token sequence under each mask, with the positions to score in it."""

    def __init__(
        self, lm: LanguageModel, trace: Trace, masks: ArrayLike, targets: Targets, blank: bool
    ) -> None:
        self.masks = validate_masks(trace, masks)
        self.target_units = trace.n_inputs + np.array(resolve_targets(trace, targets), dtype=int)
        tokens = tokenize(lm, trace)
        self.token_counts = count_scored_tokens(tokens, trace.n_units)
        is_target = tokens.scored & np.isin(tokens.unit, self.target_units)
        underscore = lm.private_tokenizer.encode("_", add_special_tokens=False)[-1]

        self.sequences, self.positions, self.unit_indices = [], [], []
        for mask in self.masks:
            kept = tokens.select_kept(mask)
            ids = np.where(kept, tokens.ids, underscore) if blank else tokens.ids[kept]
            self.sequences.append(ids)
            self.positions.append(np.flatnonzero(is_target & kept if blank else is_target[kept]))
            self.unit_indices.append(tokens.unit[is_target & kept])

    def average_by_unit(self, log_probs: Iterable[np.ndarray]) -> Float[np.ndarray, "mask target"]:
        """Return ℓ_t, given the log-probabilities at each sequence's positions."""
        totals = np.empty(self.masks.shape)
        for row, values in enumerate(log_probs):
            totals[row] = np.bincount(self.unit_indices[row], values, minlength=len(totals[row]))
        return np.where(self.masks, totals / self.token_counts, np.nan)[:, self.target_units]


def count_scored_tokens(tokens: Tokens, n_units: int) -> np.ndarray:
    """Return each unit's count, but at least 1, so that a step which is only a label scores 0."""
    return np.bincount(tokens.unit[tokens.scored], minlength=n_units).clip(min=1)


def build_deletion_masks(trace: Trace, deletions: Sequence[Sequence[int]]) -> Masks:
    """Return one mask for each list of units to delete."""
    masks = np.ones((len(deletions), trace.n_units), dtype=bool)
    for mask, units in zip(masks, deletions, strict=True):
        mask[list(units)] = False
    return masks


def get_curve_length(n_sources: int) -> int:
    """Return K, the deletions in a perturbation curve: a fifth of the sources, and at least 3.

    With K = 1, which most short chains would get, leave-one-out is optimal by definition.
    """
    return min(n_sources, max(3, -(-n_sources // 5)))


def validate_masks(trace: Trace, masks: ArrayLike) -> Masks:
    array = np.asarray(masks)
    if array.ndim != 2 or array.shape[1] != trace.n_units or not np.isin(array, (0, 1)).all():
        raise CourseError(
            f"masks must hold True or False in the shape [masks, {trace.n_units}], for this "
            f"trace's {trace.n_inputs} sentences and {trace.n_outputs} outputs, not {array.shape}."
        )
    return array.astype(bool)


def resolve_targets(trace: Trace, targets: Targets) -> list[int]:
    count = trace.n_outputs
    if count == 0 or (isinstance(targets, str) and targets == "answer"):
        trace.require_answer()
        return [count - 1]
    if isinstance(targets, str) and targets == "all":
        return list(range(count))
    indices = np.atleast_1d(targets)
    if indices.dtype.kind not in "iu" or not ((-count <= indices) & (indices < count)).all():
        raise CourseError(
            f'targets must be "all", "answer" or indices from 0 to {count - 1}, not {targets!r}.'
        )
    return (indices % count).tolist()
