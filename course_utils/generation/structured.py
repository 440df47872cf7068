"""Decode a chain under a JSON schema: resume its grammar after a prefix, and close its object."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from course_utils.generation.constraint import GrammarConstraint
from course_utils.generation.decoding import Request, decode_all
from course_utils.generation.schema import ChainSchema
from course_utils.models.engine import EngineRequest
from course_utils.models.language_model import LanguageModel
from course_utils.traces.tokens import encode_text
from course_utils.traces.trace import Trace

MAX_TRAILING_TOKENS = 200  # for the fields after the answer


@dataclass(frozen=True)
class ResumedRequest(Request):
    """A request whose grammar is for a whole response, which starts with `matched_ids`."""

    matched_ids: tuple[int, ...] = ()

    def to_engine_request(self, lm: LanguageModel) -> EngineRequest:
        request = super().to_engine_request(lm)
        if not (self.grammar and self.matched_ids):
            return request
        create = partial(resume_constraint, lm, self.grammar, self.matched_ids)
        return replace(request, create_constraint=create)


def resume_constraint(lm: LanguageModel, grammar: str, ids: Sequence[int]) -> GrammarConstraint:
    constraint = GrammarConstraint(grammar, lm.vocabulary)
    constraint.rejected = constraint.matcher.try_consume_tokens(list(ids)) < len(ids)
    return constraint


def select_schema_grammar(lm: LanguageModel, trace: Trace, ids: Sequence[int]) -> str | None:
    """Return the grammar of the trace's schema, or None if it has none or `ids` violate it."""
    if not trace.schema:
        return None
    grammar = ChainSchema(trace.schema).build_grammar(trace.answer_type, trace.question)
    return None if resume_constraint(lm, grammar, ids).rejected else grammar


def close_json_responses(
    lm: LanguageModel, items: Sequence[tuple[str | None, Sequence[int], list[int]]]
) -> list[list[int]]:
    """Complete each (schema, prompt, response) whose grammar ended with the answer's value."""
    responses, requests = [ids for _, _, ids in items], {}
    for row, (schema_text, prompt, ids) in enumerate(items):
        if not (schema_text and ids[-1] in lm.end_ids):
            continue
        schema = ChainSchema(schema_text)
        closing = find_missing_closing(lm.text_of(ids), bool(schema.keys_after_answer))
        if closing is None:
            continue
        responses[row] = [*ids[:-1], *encode_text(lm, closing)]
        if schema.keys_after_answer:
            context = [*prompt, *responses[row]]
            requests[row] = Request(context, schema.build_trailing_grammar(), MAX_TRAILING_TOKENS)
        else:
            responses[row].append(ids[-1])
    for row, new_ids in zip(requests, decode_all(lm, list(requests.values())), strict=True):
        responses[row] += new_ids
    return responses


def find_missing_closing(text: str, has_later_fields: bool) -> str | None:
    """Return what `text` lacks to end its last field, or None if it is not at a field's end."""
    separator, rest = (",", '"":0}') if has_later_fields else ("}", "")
    return next(
        (end for end in ("", separator, f'"{separator}') if is_json(text + end + rest)), None
    )


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
