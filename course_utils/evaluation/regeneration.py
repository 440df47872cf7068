"""The AttriCoT paper's second check: regenerate a target without its top sources.

The paper measures how far the target's meaning moves. Here the distance between two steps is

    1 − (the share of their numbers that both have + the similarity of their wording) / 2

or 1 − that similarity, if neither has a number. Two answers are 0 apart or, after a flip, 1.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from difflib import SequenceMatcher
from numbers import Integral
from statistics import fmean
from typing import TYPE_CHECKING

from course_utils.attribution.result import Attribution
from course_utils.displayable import Displayable
from course_utils.errors import CourseError
from course_utils.generation.answer_decoding import decode_answers
from course_utils.generation.continuation import RolloutOptions, sample_continuations
from course_utils.generation.prefix import build_prefix
from course_utils.interventions.direct import is_flip
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.answer import AnswerSlot
from course_utils.scoring.units import Targets, build_deletion_masks, resolve_targets
from course_utils.traces.step_results import find_values
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace

if TYPE_CHECKING:
    from pandas import DataFrame

DELETED_FRACTION = 0.2  # of a target's sources, as in the paper's curves
MAX_LENGTH_RATIO, EXTRA_TOKENS = 2, 20  # a new step's length limit, from the original's length
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|\w+")  # Thai, Japanese and Chinese have no spaces


@dataclass(frozen=True)
class RegeneratedTarget:
    """One sample of one target. The distances are from `original`."""

    target: int  # an index among the T output units
    deleted: tuple[int, ...]  # indices among the S+T units
    original: str
    control: str  # regenerated with nothing deleted, on the same seed
    regenerated: str
    control_distance: float
    distance: float


@dataclass(frozen=True)
class Regeneration(Displayable):
    """How far each target moves when it is generated again without its top sources."""

    method: str
    model: str
    samples: tuple[RegeneratedTarget, ...]

    @property
    def distance(self) -> float:
        return fmean(sample.distance for sample in self.samples)

    @property
    def control_distance(self) -> float:
        return fmean(sample.control_distance for sample in self.samples)

    @property
    def shift(self) -> float:
        """The part of the distance that the deletion causes. A faithful method's is large."""
        return self.distance - self.control_distance

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each sample of each target."""
        import pandas

        return pandas.DataFrame(map(asdict, self.samples))


def regenerate_targets(
    lm: LanguageModel,
    trace: Trace,
    result: Attribution,
    targets: Targets | None = None,
    *,
    k: int | None = None,
    samples: int = 1,
    temperature: float = 0.0,
    seed: int = 0,
) -> Regeneration:
    """Delete each target's top sources, generate the target again, and measure how far it moved.

    Args:
        lm: The model that generates.
        trace: The trace that `result` is for.
        result: The attribution that ranks the sources, question sentences included.
        targets: "all", "answer", or indices among the T output units. By default the result's.
        k: The number of sources to delete. By default a fifth of each target's, rounded up.
        samples: The samples of each step, if `temperature` is above 0.
        temperature: The sampling temperature for steps. An answer is always decoded greedily.
        seed: The sampling seed.

    Returns:
        The new texts and their distances from the original, beside a control with no deletion.

    Raises:
        CourseError: If `result` is for another trace or lacks a target, or an option is invalid.
    """
    result.validate_trace(trace)
    options = RolloutOptions(samples, temperature, seed)
    if k is not None and not (isinstance(k, Integral) and k >= 1):
        raise CourseError(f"k must be an integer of at least 1, got {k!r}.")
    if samples > options.sample_count:
        raise CourseError(f"samples={samples} needs a temperature above 0, such as 0.7.")
    deletions = {
        target: result.ranking(target)[
            : k or math.ceil((trace.n_inputs + target) * DELETED_FRACTION)
        ]
        for target in resolve_targets(trace, result.targets if targets is None else targets)
    }
    step_deletions = {t: units for t, units in deletions.items() if t < len(trace.steps)}
    rows = regenerate_steps(lm, trace, step_deletions, options)
    if len(trace.steps) in deletions:  # repeated, so that every target has the same weight
        rows += [regenerate_answer(lm, trace, deletions[len(trace.steps)])] * options.sample_count
    return Regeneration(result.method, lm.name, tuple(rows))


def regenerate_steps(
    lm: LanguageModel, trace: Trace, deletions: dict[int, list[int]], options: RolloutOptions
) -> list[RegeneratedTarget]:
    tokens, prefixes = tokenize(lm, trace), []
    for step, units in deletions.items():
        limit = MAX_LENGTH_RATIO * len(tokens.scored_in(trace.n_inputs + step)) + EXTRA_TOKENS
        for mask in build_deletion_masks(trace, [[], units]):
            prefix = build_prefix(lm, trace, step, mask, with_next_label=True, tokens=tokens)
            prefixes.append(replace(prefix, max_new_tokens=limit))  # only one new step is read
    texts = [
        [next(iter(prefix.get_new_steps(rollout)), "") for rollout in rollouts]
        for prefix, rollouts in zip(
            prefixes, sample_continuations(lm, prefixes, options), strict=True
        )
    ]
    rows = []
    for (step, units), controls, edited in zip(
        deletions.items(), texts[::2], texts[1::2], strict=True
    ):
        unit = trace.layout.steps[step]
        original = trace.response[unit.body : unit.end].strip()
        for pair in zip(controls, edited, strict=True):
            distances = [compute_step_distance(original, new, trace.chain_language) for new in pair]
            rows.append(RegeneratedTarget(step, tuple(units), original, *pair, *distances))
    return rows


def regenerate_answer(lm: LanguageModel, trace: Trace, units: Sequence[int]) -> RegeneratedTarget:
    slot, original = AnswerSlot.from_trace(lm, trace), trace.require_answer()
    contexts = [slot.get_context(mask) for mask in build_deletion_masks(trace, [[], units])]
    control, regenerated = decode_answers(lm, slot, contexts)
    return RegeneratedTarget(
        target=len(trace.steps),
        deleted=tuple(units),
        original=original,
        control=control or "",
        regenerated=regenerated or "",
        control_distance=float(is_flip(original, control, trace)),
        distance=float(is_flip(original, regenerated, trace)),
    )


def compute_step_distance(step: str, other: str, language: str) -> float:
    """Return 0 for the same numbers and wording, and 1 for texts that share neither."""
    words, other_words = sorted(WORD.findall(text.casefold()) for text in (step, other))
    similarities = [SequenceMatcher(None, words, other_words, autojunk=False).ratio()]
    values, other_values = find_values(step, language), find_values(other, language)
    if values or other_values:
        similarities.append(len(values & other_values) / len(values | other_values))
    return 1 - fmean(similarities)
