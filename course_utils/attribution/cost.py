"""Reject a method before it runs, if it would take hours or would not fit in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from course_utils.attribution.registry import Workload, get_method_entry
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.models.memory import estimate_activation_bytes_per_token, get_free_memory
from course_utils.traces.tokens import FIXED, Tokens

MAX_TOKENS = 1_000_000  # enough for leave-one-out on 100 units and 16,000 tokens
ALTERNATIVE = "use attricot, with fewer units (max_units=) if that is still too slow"


def compute_workload_size(
    tokens: Tokens, target_units: list[int], options: Mapping[str, Any]
) -> Workload:
    units = tokens.unit[tokens.unit != FIXED]
    counts = [int(np.sum(units < target)) for target in target_units]
    target_weight, last_target = sum(counts) / max(*counts, 1), max(target_units)
    step_count = len(np.unique(tokens.unit[tokens.scored & (tokens.unit < last_target)]))
    return Workload(last_target, max(counts), target_weight, options, step_count)


def validate_cost(lm: LanguageModel, name: str, work: Workload, max_tokens: int | None) -> None:
    entry = get_method_entry(name)
    assert entry is not None
    if entry.needs_gradients:
        lm.gpu_paths.release_memory()
    required_bytes = work.token_count * estimate_activation_bytes_per_token(lm.model)
    if entry.needs_gradients and required_bytes > (free_bytes := get_free_memory(lm.model.device)):
        raise CourseError(
            f"{name} would need about {required_bytes / 1e9:.0f} GB for the gradients of "
            f"{work.token_count:,} tokens, and {free_bytes / 1e9:.0f} GB are free. Choose an "
            f"earlier target, or {ALTERNATIVE}."
        )
    pass_count = entry.estimate_passes(work) if entry.estimate_passes else 0
    token_count = float(f"{pass_count * work.token_count:.2g}")
    if max_tokens is not None and token_count > max_tokens:
        advice = 'Pass targets="answer", or' if work.target_weight > 1 else "Instead,"
        raise CourseError(
            f"{name} would run about {token_count:,.0f} tokens, or {pass_count:,.0f} passes over "
            f"this trace, and max_tokens is {max_tokens:,}. {advice} {ALTERNATIVE}. "
            "To run it anyway, pass max_tokens=None."
        )
