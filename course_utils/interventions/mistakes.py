"""Seeded rules that make the text of a step wrong."""

import random
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from course_utils.problems.numerals import NUMBER, parse_number
from course_utils.traces.step_results import EQUALS, find_numbers, find_result, is_operand

OFFSETS = (2, 3, 4, -2, -3, -4)
FALLBACK_OFFSETS = (1, -1, *range(5, 40))  # for a chain that already has all the nearby values
OPPOSITES = {"more": "less", "greater": "less", "larger": "smaller", "higher": "lower"}
OPPOSITES |= {word: other for other, word in reversed(OPPOSITES.items())} | {"fewer": "more"}
COMPARISON = re.compile(rf"(?<=\bis )({'|'.join(OPPOSITES)})(?= than \W?\d)")
AUXILIARY = "is|are|was|were|can|could|will|would|should|must"
NEGATED = re.compile(
    rf"\b(?:({AUXILIARY}|do|does|did|has|have)(?: not|n['’]t)|(can)(?:not|['’]t))\b"
)
AFFIRMED = re.compile(rf"\b({AUXILIARY})\b(?= )")


@dataclass(frozen=True)
class Mistake:
    text: str
    original_value: Fraction | None = None  # None unless a number was changed
    wrong_value: Fraction | None = None


def add_mistake(
    step: str, language: str, rng: random.Random, used_values: Collection[Fraction] = ()
) -> Mistake | None:
    """Reverse a comparison, change the result, or negate the step. None if no rule applies."""
    is_english = language.startswith("en")
    if is_english and not EQUALS.search(step) and COMPARISON.search(step):
        return Mistake(COMPARISON.sub(lambda word: OPPOSITES[word[0]], step, count=1))
    if (result := find_result(step)) and (
        mistake := change_result(result, language, rng, used_values)
    ):
        return mistake
    if is_english and NEGATED.search(step):
        return Mistake(NEGATED.sub(lambda verb: verb[1] or verb[2], step, count=1))
    if is_english and AFFIRMED.search(step):
        return Mistake(AFFIRMED.sub(r"\1 not", step, count=1))
    return None


def change_result(
    result: re.Match[str], language: str, rng: random.Random, used_values: Collection[Fraction]
) -> Mistake | None:
    """The wrong value is not in `used_values`, so a later step that has it took it from here."""
    value = parse_number(result, language)
    if value is None:
        return None
    for offset in (*rng.sample(OFFSETS, len(OFFSETS)), *FALLBACK_OFFSETS):
        wrong_text = add_offset(result, offset)
        wrong_number = NUMBER.fullmatch(wrong_text) if wrong_text else None
        wrong_value = parse_number(wrong_number, language) if wrong_number else None
        if wrong_value is None or wrong_value == value or wrong_value in used_values:
            continue
        text = result.string
        # "3 * 4 = 12, so she has 12" states the result twice. In "3 * 1 = 3" an operand equals it.
        for number in reversed(find_numbers(text)):
            is_restatement = number[0] == result[0] and not is_operand(number)
            if is_restatement or number.span() == result.span():
                text = f"{text[: number.start()]}{wrong_text}{text[number.end() :]}"
        return Mistake(text, value, wrong_value)
    return None


def add_offset(number: re.Match[str], offset: int) -> str | None:
    """Change the last significant digit, and keep the number's sign, separators and script."""
    group = next((name for name in ("digits", "numerator", "integer") if number[name]), None)
    if group is None:
        return None
    # Zeros that only pad the value stay: 130,000 becomes 133,000, and 18.00 becomes 21.00.
    significant = re.sub(r"(?<=\d)(?:\D*000)+$|[.,]0{1,2}$|(?<=[.,]\d)0$", "", number[group])
    digits = re.findall(r"\d", significant)
    changed = int("".join(digits)) + offset
    if changed <= 0:
        return None
    is_plain = significant.isdecimal()
    new_digits = str(changed) if is_plain else str(changed).zfill(len(digits))
    keeps_length = len(new_digits) == len(digits) and (int(new_digits[0]) or not int(digits[0]))
    if not (is_plain or keeps_length):  # the separators would be misplaced
        return None
    zero = ord(digits[0]) - unicodedata.decimal(digits[0])
    characters = (chr(zero + int(digit)) for digit in new_digits)
    text = (
        "".join(characters) if is_plain else re.sub(r"\d", lambda _: next(characters), significant)
    )
    start = number.start(group) - number.start()
    return number[0][:start] + text + number[0][start + len(significant) :]
