"""Split a question and a response into units: sentences, steps and the answer."""

import re
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import pairwise

from course_utils.traces.final_answer import (
    BOX,
    LABEL,
    NO_STATEMENT,
    PHRASE,
    StatedAnswer,
    find_closing_answer,
    find_marked_answer,
    find_stated_value,
)
from course_utils.traces.json_chain import JsonChain, find_json_chain
from course_utils.traces.markup import (
    THINKING_END,
    THINKING_START,
    mask_markup,
    trim_markup,
)
from course_utils.traces.sentences import find_sentence_starts
from course_utils.traces.statements import Context, NoAnswerError
from course_utils.traces.step_labels import STEP_LABEL, find_step_ends, find_step_labels

CUT_OFF = "It hit the length limit: raise max_new_tokens."
PLEASANTRY = re.compile(
    r"(?i)\W*+(?:(?:I )?hope\b|(?:please )?let me know|feel free|if you (?:have|need)|would you)"
)
CONCLUDING_CLAUSE = re.compile(r"[,;] (?=(?:and )?(?:so|thus|therefore|hence)\b)")


@dataclass(frozen=True)
class Unit:
    """A span of text, in characters. Its label runs from `start` to `body`."""

    start: int
    body: int
    end: int


@dataclass(frozen=True)
class Layout:
    """The units of a response. What lies outside them, such as a think tag, is fixed text."""

    steps: tuple[Unit, ...]
    answer: Unit | None  # its body is where the value starts
    value_end: int = 0
    no_answer_reason: str | None = None
    is_json: bool = False  # whether the units' texts have JSON's escapes


def parse_question(question: str, language: str, max_units: int) -> tuple[Unit, ...]:
    return merge_units(split_sentences(question, 0, len(question), language), max_units)


def parse_response(
    text: str,
    language: str,
    answer_type: str,
    max_units: int,
    *,
    thinks: bool,
    cut_off: bool,
    question: str = "",
) -> Layout:
    masked = mask_markup(text)
    opening, closing = THINKING_START.match(text), THINKING_END.search(text)
    start = opening.end() if opening else 0
    thinking: list[Unit] = []
    if closing:
        thinking, start = split_sentences(masked, start, closing.start(), language), closing.end()

    context = Context(question, language=language)
    if (opening or thinks) and not closing:  # an answer inside the thinking is only a guess
        reason = CUT_OFF if cut_off else "Its thinking does not end."
        layout = Layout(tuple(split_sentences(masked, start, len(text), language)), None, 0, reason)
    elif cut_off and (chain := find_json_chain(masked, start)) and not chain.is_complete:
        layout = parse_json(masked, start, chain, answer_type, context)
        layout = replace(layout, no_answer_reason=CUT_OFF)
    elif cut_off:
        layout = Layout(tuple(split_steps(masked, start, len(text), language)), None, 0, CUT_OFF)
    elif (chain := find_json_chain(masked, start)) and not any(
        marker.search(masked, chain.end) for marker in (LABEL, BOX, PHRASE)
    ):
        layout = parse_json(masked, start, chain, answer_type, context)
    else:
        layout = parse_prose(masked, start, answer_type, context)

    def trim_unit(unit: Unit) -> Unit:
        left, right = trim_markup(text, masked, unit.start, unit.end)
        return Unit(left, min(max(unit.body, left), right), right)

    steps = [*thinking, *layout.steps]
    if masked != text:
        steps = [trim_unit(unit) for unit in steps]
    return replace(
        layout,
        steps=merge_units(steps, max_units - bool(layout.answer)),
        answer=layout.answer and trim_unit(layout.answer),
    )


def parse_prose(text: str, start: int, answer_type: str, context: Context) -> Layout:
    language = context.language
    try:
        stated = find_prose_answer(text, start, answer_type, context)
    except NoAnswerError as error:
        return Layout(tuple(split_steps(text, start, len(text), language)), None, 0, str(error))
    value_start, value_end = stated.value
    answer_start = find_answer_start(text, start, stated, language)
    line_end = text.find("\n", value_end)
    answer = Unit(answer_start, value_start, len(text) if line_end < 0 else line_end + 1)
    return Layout(tuple(split_steps(text, start, answer_start, language)), answer, value_end)


def find_prose_answer(text: str, start: int, answer_type: str, context: Context) -> StatedAnswer:
    labels = find_step_labels(text, start, len(text))
    last_step = labels[-1].end() if labels else start
    if stated := find_marked_answer(text, start, last_step, answer_type, context):
        return stated
    for unit in reversed(split_sentences(text, last_step, len(text), context.language)):
        if not PLEASANTRY.match(text, unit.start, unit.end):
            return find_closing_answer(text, (unit.start, unit.end), answer_type, context)
    raise NoAnswerError(NO_STATEMENT if text.strip() else "The response is empty.")


def find_answer_start(text: str, start: int, stated: StatedAnswer, language: str) -> int:
    """The answer's unit starts at its label, or else with the sentence that states it."""
    unit_start = stated.marker
    if not LABEL.match(text, stated.marker):
        paragraph_end = text.find("\n\n", stated.value[1])
        units = split_sentences(
            text, start, len(text) if paragraph_end < 0 else paragraph_end, language
        )
        unit_start = max(unit.start for unit in units if unit.start <= stated.marker)
        # In "4 * 9 = 36, so the answer is 36", the calculation is a step.
        equals = text.rfind("=", unit_start, stated.value[0])
        if equals >= 0 and (clause := CONCLUDING_CLAUSE.search(text, equals, stated.value[0])):
            return clause.end()
    # "Step 3: Answer: 7" has no text of its own, so it is not a step.
    line_start = max(text.rfind("\n", 0, unit_start) + 1, start)
    return line_start if STEP_LABEL.fullmatch(text[line_start:unit_start].rstrip()) else unit_start


def parse_json(
    text: str, start: int, chain: JsonChain, answer_type: str, context: Context
) -> Layout:
    """The steps are the contents of strings. The syntax around them is fixed text."""
    steps = split_steps(text, start, chain.start, context.language)
    # An escaped newline separates lines too. The replacement has the same length.
    lines = re.sub(r"\\\\|\\n(?!eq?\b)", lambda m: m[0] if m[0][1] != "n" else " \n", text)
    for left, right in chain.steps:
        label = STEP_LABEL.match(text[left:right])
        steps.append(Unit(left, left + (label.end() if label else 0), right))
    for left, right in chain.prose:
        steps += [
            Unit(left + unit.start, left + unit.body, left + unit.end)
            for unit in split_steps(lines[left:right], 0, right - left, context.language)
        ]
    steps.sort(key=lambda unit: unit.start)
    try:
        if not chain.is_complete:
            raise NoAnswerError("Its JSON object is not closed.")
        if chain.answer_key_offset_and_span is None:
            raise NoAnswerError('Its JSON object has no value for "answer".')
        key_start, (left, right) = chain.answer_key_offset_and_span
        field_text = re.sub(r"[\r\n]", " ", lines[left:right])
        value = find_stated_value(field_text, 0, answer_type, context)
    except NoAnswerError as error:
        return Layout(tuple(steps), None, 0, str(error), is_json=True)
    earlier = tuple(step for step in steps if step.end <= key_start)
    return Layout(earlier, Unit(key_start, left + value[0], right), left + value[1], is_json=True)


def split_steps(text: str, start: int, end: int, language: str) -> list[Unit]:
    """Labelled steps stay whole. The text before, between and after them is cut into sentences."""
    labels = find_step_labels(text, start, end)
    step_ends = find_step_ends(text, labels, end) if labels else []
    steps: list[Unit] = []
    for label, step_end in zip(labels, step_ends, strict=True):
        steps += split_sentences(text, start, label.start(), language)
        steps.append(Unit(label.start(), min(label.end(), step_end), step_end))
        start = step_end
    return steps + split_sentences(text, start, end, language)


def split_sentences(text: str, start: int, end: int, language: str) -> list[Unit]:
    starts = [start + offset for offset in find_sentence_starts(text[start:end], language)]
    return [Unit(left, left, right) for left, right in pairwise([*starts, end])]


def merge_units(units: list[Unit], max_count: int) -> tuple[Unit, ...]:
    """Join the shortest adjacent pair until `max_count` are left. Fixed text is crossed last."""
    count = len(units)
    if count <= max_count:
        return tuple(units)
    starts, ends = [unit.start for unit in units], [unit.end for unit in units]
    previous, following = list(range(-1, count)), list(range(1, count + 1))  # a linked list
    ranks: list[int | None] = [None] * count  # of the pair that starts at each index
    heap: list[int] = []

    def push_pair(index: int) -> None:
        ranks[index] = None
        if (right := following[index]) < count:
            gap_penalty = units[-1].end * (ends[index] != starts[right])
            # One integer compares much faster than the tuple (length, index).
            ranks[index] = rank = (gap_penalty + ends[right] - starts[index]) * count + index
            heappush(heap, rank)

    for index in range(count):
        push_pair(index)
    for _ in range(count - max_count):
        rank = heappop(heap)
        while ranks[rank % count] != rank:  # an earlier merge made it stale
            rank = heappop(heap)
        left = rank % count
        right = following[left]
        ends[left], following[left], ranks[right] = ends[right], following[right], None
        previous[following[left]] = left
        push_pair(left)
        if left:
            push_pair(previous[left])
    merged, index = [], 0
    while index < count:
        merged.append(replace(units[index], end=ends[index]))
        index = following[index]
    return tuple(merged)
