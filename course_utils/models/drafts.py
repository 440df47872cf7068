"""Predict a sequence's next tokens from its own text, for speculative decoding.

A chain repeats phrases of its question and of its earlier steps. So the tokens that followed the
last occurrence of its ending are a *draft* of what comes next (prompt lookup, Saxena 2023). One
step computes the logits after every draft token, and each token is still chosen from its logits.
A wrong draft therefore costs time, and cannot change the text.
"""

import struct
from collections.abc import Sequence
from itertools import cycle, islice

MATCH_LENGTHS = (1, 2, 4, 8, 16, 32)
MAX_DRAFT_TOKENS = 16
# The cost of a step that runs no token, which is mostly reading the weights, in tokens.
CPU_STEP_COST, ACCELERATOR_STEP_COST = 8, 64


def build_draft(ids: Sequence[int], batch_size: int, on_cpu: bool) -> list[int]:
    """Return the tokens that are expected to save more time than it takes to verify them."""
    match_length, match_end = find_repeated_suffix(ids)
    # A draft token costs 1. If it is right, it also saves this sequence's share of a step.
    min_probability = 1 / (1 + (CPU_STEP_COST if on_cpu else ACCELERATOR_STEP_COST) / batch_size)
    draft: list[int] = []
    probability = 1.0
    # If the draft reaches the end of the text, the text is a loop.
    for token in islice(cycle(ids[match_end:]), MAX_DRAFT_TOKENS):
        # An estimate: the longer a match is, the more often it continues.
        probability *= 1 - 2 / (match_length + len(draft) + 3)
        if probability < min_probability:
            break
        draft.append(token)
    return draft


def find_repeated_suffix(ids: Sequence[int]) -> tuple[int, int]:
    """Return the longest of `MATCH_LENGTHS` whose suffix occurs earlier, and where it last ends.

    Without a match, they are 0 and len(ids).
    """
    # One character for each id, since a string has a fast search. `chr` takes twice as long.
    text = struct.pack(f"<{len(ids)}I", *ids).decode("utf-32-le", "surrogatepass")
    match = 0, len(ids)
    for length in MATCH_LENGTHS:
        if (start := text.rfind(text[-length:], 0, -1)) < 0:
            break
        match = length, start + length
    return match
