"""An edit that removes some steps and rewrites others, and its direct effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from course_utils.interventions.direct import is_flip, measure_direct_effects_batch, resolve_steps
from course_utils.interventions.effect import Effect
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.answer import Mask
from course_utils.scoring.units import build_deletion_masks
from course_utils.traces.editing import edit_trace
from course_utils.traces.trace import Trace


@dataclass(frozen=True, eq=False)
class Edit:
    """Steps to remove from a trace, and steps to give new text."""

    trace: Trace
    removed_steps: Sequence[int] = ()
    replacements: Mapping[int, str] = field(default_factory=dict)
    keep_labels: bool = True  # False if the new texts include their labels

    @property
    def steps(self) -> tuple[int, ...]:
        return resolve_steps(self.trace, [*self.removed, *self.replacements])

    @property
    def removed(self) -> tuple[int, ...]:
        return resolve_steps(self.trace, self.removed_steps)

    @property
    def replaced(self) -> tuple[int, ...]:
        return tuple(step for step in self.steps if step not in self.removed)

    @property
    def removes_last_step(self) -> bool:
        return len(self.trace.steps) - 1 in self.removed

    @property
    def mask(self) -> Mask:
        units = [self.trace.n_inputs + step for step in self.removed]
        return build_deletion_masks(self.trace, [units])[0]

    def apply_replacements(self, lm: LanguageModel) -> Trace:
        return edit_trace(lm, self.trace, self.replacements, keep_labels=self.keep_labels)


def measure_edit_effects(lm: LanguageModel, edits: Sequence[Edit]) -> list[Effect]:
    """Return each edit's direct effect: the other steps stay as they were written."""
    items = [
        item
        for edit in edits
        for item in ((edit.trace, [()]), (edit.apply_replacements(lm), [edit.removed]))
    ]
    effects = [effect for (effect,) in measure_direct_effects_batch(lm, items)]
    return [
        replace(
            effect,
            replaced_steps=edit.replaced,
            p_before=unedited.p_before,
            answer_before=unedited.answer,
            share_before=unedited.share_before,
            flipped=is_flip(unedited.answer, effect.answer, edit.trace),
        )
        for edit, unedited, effect in zip(edits, effects[::2], effects[1::2], strict=True)
    ]
