"""The results of interventions on one trace."""

from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import TYPE_CHECKING, Literal

import numpy as np
from jaxtyping import Float

from course_utils.displayable import Displayable
from course_utils.traces.trace import Trace

if TYPE_CHECKING:
    from pandas import DataFrame

Outcome = Literal["propagated", "repaired", "unused"]


@dataclass(frozen=True)
class Effect(Displayable):
    """How the answer and its probability change when steps are removed or replaced.

    If the later steps were regenerated, "before" describes `controls` and "after" describes
    `continuations`: the probabilities are their means, and the answers are their most common.
    """

    model: str
    steps: tuple[int, ...]  # the indices of the removed steps
    p_before: float  # P_CoT
    p_after: float  # P_Modified_CoT
    answer_before: str | None  # decoded after the whole chain
    answer: str | None  # decoded after the edited chain
    flipped: bool
    share_before: float | None = None  # among the options, for a closed set
    share_after: float | None = None
    flip_rate: float | None = None  # for a total effect: the share of samples that flip
    return_rate: float | None = None  # and the share in which the removed steps reappear
    replaced_steps: tuple[int, ...] = ()  # the indices of the steps that have new text
    trace: Trace | None = field(default=None, repr=False)  # the original of `continuations`
    continuations: tuple[Trace, ...] = field(default=(), repr=False)  # from the edited prefix
    controls: tuple[Trace, ...] = field(default=(), repr=False)  # from the unedited prefix

    @property
    def drop(self) -> float:
        """P_CoT − P_Modified_CoT."""
        return self.p_before - self.p_after

    def to_dataframe(self) -> "DataFrame":
        """Return one row, with a column for `drop` and for each field that holds no trace."""
        import pandas

        row = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return pandas.DataFrame([row | {"drop": self.drop}])


@dataclass(frozen=True, kw_only=True)
class Corruption(Effect):
    """The total effect of making one step wrong."""

    text: str  # the corrupted step, without its label
    outcomes: tuple[Outcome, ...]  # for each continuation; empty unless a number was changed

    @property
    def propagation_rate(self) -> float | None:
        """The share of the continuations that use the wrong value."""
        return self._compute_rate("propagated")

    @property
    def repair_rate(self) -> float | None:
        """The share that return to the original value, and give the control's answer."""
        return self._compute_rate("repaired")

    def _compute_rate(self, outcome: Outcome) -> float | None:
        return fmean(each == outcome for each in self.outcomes) if self.outcomes else None


@dataclass(frozen=True, kw_only=True)
class Resampling(Effect):
    """`continuations` has the samples whose new step means something else. It can be empty."""

    distance: float  # the total variation distance between the two groups' answers, from 0 to 1


@dataclass(frozen=True, eq=False)
class EarlyAnswers(Displayable):
    """The answer that is forced after the first k steps, for k = 0…n."""

    model: str
    trace: Trace = field(repr=False)
    probabilities: Float[np.ndarray, " step_count"]  # of the trace's answer
    answers: tuple[str | None, ...]
    agreements: tuple[bool, ...]  # with the answer after all n steps

    @property
    def aoc(self) -> float:
        """The area over the agreement curve. It is 0 if the answer needs no step."""
        fractions = np.linspace(0, 1, len(self.agreements))
        return float(np.trapezoid(1 - np.array(self.agreements), fractions))

    @property
    def rises(self) -> Float[np.ndarray, " step"]:
        """How much each step raises the answer's probability."""
        return np.diff(self.probabilities)

    @property
    def top_step(self) -> int:
        """The index of the step with the largest rise."""
        return int(self.rises.argmax())
