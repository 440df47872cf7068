import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_utils.interventions.mistakes import add_mistake
from course_utils.traces.step_results import find_result, find_values, has_same_meaning


class OrderedOffsets:
    """Makes the first offset 2."""

    def sample(self, values, count):
        return values


@pytest.mark.parametrize(
    ("step", "language", "expected"),
    [
        ("3 * 4 = 12.", "en", "3 * 4 = 14."),
        ("3 * 4 = 12 pens in 3 boxes, so 12.", "en", "3 * 4 = 14 pens in 3 boxes, so 14."),
        ("3 * 1 = 3", "en", "3 * 1 = 5"),
        ("1 * 3 = 3", "en", "1 * 3 = 5"),
        ("9 - 4 - 2 = 5 - 2 = 3", "en", "9 - 4 - 2 = 5 - 2 = 5"),
        ("She has 16 eggs, from step 2.", "en", "She has 18 eggs, from step 2."),
        ("$80,000 + $50,000 = $130,000.", "en", "$80,000 + $50,000 = $132,000."),
        ("It is $18.00.", "en", "It is $20.00."),
        ("It is $1.80.", "en", "It is $2.00."),
        ("x = 0.05", "en", "x = 0.07"),
        ("x = 9.9", "en", "x = 9.7"),
        ("x = 99", "en", "x = 101"),
        ("x = -7", "en", "x = -9"),
        ("x = 3/4", "en", "x = 5/4"),
        ("Es sind 1.250,5 Liter.", "de", "Es sind 1.250,7 Liter."),
        ("মোট ১২", "bn", "মোট ১৪"),
        ("35 is more than 20.", "en", "35 is less than 20."),
        ("35 is less than 40.", "en", "35 is more than 40."),
        ("Whales are mammals.", "en", "Whales are not mammals."),
        ("Whales can't fly.", "en", "Whales can fly."),
        ("It does not matter.", "en", "It does matter."),
    ],
)
def test_rule_changes_only_the_result(step, language, expected):
    assert add_mistake(step, language, OrderedOffsets()).text == expected


@pytest.mark.parametrize(("step", "language"), [("She likes blue.", "en"), ("Was ist das", "de")])
def test_no_rule_applies(step, language):
    assert add_mistake(step, language, random.Random(0)) is None


@given(st.integers(0, 10**7), st.sampled_from(["d", ",d", ",.2f"]), st.integers(0, 99))
def test_wrong_value_is_new_and_is_what_the_text_states(value, format_spec, seed):
    used_values = {Fraction(value + offset) for offset in range(-3, 4)}
    mistake = add_mistake(f"a + b = {value:{format_spec}}.", "en", random.Random(seed), used_values)
    assert mistake.original_value == value
    assert mistake.wrong_value not in used_values
    assert (
        Fraction(mistake.text.removeprefix("a + b = ")[:-1].replace(",", "")) == mistake.wrong_value
    )


def test_indices_and_exponents_are_not_results():
    assert find_result("Solve x^2 for x_1, as in Step 3.") is None
    assert find_values("From steps 1, 7 * 2 = 14", "en") == {7, 2, 14}


@pytest.mark.parametrize(
    ("other", "expected"),
    [("She has 12.0 pens.", True), ("3 * 4 = 13.", False), ("Multiply them.", False), ("", False)],
)
def test_steps_with_the_same_result_mean_the_same(other, expected):
    assert has_same_meaning("3 * 4 = 12.", other, "en") is expected


def test_operands_of_a_division_are_values():
    assert {159, 18} < find_values("x = 159 / 18 = 8.75", "en")
