"""A reasoning model thinks without a constraint. The grammar starts at its final box."""

from collections.abc import Sequence

from course_utils.generation.answer_decoding import close_open_braces
from course_utils.generation.decoding import Request, decode_all
from course_utils.generation.grammar import build_box_grammar
from course_utils.models.language_model import LanguageModel
from course_utils.problems.problem import Problem
from course_utils.traces.markup import THINKING_END

BOX = "\\boxed"
MAX_ANSWER_TOKENS = 256  # reserved after the thinking budget, for the longest grid or formula


def has_reached_final_box(
    lm: LanguageModel, tokens: Sequence[int], earlier_tokens: Sequence[int] = ()
) -> bool:
    """A box before </think> holds an intermediate result, so it does not count."""
    ends_with_box = lm.text_of(tokens[-len(BOX) :]).endswith(BOX)
    return ends_with_box and has_finished_thinking(lm, [*earlier_tokens, *tokens])


def has_finished_thinking(lm: LanguageModel, tokens: Sequence[int]) -> bool:
    return THINKING_END.search(lm.text_of(tokens)) is not None


def open_answer_box(lm: LanguageModel, ids: list[int]) -> tuple[list[int], bool]:
    """Return a response's ids up to its final box, and whether the box had to be added."""
    if has_reached_final_box(lm, ids):
        return ids, False
    closing_tag = "" if has_finished_thinking(lm, ids) else "\n</think>"
    label = f"{closing_tag}\n\nThe final answer is {BOX}"
    label_ids = lm.private_tokenizer.encode(label, add_special_tokens=False)
    return [token for token in ids if token not in lm.end_ids] + label_ids, True


def build_box_request(context: Sequence[int], answer_type: str, question: str) -> Request:
    return Request(context, build_box_grammar(answer_type, question), MAX_ANSWER_TOKENS)


def append_boxed_answer(
    lm: LanguageModel, problem: Problem, request: Request, thinking_ids: list[int]
) -> tuple[list[int], bool]:
    """Return the whole response's ids, and whether the box had to be opened for the model."""
    ids, forced = open_answer_box(lm, thinking_ids)
    box_request = build_box_request([*request.prompt, *ids], problem.answer_type, problem.question)
    return ids + close_open_braces(lm, decode_all(lm, [box_request])[0]), forced
