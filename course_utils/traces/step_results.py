"""The result that a step states, and whether two steps say the same."""

import re
from difflib import SequenceMatcher
from fractions import Fraction

from course_utils.problems.numerals import NUMBER, parse_number
from course_utils.traces import keywords

MIN_TEXT_SIMILARITY = 0.8
STEP_REFERENCE = re.compile(rf"(?:{keywords.STEP})s? ?$|[_^]\{{?$", re.IGNORECASE)
EQUALS = re.compile(r"[=≈＝]|\\approx")
AFTER_EQUALS = re.compile(rf"(?:{EQUALS.pattern})[\s\\$€£¥₹*]*$")
OPERATOR = r"(?:[-+/×÷−^]|(?<!\*)\*(?!\*)|\bx\b|\\times|\\div|\\cdot)"


def find_numbers(text: str) -> list[re.Match[str]]:
    """Return the quantities. The numbers in "step 2", "x_2" and "x^2" are not quantities."""
    return [
        number
        for number in NUMBER.finditer(text)
        if not STEP_REFERENCE.search(text, max(0, number.start() - 16), number.start())
    ]


def find_values(text: str, language: str) -> set[Fraction]:
    """Return the numbers' values. "159 / 18" can be a division, so both of its parts count too."""
    values: set[Fraction | None] = set()
    for number in find_numbers(text):
        values.add(value := parse_number(number, language))
        if value is not None and number["numerator"]:
            values |= {Fraction(int(number[part])) for part in ("numerator", "denominator")}
    return {value for value in values if value is not None}


def find_result(text: str) -> re.Match[str] | None:
    """Return the first number after the last equals sign that has one, or else the last number."""
    numbers = find_numbers(text)
    if not numbers:
        return None
    signs = [sign.end() for sign in EQUALS.finditer(text, 0, numbers[-1].start())]
    return next(n for n in numbers if n.start() >= signs[-1]) if signs else numbers[-1]


def find_calculated_results(text: str) -> list[re.Match[str]]:
    """Return each number that follows an equals sign, and is not the start of another formula."""
    return [
        number
        for number in find_numbers(text)
        if AFTER_EQUALS.search(text, max(0, number.start() - 12), number.start())
        and not is_operand(number)
    ]


def is_operand(number: re.Match[str]) -> bool:
    before = number.string[max(0, number.start() - 12) : number.start()]
    after = number.string[number.end() : number.end() + 12]
    return bool(re.search(rf"{OPERATOR}[\s\\$(]*$", before) or re.match(rf"\s*{OPERATOR}", after))


def has_same_meaning(step: str, other: str, language: str) -> bool:
    """Whether they state the same result or, where neither has a number, share 80% of the text."""
    result, other_result = find_result(step), find_result(other)
    if result and other_result:
        return parse_number(result, language) == parse_number(other_result, language)
    return not (result or other_result) and has_similar_text(step, other)


def has_step_reappeared(step: str, new_steps: list[str], language: str) -> bool:
    """Whether a new step has all of the step's numbers or, if it has none, 80% of its text."""
    values = find_values(step, language)
    return any(
        values <= find_values(new, language) if values else has_similar_text(step, new)
        for new in new_steps
    )


def has_similar_text(text: str, other: str) -> bool:
    return SequenceMatcher(None, text, other, autojunk=False).ratio() >= MIN_TEXT_SIMILARITY
