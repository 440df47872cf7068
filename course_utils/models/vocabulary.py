"""A model's vocabulary, as text and in the form that grammars need."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from llguidance import LLTokenizer


class Vocabulary:
    def __init__(
        self, tokenizer_json: str, token_count: int, size: int, end_ids: Sequence[int]
    ) -> None:
        """`size` is the width of the logits, and `token_count` the tokenizer's length."""
        self.size, self.end_ids = size, list(end_ids)
        self.grammar_tokenizer = LLTokenizer(
            tokenizer_json, n_vocab=max(size, token_count), eos_token=self.end_ids
        )

    @cached_property
    def texts(self) -> list[str]:
        """Each token's text. A special token has none, and part of a character is U+FFFD."""
        tokenizer = self.grammar_tokenizer
        return [
            "" if tokenizer.is_special_token(token) else tokenizer.decode_str([token])
            for token in range(self.size)
        ]

    @cached_property
    def _ids_by_text(self) -> dict[str, int]:
        return {text: token for token, text in enumerate(self.texts)}

    def find_tokens(self, texts: Sequence[str]) -> list[int]:
        """Return the ids of those texts that are a single token."""
        return [self._ids_by_text[text] for text in texts if text in self._ids_by_text]


# One takes seconds to build, and the sizes of a model family have the same tokenizer.
get_vocabulary = lru_cache(maxsize=4)(Vocabulary)
