"""Constrain a sequence to a regular expression, with llguidance (Outlines' backend)."""

import numpy as np
from llguidance import LLMatcher, grammar_from

from course_utils.models.sampling import TokenBitmask
from course_utils.models.vocabulary import Vocabulary


class GrammarConstraint:
    """Mask tokens only until the text first matches the pattern.

    After that, a mask could only lengthen text that the model may have finished: with " dollars"
    masked, the "0" after "4" would win. So the model chooses freely, and the first token that
    the pattern rejects ends the sequence, at its longest match.
    """

    def __init__(self, pattern: str, vocabulary: Vocabulary) -> None:
        self.matcher = LLMatcher(
            vocabulary.grammar_tokenizer, grammar_from("regex", pattern), log_level=0
        )
        self.token_count = 0
        self.match_length: int | None = None  # in tokens, of the longest complete match
        self.rejected = False

    def compute_bitmask(self) -> TokenBitmask | None:
        """Return the tokens that may come next, or None if the model is free to choose any."""
        if self.match_length is not None:
            return None
        return np.frombuffer(self.matcher.compute_bitmask(), dtype=np.uint8)

    def find_forced_token(self) -> int | None:
        """Return the next token, if the pattern forces it. The mask then has only that token."""
        forced_tokens = self.matcher.compute_ff_tokens() if self.match_length is None else []
        return forced_tokens[0] if forced_tokens else None

    def consume_token(self, token: int) -> None:
        self.rejected = self.matcher.try_consume_tokens([token]) == 0
        if not self.rejected:
            self.token_count += 1
            if self.matcher.is_accepting():
                self.match_length = self.token_count
