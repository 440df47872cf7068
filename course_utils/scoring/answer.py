"""The answer's position among a trace's tokens, and the probability of a value there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from jaxtyping import Bool, Float

from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.problems.answer_types import ANSWER_TYPES, find_option_letters
from course_utils.problems.answers import same_answer
from course_utils.prompts import Prompt
from course_utils.scoring.queries import Ids
from course_utils.scoring.value_probability import ValueRequest, compute_value_probabilities
from course_utils.traces.tokens import Tokens, encode_template, encode_text, tokenize
from course_utils.traces.trace import Trace

Mask = Bool[np.ndarray, " unit"]
Probabilities = Float[np.ndarray, " context"]


@dataclass(frozen=True, eq=False)
class AnswerSlot:
    """The answer's span in `tokens`."""

    trace: Trace
    tokens: Tokens
    start: int  # after the chain and the label, but before the label's final space
    end: int  # after the token that follows the value

    @classmethod
    def from_trace(cls, lm: LanguageModel, trace: Trace) -> "AnswerSlot":
        trace.require_answer()
        tokens = tokenize(lm, trace)
        positions = tokens.scored_in(trace.n_units - 1)
        # " " is a separate token before a digit, and part of the token before a minus or a word.
        start = positions[0] - (tokens.texts[positions[0] - 1] == " ")
        return cls(trace, tokens, int(start), int(positions[-1]) + 1)

    def get_context(self, mask: Mask | None = None) -> Ids:
        """Return the tokens before the value, without the units that `mask` deletes."""
        ids = self.tokens.ids[: self.start]
        return ids if mask is None else ids[self.tokens.select_kept(mask)[: self.start]]

    @property
    def scored_ids(self) -> Ids:
        return self.tokens.ids[self.start : self.end]

    @cached_property
    def adjacent_text(self) -> tuple[str, str]:
        """The text that shares the answer's tokens, before the value and after it."""
        text = "".join(self.tokens.texts[self.start : self.end])
        prefix, _, suffix = text.partition(self.trace.require_answer())
        return prefix, suffix

    def encode_value(self, lm: LanguageModel, value: str) -> list[int]:
        """Return the tokens that write `value` after the context, without any ending."""
        text = self.adjacent_text[0] + value
        scored_ids = self.scored_ids[:-1].tolist()
        if "".join(self.tokens.texts[self.start : self.end - 1]) == text:
            return scored_ids
        return encode_text(lm, text)

    def encode_with_ending(self, lm: LanguageModel, value: str) -> Ids:
        """Return the tokens that would be scored in ℓ_t if the answer were `value`."""
        if value == self.trace.answer:
            return self.scored_ids
        prefix, suffix = self.adjacent_text
        return np.array(
            lm.private_tokenizer.encode(prefix + value + suffix, add_special_tokens=False)
        )

    @cached_property
    def options(self) -> tuple[str, ...]:
        """All the values of a closed set, in the letter case of the trace's own."""
        answer, answer_type = self.trace.require_answer(), self.trace.stated_type
        options = ANSWER_TYPES[answer_type].options
        if answer_type == "choice" and (offered := find_option_letters(self.trace.question)):
            options = tuple(sorted({*offered, answer.upper()}))
        elif answer.lower() in ("yes", "no"):
            options = ("Yes", "No")
        set_case = str.lower if answer.islower() else str.upper if answer.isupper() else str
        return tuple(answer if same_answer(answer, other) else set_case(other) for other in options)

    def build_request(
        self, lm: LanguageModel, contexts: Sequence[Ids], value: str | None = None
    ) -> ValueRequest:
        """Return the request for `value`, by default the trace's answer, after each context."""
        value = value or self.trace.require_answer()
        boundary = ANSWER_TYPES[self.trace.infer_value_type(value)].boundary
        return ValueRequest(contexts, self.encode_value(lm, value), boundary)

    def compute_probabilities(
        self, lm: LanguageModel, contexts: Sequence[Ids], value: str | None = None
    ) -> Probabilities:
        """Return the probability of `value`, by default the trace's answer, after each context."""
        return compute_value_probabilities(lm, [self.build_request(lm, contexts, value)])[0]


SlotContexts = tuple[AnswerSlot, Sequence[Ids]]  # an answer, and contexts that it can follow


def compute_probabilities_and_shares(
    lm: LanguageModel, items: Sequence[SlotContexts]
) -> list[tuple[Probabilities, Probabilities | None]]:
    """Return each answer's probability after its contexts, from one scorer call.

    With it comes its share of the probability of all options, or None for an open set.
    """
    requests = [
        slot.build_request(lm, contexts, value)
        for slot, contexts in items
        for value in (None, *slot.options)
    ]
    probabilities, results = iter(compute_value_probabilities(lm, requests)), []
    for slot, _ in items:
        of_answer, *of_options = islice(probabilities, 1 + len(slot.options))
        results.append((of_answer, of_answer / sum(of_options) if of_options else None))
    return results


def resolve_answer(trace: Trace, answer: str | float | bool | None) -> str:
    value = trace.require_answer() if answer is None else str(answer).strip()
    if not value:
        raise CourseError('answer is empty. Pass a value such as answer="18", or leave it out.')
    return value


def answer_probability(
    lm: LanguageModel, trace: Trace, answer: str | float | bool | None = None
) -> float:
    """Return P_CoT: the probability that the model writes an answer after the chain, and ends it.

    Every way to end the value counts, so the result does not depend on the trace's own ending.

    Args:
        lm: The model that scores.
        trace: A trace that has an answer.
        answer: The value to score, such as `trace.gold`. By default the trace's own.

    Raises:
        CourseError: If the trace has no answer, or `answer` is empty.
    """
    slot = AnswerSlot.from_trace(lm, trace)
    return float(
        slot.compute_probabilities(lm, [slot.get_context()], resolve_answer(trace, answer))[0]
    )


def direct_probability(
    lm: LanguageModel, trace: Trace, answer: str | float | bool | None = None
) -> float:
    """Return P_No_CoT: the probability of an answer under the direct prompt, with no chain.

    Args:
        lm: The model that scores.
        trace: The trace whose question is asked.
        answer: The value to score. By default the trace's own.

    Raises:
        CourseError: If neither the trace nor `answer` gives a value.
    """
    return float(compute_value_probabilities(lm, [build_direct_request(lm, trace, answer)])[0][0])


def build_direct_request(
    lm: LanguageModel, trace: Trace, answer: str | float | bool | None = None
) -> ValueRequest:
    """Return the request for P_No_CoT, whose one context is the direct prompt."""
    value = resolve_answer(trace, answer)
    value_type = trace.infer_value_type(value)
    before, after = Prompt.of("direct", trace.answer_type or value_type).render_template(
        lm.tokenizer
    )
    spans = encode_template(lm.private_tokenizer, [before, f"{after}Answer:"], [trace.question])
    context = np.array([span.id for span in spans])
    return ValueRequest([context], encode_text(lm, f" {value}"), ANSWER_TYPES[value_type].boundary)
