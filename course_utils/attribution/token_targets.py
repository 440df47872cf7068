"""What the token-level methods attribute, and how their scores become a unit's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from course_utils.attribution.contrast import (
    Contrast,
    WeightedContinuation,
    build_contrast_continuations,
    is_contrastive,
)
from course_utils.attribution.result import Scores
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.progress import track_progress
from course_utils.scoring.answer import AnswerSlot
from course_utils.scoring.queries import Ids
from course_utils.traces.tokens import FIXED, Tokens, tokenize
from course_utils.traces.trace import Trace

POOLS: dict[str, Callable[..., np.ndarray]] = {"sum": np.sum, "mean": np.mean, "max": np.max}
# Inseq's default is <|endoftext|> in these models, which makes them ignore all earlier text.
BASELINE = "_"


@dataclass(frozen=True, eq=False)
class TokenTarget:
    """A weighted sum of the log-probabilities of one or two continuations of a context.

    With one it is ℓ_t. With two it is log P(answer) − log P(another answer).
    """

    context: Ids
    sources: Bool[np.ndarray, " token"]  # the context's tokens that belong to earlier units
    continuations: list[WeightedContinuation]

    @property
    def first_source(self) -> int:
        return int(self.sources.argmax())

    def build_baseline(self, lm: LanguageModel, token: str) -> Ids:
        """Return the context with every source replaced by one token."""
        ids = lm.private_tokenizer.encode(
            token, add_special_tokens=False, split_special_tokens=False
        )
        if len(ids) != 1:
            raise CourseError(f'baseline must be one token, such as "_". {token!r} is {len(ids)}.')
        return np.where(self.sources, ids[0], self.context)


def build_token_target(
    lm: LanguageModel, trace: Trace, tokens: Tokens, target: int, contrast: Contrast
) -> TokenTarget | None:
    """Return None for a step that is only a label, since nothing can affect it."""
    unit = trace.n_inputs + target
    if not is_contrastive(contrast):
        scored = tokens.scored_in(unit)
        if not len(scored):
            return None
        start = scored[0]
        continuations = [
            WeightedContinuation(tokens.ids[scored], np.full(len(scored), 1 / len(scored)))
        ]
    else:
        slot = AnswerSlot.from_trace(lm, trace)
        start, continuations = slot.start, build_contrast_continuations(lm, slot, contrast)
    units = tokens.unit[:start]
    return TokenTarget(tokens.ids[:start], (units != FIXED) & (units < unit), continuations)


def pool_token_scores(
    trace: Trace, tokens: Tokens, token_scores: Float[np.ndarray, "token target"], pool: str
) -> Float[np.ndarray, "unit target"]:
    """Pool over all the tokens that deleting a unit would remove, its label included."""
    matrix = np.zeros((trace.n_units, token_scores.shape[1]))
    for unit in np.unique(tokens.unit[tokens.unit != FIXED]):
        matrix[unit] = POOLS[pool](token_scores[tokens.unit == unit], axis=0)
    return matrix


def attribute_by_token(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    score_context: Callable[[TokenTarget], Float[np.ndarray, " token"]],
    pool: str,
    contrast: Contrast = None,
) -> Scores:
    """Score the tokens before each target, and pool them into units."""
    if pool not in POOLS:
        raise CourseError(f"Unknown pool {pool!r}. Choose from {', '.join(POOLS)}.")
    tokens = tokenize(lm, trace)
    token_targets = [build_token_target(lm, trace, tokens, target, contrast) for target in targets]
    lm.prepare_run(
        max(
            (len(each.context) + len(each.continuations[0].ids) for each in token_targets if each),
            default=0,
        )
    )
    token_scores = np.zeros((len(tokens), len(targets)))
    tracked = track_progress(token_targets, "Attributing", len(targets), "targets")
    for column, token_target in enumerate(tracked):
        if token_target:
            token_scores[: len(token_target.context), column] = (
                score_context(token_target) * token_target.sources
            )
    return Scores(pool_token_scores(trace, tokens, token_scores, pool), token_scores)
