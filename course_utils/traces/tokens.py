"""Tokenise a trace once, and assign each token to a unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from tokenizers.decoders import DecodeStream

from course_utils.prompts import THINK_TAG_LINE
from course_utils.traces.markup import THINK_OPENS
from course_utils.traces.trace import Trace

if TYPE_CHECKING:  # so that a saved attribution loads without importing PyTorch
    from transformers import PreTrainedTokenizerFast

    from course_utils.models.language_model import LanguageModel

FIXED = -1  # the unit index of the template, the instructions and the example


class TokenSpan(NamedTuple):
    """A token's id, and the character offsets of its text."""

    id: int
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Tokens:
    """A trace's tokens. The four fields have the same length."""

    ids: Int[np.ndarray, " token"]
    unit: Int[np.ndarray, " token"]  # the index of the unit, or FIXED
    scored: Bool[np.ndarray, " token"]
    texts: tuple[str, ...]  # a character that takes several tokens is shown on the last

    def __len__(self) -> int:
        return len(self.ids)

    def select_kept(self, mask: Bool[np.ndarray, " unit"]) -> Bool[np.ndarray, " token"]:
        """Mark the tokens that remain when the units that are False in `mask` are deleted."""
        return (self.unit == FIXED) | mask[self.unit]

    def scored_in(self, unit: int) -> Int[np.ndarray, " position"]:
        return np.flatnonzero(self.scored & (self.unit == unit))


def tokenize(lm: "LanguageModel", trace: Trace) -> Tokens:
    """Return the trace's tokens in the model's chat template.

    Args:
        lm: The model whose tokenizer and template are used. If it generated the trace, the
            response keeps the ids that it produced.
        trace: The trace to tokenise.
    """
    before, after = render_prompt(lm, trace)
    if generated_ids := find_generated_ids(lm, trace):
        text = trace.response
        response = locate_tokens(lm, generated_ids, len(text))
    else:
        text = trace.response.rstrip()  # a pasted line end would be scored as the model's choice
        response = encode_template(lm.private_tokenizer, ["", ""], [text])
        if not trace.cut_off:
            response.append(TokenSpan(lm.end_ids[0], len(text), len(text)))
    prompt_text = before + trace.question + after
    prompt = encode_template(lm.private_tokenizer, [before, after], [trace.question])

    unit = np.full(len(prompt) + len(response), FIXED)
    scored = np.zeros(len(unit), dtype=bool)
    offsets = find_anchor_offsets(prompt, prompt_text) - len(before)
    for index, sentence in enumerate(trace.question_units):
        unit[: len(prompt)][(sentence.start <= offsets) & (offsets < sentence.end)] = index

    response_unit, response_scored = unit[len(prompt) :], scored[len(prompt) :]  # views
    offsets, ends = (
        find_anchor_offsets(response, text),
        np.array([span.end for span in response], dtype=int),
    )
    for index, output in enumerate(trace.output_units, start=trace.n_inputs):
        inside = (output.start <= offsets) & (offsets < min(output.end, len(text)))
        if trace.layout.is_json:  # a token such as `.",` is syntax, which a deletion must keep
            inside &= ends <= output.end
        response_unit[inside] = index
        response_scored[inside & (ends > output.body)] = True
    if answer := trace.layout.answer:
        value = np.flatnonzero((ends > answer.body) & (offsets < trace.layout.value_end))
        value_and_next = slice(value[0], value[-1] + 2)  # so that 18 gets no credit for 180
        response_scored[response_unit == trace.n_units - 1] = False
        response_scored[value_and_next], response_unit[value_and_next] = True, trace.n_units - 1

    ids = np.array([span.id for span in prompt + response])
    return Tokens(ids, unit, scored, tuple(decode_token_texts(lm.tokenizer, ids.tolist())))


def count_chain_tokens(lm: "LanguageModel", trace: Trace) -> int:
    """Return the number of tokens in the steps and the answer."""
    return int((tokenize(lm, trace).unit >= trace.n_inputs).sum())


def render_prompt(lm: "LanguageModel", trace: Trace) -> tuple[str, str]:
    """Return the fixed text before the question, and that between it and the response."""
    if trace.origin and find_generated_ids(lm, trace):
        return trace.origin.before_question, trace.origin.after_question
    before, after = trace.prompt.render_template(lm.tokenizer)
    if THINK_OPENS.match(trace.response):  # so that the tag isn't there twice
        after = after.removesuffix(THINK_TAG_LINE)
    return before, after


def find_generated_ids(lm: "LanguageModel", trace: Trace) -> tuple[int, ...] | None:
    """Return the response's stored token ids, or None unless this model generated them."""
    origin = trace.origin
    if origin and origin.model == lm.name and lm.text_of(origin.response_ids) == trace.response:
        return origin.response_ids
    return None


def encode_text(lm: "LanguageModel", text: str) -> list[int]:
    """Tokenise text from a user or a model, in which a special token's name is plain text."""
    return [span.id for span in encode_template(lm.private_tokenizer, ["", ""], [text])]


def encode_template(
    tokenizer: "PreTrainedTokenizerFast", template: Sequence[str], texts: Sequence[str]
) -> list[TokenSpan]:
    """Tokenise `texts` between the parts of `template`. In `texts`, "<|im_end|>" is plain text."""
    full_text, text_ranges = template[0], []
    for text, fixed in zip(texts, template[1:], strict=True):
        text_ranges.append(range(len(full_text), len(full_text) + len(text)))
        full_text += text + fixed
    special_ids = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}

    def encode_range(start: int, end: int, *, plain: bool) -> list[TokenSpan]:
        encoded = tokenizer(
            full_text[start:end],
            add_special_tokens=False,  # the template has already written them
            split_special_tokens=plain,
            return_offsets_mapping=True,
            verbose=False,
        )
        pairs = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        return [TokenSpan(token, start + left, start + right) for token, (left, right) in pairs]

    result = []
    for token, start, end in encode_range(0, len(full_text), plain=False):
        is_user_text = token in special_ids and any(
            start in text_range for text_range in text_ranges
        )
        result += (
            encode_range(start, end, plain=True) if is_user_text else [TokenSpan(token, start, end)]
        )
    return result


def decode_token_texts(tokenizer: "PreTrainedTokenizerFast", ids: list[int]) -> list[str]:
    """Decode token by token. A token that ends in the middle of a character gives no text yet."""
    stream = DecodeStream(skip_special_tokens=False)
    return [stream.step(tokenizer.backend_tokenizer, token) or "" for token in ids]


def locate_tokens(lm: "LanguageModel", ids: tuple[int, ...], text_length: int) -> list[TokenSpan]:
    """Return the spans of generated tokens. Tokens that share a character have the same span."""
    spans: list[TokenSpan] = []
    start = 0
    for index, text in enumerate(decode_token_texts(lm.tokenizer, list(ids))):
        if text:
            end = min(start + len(text), text_length)
            spans += [TokenSpan(token, start, end) for token in ids[len(spans) : index + 1]]
            start = end
    return spans + [TokenSpan(token, start, text_length) for token in ids[len(spans) :]]


def find_anchor_offsets(spans: list[TokenSpan], text: str) -> Int[np.ndarray, " token"]:
    """Return the offset of each token's first non-space character, which decides its unit."""
    offsets = []
    for _, start, end in spans:
        visible = text[start:end].lstrip()
        offsets.append(end - len(visible) if visible else start)
    return np.array(offsets, dtype=int)
