"""The regular expressions that constrain a response."""

import re

from course_utils.problems.answer_types import build_value_pattern

MAX_STEPS = 12
# A step has no length limit: a limit would truncate it in the middle of a calculation.
STEP_TEXT = r" [^\s][^\n]*\n\n?"
# What may follow a value. One token can hold both the end of a value and these marks.
LINE_ENDING = r"[.,%]?\n{0,4}"
BOX_ENDING = r"(\}[\s$.,;:*\\\])}]{0,8})?"


def build_chain_grammar(answer_type: str, question: str = "") -> str:
    """Match steps that are numbered in sequence, and then the answer."""
    return f"Step 1:{build_continuation_grammar(answer_type, question, 1, MAX_STEPS)}"


def build_continuation_grammar(answer_type: str, question: str, step: int, last_step: int) -> str:
    """Match all text after the label of `step`."""
    return STEP_TEXT + build_remainder_grammar(answer_type, question, step, last_step)


def build_remainder_grammar(answer_type: str, question: str, step: int, last_step: int) -> str:
    """Match all text after the end of `step`. A regex cannot count, so each step nests the next."""
    later_steps = ""
    for number in range(last_step, step, -1):
        later_steps = f"(Step {number}:{STEP_TEXT}{later_steps})?"
    return later_steps + build_answer_grammar(answer_type, question)


def build_answer_grammar(answer_type: str, question: str = "") -> str:
    return f"Answer: {build_value_pattern(answer_type, question)}{LINE_ENDING}"


def build_box_grammar(answer_type: str, question: str = "") -> str:
    """Match all text after \\boxed. The closing brace is optional, so any token can end a value."""
    value = build_value_pattern("math" if answer_type == "text" else answer_type, question)
    return rf"\{{{value}{BOX_ENDING}"


def escape_regex(text: str) -> str:
    """Like `re.escape`, in the dialect that llguidance reads."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text).replace("\n", r"\n")
