"""Score many deletions in one call, each for a target of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from course_utils.models.language_model import LanguageModel
from course_utils.scoring.scorer import token_log_probs
from course_utils.scoring.units import build_deletion_masks
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace


class Deletion(NamedTuple):
    target: int  # an index among the T output units
    units: Sequence[int]  # indices among the S+T units, all before the target


def score_deletions(
    lm: LanguageModel, trace: Trace, deletions: Sequence[Deletion]
) -> Float[np.ndarray, " deletion"]:
    """Return ℓ_t for each deletion. Unlike `score`, it runs no token after a deletion's target."""
    tokens = tokenize(lm, trace)
    masks = build_deletion_masks(trace, [deletion.units for deletion in deletions])
    sequences, positions = [], []
    for deletion, mask in zip(deletions, masks, strict=True):
        kept = tokens.select_kept(mask)
        is_target = tokens.scored & (tokens.unit == trace.n_inputs + deletion.target)
        sequences.append(tokens.ids[kept])
        positions.append(np.flatnonzero(is_target[kept]))
    log_probs = token_log_probs(lm, sequences, positions)
    return np.array([values.sum() / max(len(values), 1) for values in log_probs])
