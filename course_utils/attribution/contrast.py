"""The contrastive target, log P(answer) − log P(other answer), which replaces the answer's ℓ_t."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.problems.answers import same_answer
from course_utils.scoring.answer import AnswerSlot
from course_utils.scoring.deletions import Deletion, score_deletions
from course_utils.scoring.queries import Ids
from course_utils.scoring.scorer import token_log_probs
from course_utils.scoring.units import Masks, build_deletion_masks, score_batch
from course_utils.traces.tokens import encode_text
from course_utils.traces.trace import Trace

Contrast = str | bool | None  # another answer, or True for the other of True and False


@dataclass(frozen=True, eq=False)
class WeightedContinuation:
    ids: Ids
    weights: Float[np.ndarray, " token"]


def is_contrastive(contrast: Contrast) -> bool:
    """Compare by identity, since the answer 0 is falsy."""
    return contrast is not None and contrast is not False


def build_contrast_continuations(
    lm: LanguageModel, slot: AnswerSlot, contrast: Contrast
) -> list[WeightedContinuation]:
    answer_ids = slot.scored_ids
    other_ids = slot.encode_with_ending(lm, resolve_contrast(slot, contrast))
    return [
        WeightedContinuation(answer_ids, np.ones(len(answer_ids))),
        WeightedContinuation(other_ids, -np.ones(len(other_ids))),
    ]


def resolve_contrast(slot: AnswerSlot, contrast: Contrast) -> str:
    others = [option for option in slot.options if option != slot.trace.answer]
    if contrast is True and len(others) != 1:
        raise CourseError('This answer has no one opposite. Name one, such as contrast="17".')
    other = others[0] if contrast is True else str(contrast).strip()
    if not other:
        raise CourseError('contrast is empty. Name another answer, such as contrast="17".')
    if same_answer(other, slot.trace.answer, slot.trace.chain_language):
        raise CourseError(f"{other!r} is the trace's own answer. Contrast it with another.")
    return other


def score_continuations(
    lm: LanguageModel, contexts: Sequence[Ids], continuations: Sequence[WeightedContinuation]
) -> Float[np.ndarray, " context"]:
    """Return the weighted sum of the continuations' log-probabilities after each context."""
    pairs = [(context, each.ids) for context in contexts for each in continuations]
    sequences = [np.concatenate(pair) for pair in pairs]
    positions = [len(context) + np.arange(len(ids)) for context, ids in pairs]
    log_probs = np.concatenate(token_log_probs(lm, sequences, positions))
    weights = np.concatenate([each.weights for each in continuations])
    return log_probs.reshape(len(contexts), len(weights)) @ weights


def score_masks(
    lm: LanguageModel,
    items: Sequence[tuple[Trace, Masks, list[int]]],
    contrast: Contrast,
    blank: bool = False,
) -> list[Float[np.ndarray, "mask target"]]:
    """Like `score_batch`, but with a contrast the one column is the contrastive target."""
    if not is_contrastive(contrast):
        return score_batch(lm, items, blank=blank)
    return [score_contrast(lm, trace, masks, contrast, blank)[:, None] for trace, masks, _ in items]


def score_contrast(
    lm: LanguageModel, trace: Trace, masks: Masks, contrast: Contrast, blank: bool = False
) -> Float[np.ndarray, " mask"]:
    slot = AnswerSlot.from_trace(lm, trace)
    continuations = build_contrast_continuations(lm, slot, contrast)
    if not len(masks):
        return np.empty(0)
    if blank:
        ids, blank_id = slot.get_context(), encode_text(lm, "_")[-1]
        contexts = [np.where(slot.tokens.select_kept(m)[: len(ids)], ids, blank_id) for m in masks]
    else:
        contexts = [slot.get_context(mask) for mask in masks]
    return score_continuations(lm, contexts, continuations)


def evaluate_deletions(
    lm: LanguageModel, trace: Trace, deletions: Sequence[Deletion], contrast: Contrast
) -> Float[np.ndarray, " deletion"]:
    """Like `score_deletions`, but with a contrast every target is the contrastive one."""
    if not is_contrastive(contrast):
        return score_deletions(lm, trace, deletions)
    masks = build_deletion_masks(trace, [deletion.units for deletion in deletions])
    return score_contrast(lm, trace, masks, contrast)
