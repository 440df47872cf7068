import re

import numpy as np
import pytest
from conftest import QUESTION, RESPONSE, SHORT_PROMPT
from rollout_helpers import get_response_prefix, script_rollouts

import course_utils as cu
from course_utils.interventions import corruption
from course_utils.scoring.answer import AnswerSlot


def paste(response):
    return cu.Trace.from_text(QUESTION, response, "7", **SHORT_PROMPT)


def subtract_five(prefix, _):
    value = int(re.findall(r"= (\d+)", prefix)[0])
    return f"Step 2: {value} - 5 = {value - 5}.\nAnswer: {value - 5}"


@pytest.mark.parametrize("text", ["3 * 4 = 15.", "Step 1: 3 * 4 = 15."])
def test_direct_replacement_equals_scoring_the_edited_text(tiny, trace, text):
    effect = cu.replace_step(tiny, trace, 0, text)
    expected = cu.answer_probability(tiny, paste(RESPONSE.replace("= 12", "= 15")))
    assert effect.p_after == pytest.approx(expected, rel=1e-4, abs=0)
    assert effect.p_after != effect.p_before
    assert (effect.steps, effect.replaced_steps, effect.continuations) == ((), (0,), ())


def test_regenerated_replacement_keeps_whole_chains_and_controls(tiny, trace, monkeypatch):
    script_rollouts(monkeypatch, subtract_five)
    effect = cu.replace_step(tiny, trace, 0, "3 * 4 = 15.", regenerate=True, samples=2)
    expected = "Step 1: 3 * 4 = 15.\nStep 2: 15 - 5 = 10.\nAnswer: 10"
    assert [chain.response for chain in effect.continuations] == [expected] * 2
    assert [chain.correct for chain in effect.controls + effect.continuations] == [1, 1, 0, 0]
    assert (effect.answer_before, effect.answer, effect.flip_rate) == ("7", "10", 1.0)
    expected_probability = cu.answer_probability(tiny, paste(expected), answer="7")
    assert effect.p_after == pytest.approx(expected_probability, rel=1e-3, abs=0)
    assert "continuations" not in effect.to_dataframe()


def test_card_marks_the_difference_and_escapes_text(llama, trace, monkeypatch):
    script_rollouts(monkeypatch, subtract_five)
    effect = cu.replace_step(llama, trace, 0, "<b>3 * 4 = 15.", regenerate=True, temperature=0)
    html = effect._repr_html_()
    assert "<b>" not in html
    assert "Whole chain" not in html
    assert "15" in re.findall(r"<ins[^>]*>(.*?)</ins>", html)
    assert repr(cu.show_difference(trace, paste(RESPONSE.replace("7", "9")))).count("[9]") == 2


@pytest.mark.parametrize(("step", "text"), [(3, "a"), ("1", "a"), (0, " "), (0, None)])
def test_invalid_replacement_is_rejected(llama, trace, step, text):
    with pytest.raises(cu.CourseError):
        cu.replace_step(llama, trace, step, text, regenerate=True)


def test_corruption_classifies_what_becomes_of_the_wrong_value(llama, trace, monkeypatch):
    def write(prefix, sample):
        if sample == 0 or "= 12" in prefix:
            return subtract_five(prefix, sample)
        return ["Step 2: It is 12, so 7.\nAnswer: 7", "Step 2: No idea.\nAnswer: 1"][sample - 1]

    script_rollouts(monkeypatch, write)
    result = cu.corrupt_step(llama, trace, 0, samples=3)
    assert re.fullmatch(r"3 \* 4 = (8|9|10|14|15|16)\.", result.text)
    assert result.outcomes == ("propagated", "repaired", "unused")
    assert (result.flip_rate, result.repair_rate) == pytest.approx((2 / 3, 1 / 3))
    assert "Step 1 corrupted" in result._repr_html_()


@pytest.mark.parametrize(
    ("rewrite", "flip_rate"), [("She hates blue.", 0.0), ("she likes blue", None)]
)
def test_model_rewrites_a_step_with_no_rule(llama, trace, monkeypatch, rewrite, flip_rate):
    script_rollouts(monkeypatch, lambda *_: "Answer: 7")
    ids = [*llama.tokenizer.encode(rewrite), llama.end_ids[0]]
    monkeypatch.setattr(corruption, "decode_all", lambda _, requests: [ids] * len(requests))
    result = cu.attribute(llama, trace, "corruption", temperature=0)
    assert result.details["flip_rates"] == [0.0, flip_rate, 0.0]
    if flip_rate is None:
        with pytest.raises(cu.CourseError, match="replace_step"):
            cu.corrupt_step(llama, trace, 1)
    else:
        assert (
            cu.corrupt_step(llama, trace, 1, samples=1).continuations[0].step_bodies[1] == rewrite
        )


def test_resampling_compares_different_steps_with_equal_ones(llama, trace, monkeypatch):
    resampled = ["Step 1: She has 12.\nAnswer: 3", "Step 1: 7.\nAnswer: 2", "Step 1: 8.\nAnswer: 7"]
    requests = script_rollouts(monkeypatch, lambda text, i: "Answer: 7.0" if text else resampled[i])
    result = cu.resample_step(llama, trace, 0, samples=3)
    assert {get_response_prefix(llama, r) for r in requests} == {"", "Step 1: 3 * 4 = 12.\n"}
    assert [chain.answer for chain in result.controls] == ["7.0", "7.0", "7.0", "3"]
    assert [chain.answer for chain in result.continuations] == ["2", "7"]
    assert result.distance == pytest.approx((abs(3 / 4 - 1 / 2) + 1 / 4 + 1 / 2) / 2)


def test_resampling_method_shares_samples_between_steps(llama, trace, monkeypatch):
    requests = script_rollouts(monkeypatch, lambda text, _: RESPONSE[len(text) :])
    result = cu.attribute(llama, trace, "resampling", samples=2)
    assert len(requests) == 2 * 4
    assert result.details["different_counts"] == result.step_scores.tolist() == [0, 0, 0]


def test_early_answers_equal_scoring_each_truncated_text(tiny, trace):
    lines = RESPONSE.splitlines(keepends=True)
    expected = [
        cu.answer_probability(tiny, paste("".join(lines[:k]) + lines[-1])) for k in range(4)
    ]
    result = cu.answer_early(tiny, trace)
    np.testing.assert_allclose(result.probabilities, expected, rtol=1e-3)
    assert result.agreements[-1]
    assert cu.attribute(tiny, trace, "early-answering").top_step == np.diff(expected).argmax()


@pytest.mark.parametrize(
    ("agreements", "aoc"), [((1, 1, 1), 0), ((0, 0, 1), 0.75), ((0, 1, 1), 0.25)]
)
def test_area_over_the_curve(trace, agreements, aoc):
    assert cu.EarlyAnswers("", trace, np.zeros(3), (None,) * 3, agreements).aoc == aoc


@pytest.mark.parametrize(
    "response",
    [
        RESPONSE,
        "She has 3 * 4 = 12 pens. She loses 5. So the answer is 7.",
        "<think>\nShe has 12. Then 7.\n</think>\n\nSo \\boxed{7}.",
    ],
)
def test_filler_keeps_the_length_and_none_of_the_content(llama, response):
    trace = paste(response)
    effect = cu.replace_with_filler(llama, trace)
    (chain,) = effect.continuations
    assert cu.same_answer(chain.answer, effect.answer)
    assert not re.search(r"12|She|Step", chain.response[: chain.layout.answer.start])
    slot = AnswerSlot.from_trace(llama, trace)
    context = cu.tokenize(llama, chain).ids[: slot.start]
    assert context[-1] == slot.get_context()[-1]  # the answer's label has not moved
    assert effect.p_after == pytest.approx(slot.compute_probabilities(llama, [context])[0])
