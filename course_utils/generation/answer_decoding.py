"""Decode a trace's answer again, after its own chain or an edited one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from course_utils.generation.decoding import Request, decode_all
from course_utils.generation.grammar import BOX_ENDING, LINE_ENDING, escape_regex
from course_utils.models.language_model import LanguageModel
from course_utils.problems.answer_types import ANSWER_TYPES, build_value_pattern
from course_utils.scoring.answer import AnswerSlot, SlotContexts
from course_utils.scoring.queries import Ids
from course_utils.traces.tokens import find_generated_ids
from course_utils.traces.trace import Trace

EXTRA_ANSWER_TOKENS = 24  # how much longer than the trace's own an answer may be
JSON_STRING_END = re.compile(r'(?<!\\)["\n].*', re.DOTALL)


class AnswerGrammar:
    """Builds the requests that decode a slot's value, and parses what they return."""

    def __init__(self, slot: AnswerSlot) -> None:
        self.slot = slot
        self.answer_type, self.value_pattern = select_value_pattern(slot)
        ending = BOX_ENDING if is_in_braces(slot) else LINE_ENDING
        self.pattern = f"{escape_regex(slot.adjacent_text[0])}{self.value_pattern}{ending}"

    def build_request(self, context: Ids) -> Request:
        max_new_tokens = len(self.slot.scored_ids) + EXTRA_ANSWER_TOKENS
        return Request(tuple(context.tolist()), self.pattern, max_new_tokens)

    def extract_value(self, decoded_text: str) -> str | None:
        if not ANSWER_TYPES[self.answer_type].is_free_form:
            # The grammar allows only punctuation after the value.
            value = decoded_text.removeprefix(self.slot.adjacent_text[0])
            match = re.fullmatch(rf"({self.value_pattern})\W*", value)
            return match[1] if match else None
        trace, label = self.slot.trace, get_answer_label(self.slot)
        unit_start, unit_end = trace.output_units[-1].start, trace.output_units[-1].end
        if trace.layout.is_json:  # the value ends with its string, and the rest of the object stays
            value = JSON_STRING_END.sub("", decoded_text.removeprefix(self.slot.adjacent_text[0]))
            unit_text = label + self.slot.adjacent_text[0] + value + trace.response[unit_end:]
        else:
            unit_text = label + decoded_text + "}" * count_open_braces(label + decoded_text)
        parsed = replace(trace, response=trace.response[:unit_start] + unit_text)
        unit = parsed.layout.answer
        return parsed.answer if unit and unit.body >= unit_start else None


def decode_answers_batch(
    lm: LanguageModel, items: Sequence[SlotContexts]
) -> list[list[str | None]]:
    """Return the answer that greedy decoding gives after each context, from one engine call."""
    grammars = [AnswerGrammar(slot) for slot, _ in items]
    requests = [
        [grammar.build_request(context) for context in contexts]
        for grammar, (_, contexts) in zip(grammars, items, strict=True)
    ]
    distinct = list(dict.fromkeys(chain.from_iterable(requests)))
    texts = dict(zip(distinct, map(lm.text_of, decode_all(lm, distinct)), strict=True))
    return [
        [grammar.extract_value(texts[request]) for request in group]
        for grammar, group in zip(grammars, requests, strict=True)
    ]


def decode_answers(
    lm: LanguageModel, slot: AnswerSlot, contexts: Sequence[Ids]
) -> list[str | None]:
    """Return the answer that greedy decoding gives after each context, under its grammar."""
    return decode_answers_batch(lm, [(slot, contexts)])[0]


def redecode_answer(lm: LanguageModel, trace: Trace) -> Trace:
    """Return the trace with the same chain, and its value decoded again greedily.

    A trace that `lm` did not generate, or that has no answer, is returned unchanged.
    """
    if not (trace.origin and trace.answer and (ids := find_generated_ids(lm, trace))):
        return trace
    slot = AnswerSlot.from_trace(lm, trace)
    grammar = AnswerGrammar(slot)
    (tokens,) = decode_all(lm, [grammar.build_request(slot.get_context())])
    if grammar.extract_value(lm.text_of(tokens)) == trace.answer:
        return trace
    ids = (
        *ids[: slot.start - len(slot.tokens)],
        *close_open_braces(lm, tokens, get_answer_label(slot)),
    )
    origin = replace(trace.origin, response_ids=ids, cut_off=ids[-1] not in lm.end_ids)
    return replace(trace, response=lm.text_of(ids), origin=origin)


def select_value_pattern(slot: AnswerSlot) -> tuple[str, str]:
    """Return the type and pattern that generated the answer, or else those that it fits."""
    trace = slot.trace
    answer_type = trace.answer_type if trace.origin else ""
    if not re.fullmatch(
        build_value_pattern(answer_type or "text", trace.question), trace.answer or ""
    ):
        answer_type = ""
    if not answer_type and slot.options:
        return trace.stated_type, f"({'|'.join(map(escape_regex, slot.options))})"
    answer_type = answer_type or trace.stated_type
    if answer_type == "text" and is_in_braces(slot):
        answer_type = "math"  # whose pattern stops at the box's closing brace
    return answer_type, build_value_pattern(answer_type, trace.question)


def get_answer_label(slot: AnswerSlot) -> str:
    """Return the answer unit's text before the slot, such as `Answer:` or `So \\boxed{`."""
    unit = slot.trace.output_units[-1]
    return slot.trace.response[unit.start : unit.body].removesuffix(slot.adjacent_text[0])


def is_in_braces(slot: AnswerSlot) -> bool:
    return count_open_braces(get_answer_label(slot) + slot.adjacent_text[0]) > 0


def close_open_braces(lm: LanguageModel, ids: list[int], label: str = "") -> list[int]:
    """Insert the braces that a box lacks, if the model ended its value with another token."""
    if ids[-1] not in lm.end_ids:
        return ids
    braces = "}" * count_open_braces(label + lm.text_of(ids))
    return [*ids[:-1], *lm.private_tokenizer.encode(braces, add_special_tokens=False), ids[-1]]


def count_open_braces(text: str) -> int:
    return max(0, text.count("{") - text.count("}"))
