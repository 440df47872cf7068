"""The start of a trace, as the tokens that a rollout continues from."""

import re
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from course_utils.generation.grammar import (
    MAX_STEPS,
    build_continuation_grammar,
    build_remainder_grammar,
)
from course_utils.generation.structured import select_schema_grammar
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.answer import Mask
from course_utils.traces.tokens import Tokens, encode_template, render_prompt, tokenize
from course_utils.traces.trace import Origin, Trace

COURSE_LABEL = re.compile(r"Step (\d{1,3}):")
# A rollout may have twice the tokens that it replaces, and 100 more.
MAX_LENGTH_RATIO, EXTRA_TOKENS = 2, 100


@dataclass(frozen=True, eq=False)
class Prefix:
    trace: Trace  # the source of the prompt, the gold answer and the answer type
    question: str  # without any deleted sentences
    template: tuple[str, str]  # the fixed text before and after the question
    prompt_ids: tuple[int, ...]
    response_ids: tuple[int, ...]
    text: str  # of `response_ids`
    grammar: str | None  # for the rest of the response
    max_new_tokens: int
    matched_ids: tuple[int, ...] = ()  # under a schema, the tokens that `grammar` starts after

    def build_trace(self, lm: LanguageModel, ids: list[int], *, forced: bool = False) -> Trace:
        """Return the trace whose whole response is `ids`."""
        origin = Origin(lm.name, *self.template, tuple(ids), ids[-1] not in lm.end_ids, forced)
        return replace(
            self.trace,
            question=self.question,
            response=lm.text_of(ids),
            origin=origin,
            author="",
            labels=(),
        )

    def get_new_steps(self, continuation: Trace) -> list[str]:
        """Return the text of the steps that `continuation` has after this prefix."""
        starts = (max(unit.body, len(self.text)) for unit in continuation.layout.steps)
        texts = (
            continuation.response[start : unit.end].strip()
            for start, unit in zip(starts, continuation.layout.steps, strict=True)
        )
        return [text for text in texts if text]


def build_prefix(
    lm: LanguageModel,
    trace: Trace,
    step_count: int,
    mask: Mask | None = None,
    *,
    with_next_label: bool = False,
    tokens: Tokens | None = None,
) -> Prefix:
    """Return the prompt and the first `step_count` steps, without the units that `mask` deletes.

    `with_next_label` adds the next step's label, so that the model must write that step.
    `tokens` is `tokenize(lm, trace)`, for a caller that builds several prefixes of one trace.
    """
    tokens = tokenize(lm, trace) if tokens is None else tokens
    mask = np.ones(trace.n_units, dtype=bool) if mask is None else mask
    template = render_prompt(lm, trace)
    start = len(encode_template(lm.private_tokenizer, template, [trace.question]))
    end = max(start, find_prefix_end(tokens, trace.n_inputs, step_count, with_next_label))
    if trace.layout.is_json and step_count and not with_next_label:
        end += '"' in tokens.texts[end]  # close the string, so that the step can't grow
    kept = tokens.select_kept(mask)
    response_ids = tuple(tokens.ids[start:end][kept[start:end]].tolist())
    text = lm.text_of(response_ids)
    sentences = compress(trace.units, mask[: trace.n_inputs])
    # Deleted steps are empty strings, which the schema may reject, so the grammar reads them too.
    matched_ids = tuple(tokens.ids[start:end].tolist()) if trace.schema else ()
    return Prefix(
        trace=trace,
        question=trace.question if mask[: trace.n_inputs].all() else "".join(sentences),
        template=template,
        prompt_ids=tuple(tokens.ids[:start][kept[:start]].tolist()),
        response_ids=response_ids,
        text=text,
        grammar=select_schema_grammar(lm, trace, matched_ids)
        or select_grammar(trace, step_count, text, with_next_label),
        matched_ids=matched_ids,
        max_new_tokens=MAX_LENGTH_RATIO * (len(tokens) - end) + EXTRA_TOKENS,
    )


def find_prefix_end(tokens: Tokens, n_inputs: int, step_count: int, with_next_label: bool) -> int:
    next_unit = n_inputs + step_count
    if with_next_label:
        is_later = (tokens.unit > next_unit) | ((tokens.unit == next_unit) & tokens.scored)
        end = int(np.append(is_later, True).argmax())
    elif step_count:
        end = int(np.flatnonzero((tokens.unit >= 0) & (tokens.unit < next_unit))[-1]) + 1
    else:  # with any fixed text that opens the response, such as <think>
        end = int((tokens.unit >= next_unit).argmax())
    # A space is a token of its own before a digit, so it would reveal that a digit follows.
    return end - (tokens.texts[end - 1] == " ")


def select_grammar(trace: Trace, step_count: int, text: str, with_next_label: bool) -> str | None:
    """Return the grammar for a chain in the course's format, and None for any other chain."""
    is_step_required = with_next_label or not step_count
    index = step_count if is_step_required else step_count - 1
    if trace.style != "steps" or trace.layout.is_json or trace.schema or index >= len(trace.steps):
        return None
    if not (label := COURSE_LABEL.match(trace.steps[index])):
        return None
    number = int(label[1])
    last_step = max(MAX_STEPS, len(trace.steps) + 2, number)
    arguments = (trace.answer_type or trace.stated_type, trace.question, number, last_step)
    if not is_step_required:
        return build_remainder_grammar(*arguments) if text.endswith("\n") else None
    return ("" if with_next_label else label[0]) + build_continuation_grammar(*arguments)
