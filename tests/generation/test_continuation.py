import re
from dataclasses import replace

import numpy as np
import pytest
from conftest import QUESTION, SHORT_PROMPT
from rollout_helpers import generate_with_transformers

import course_utils as cu
from course_utils.generation.continuation import GREEDY, RolloutOptions, sample_continuations
from course_utils.generation.prefix import build_prefix

PROSE = "She has 3 * 4 = 12 pens. 5 are lost. That leaves 7. So the answer is 7."
THINKING = "<think>\nShe has 12. Then 7.\n</think>\n\nShe has 7 left. So \\boxed{7}."


def paste(response):
    return cu.Trace.from_text(QUESTION, response, "7", **SHORT_PROMPT)


def build_short_prefix(*arguments, **options):
    return replace(build_prefix(*arguments, **options), max_new_tokens=6)


def test_greedy_rollouts_equal_transformers_generate(tiny):
    trace = paste(PROSE)
    mask = np.ones(trace.n_units, dtype=bool)
    mask[[1, trace.n_inputs]] = False
    prefixes = [build_short_prefix(tiny, trace, count) for count in range(4)]
    prefixes.append(build_short_prefix(tiny, trace, 2, mask))
    for prefix, (rollout,) in zip(
        prefixes, sample_continuations(tiny, prefixes, GREEDY), strict=True
    ):
        context = [*prefix.prompt_ids, *prefix.response_ids]
        expected = [*context, *generate_with_transformers(tiny, context, 6)]
        assert [*prefix.prompt_ids, *rollout.origin.response_ids] == expected
        if rollout.question == QUESTION:
            assert cu.tokenize(tiny, rollout).ids.tolist() == expected
        assert (rollout.gold, rollout.cut_off, rollout.answer) == ("7", True, None)
    assert "Each holds" not in rollout.question


@pytest.mark.parametrize(
    ("response", "step_count", "with_next_label", "expected"),
    [
        (PROSE, 0, False, ""),
        (PROSE, 1, False, "She has 3 * 4 = 12 pens."),  # no space, which would precede a digit
        (PROSE, 1, True, "She has 3 * 4 = 12 pens."),
        ("Step 1: 12.\nStep 2: 7.\nAnswer: 7", 1, False, "Step 1: 12.\n"),
        ("Step 1: 12.\nStep 2: 7.\nAnswer: 7", 1, True, "Step 1: 12.\nStep 2:"),
        ("Step 1: 12.\nStep 2: 7.\nAnswer: 7", 2, False, "Step 1: 12.\nStep 2: 7.\n"),
        (THINKING, 0, False, "<think>\n"),
        (THINKING, 2, False, "<think>\nShe has 12. Then 7.\n"),
    ],
)
def test_prefix_ends_after_its_steps(tiny, response, step_count, with_next_label, expected):
    prefix = build_prefix(tiny, paste(response), step_count, with_next_label=with_next_label)
    assert prefix.text == expected


@pytest.mark.parametrize(
    ("step_count", "accepted", "rejected"),
    [
        (0, "Step 1: a\nAnswer: 7", "Answer: 7"),
        (1, "Step 2: a\nAnswer: 7", "Step 1: a\nAnswer: 7"),
        (1, "Answer: 7", "Step 3: a\nAnswer: 7"),
        (3, "Step 4: a\nStep 5: b\nAnswer: 7", "Answer: seven"),
    ],
)
def test_numbered_chain_continues_in_sequence(llama, trace, step_count, accepted, rejected):
    grammar = build_prefix(llama, trace, step_count).grammar
    assert re.fullmatch(grammar, accepted)
    assert not re.fullmatch(grammar, rejected)


def test_samples_depend_only_on_their_prefix_and_seed(llama):
    first, second = (build_short_prefix(llama, paste(PROSE), count) for count in (1, 2))
    options = RolloutOptions(samples=3, seed=4)
    (alone,) = sample_continuations(llama, [second], options)
    assert sample_continuations(llama, [first, second], options)[1] == alone
    assert len({rollout.response for rollout in alone}) == 3
    assert sample_continuations(llama, [second], replace(options, seed=5))[0] != alone


@pytest.mark.parametrize("step_count", [1, 3])
def test_thinking_rollout_ends_with_one_closing_tag_and_a_boxed_answer(r1, step_count):
    prefix = build_short_prefix(r1, paste(THINKING), step_count)
    ((rollout,),) = sample_continuations(r1, [prefix], GREEDY)
    assert rollout.response.startswith(prefix.text)
    assert rollout.response.count("</think>") == 1
    assert rollout.forced
    assert rollout.response.rstrip().endswith(f"{rollout.answer}}}")


@pytest.mark.parametrize(
    "option", [{"samples": 0}, {"samples": 2.5}, {"temperature": -1}, {"seed": -1}]
)
def test_invalid_option_is_named(llama, trace, option):
    with pytest.raises(cu.CourseError, match=next(iter(option))):
        cu.remove_steps(llama, trace, [0], regenerate=True, **option)
