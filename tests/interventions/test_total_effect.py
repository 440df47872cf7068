import numpy as np
import pytest
from conftest import QUESTION, SHORT_PROMPT
from rollout_helpers import get_response_prefix, script_rollouts

import course_utils as cu


def test_regeneration_starts_at_the_label_after_the_removed_step(tiny, trace, monkeypatch):
    with_step, without_step = " 12 - 5 = 7.\nAnswer: 7.0", " She likes 5.\nAnswer: 5"
    with_restored_step = " So 3 * 4 = 12.\nStep 3: It is 7.\nAnswer: 7"
    edited_texts = [without_step, without_step, with_restored_step]
    requests = script_rollouts(
        monkeypatch, lambda prefix, index: with_step if "Step 1" in prefix else edited_texts[index]
    )
    effect = cu.remove_steps(tiny, trace, [0], regenerate=True, samples=3)
    prompts = [get_response_prefix(tiny, request) for request in requests]
    assert prompts == ["Step 1: 3 * 4 = 12.\nStep 2:"] * 3 + ["Step 2:"] * 3
    seeds = [request.seed for request in requests]
    assert seeds[:3] == seeds[3:]
    assert len(set(seeds)) == 3
    assert [chain.response for chain in effect.continuations] == [
        f"Step 2:{text}" for text in edited_texts
    ]
    assert (effect.answer_before, effect.answer, effect.flipped) == ("7.0", "5", True)
    assert (effect.flip_rate, effect.return_rate) == pytest.approx((2 / 3, 1 / 3))

    chains = [f"Step 2:{text.partition('Answer')[0]}Answer: 7" for text in edited_texts]
    rebuilt = [cu.Trace.from_text(QUESTION, chain, **SHORT_PROMPT) for chain in chains]
    expected = np.mean([cu.answer_probability(tiny, text) for text in rebuilt])
    assert effect.p_after == pytest.approx(expected, rel=1e-3, abs=0)


def test_total_effect_is_seeded_and_detects_an_early_step(smol):
    chain = "Step 1: The secret number is 53.\nStep 2: I repeat that it is 53.\nAnswer: 53"
    trace = cu.Trace.from_text("What is the secret number?", chain)
    total, repeated = (
        cu.remove_steps(smol, trace, [0], regenerate=True, samples=2) for _ in range(2)
    )
    assert (repeated.answer, repeated.p_after) == (total.answer, pytest.approx(total.p_after))
    assert total.p_after < 0.05 < cu.remove_steps(smol, trace, [0]).p_after


def test_last_steps_of_many_traces_share_their_forward_passes(llama):
    traces = [
        cu.Trace.from_text(f"What is {n} + 1?", f"Step 1: Add.\nStep 2: {n + 1}.\nAnswer: {n + 1}")
        for n in range(8)
    ]
    passes = []
    with llama.model.base_model.register_forward_hook(lambda *_: passes.append(1)):
        expected = [cu.remove_steps(llama, trace, [1], regenerate=True) for trace in traces]
        separate_count = len(passes)
        llama.forget()
        passes.clear()
        actual = cu.remove_steps(llama, traces, [[1]] * 8, regenerate=True)
    assert len(passes) <= separate_count / 3
    assert [effect.answer for effect in actual] == [effect.answer for effect in expected]
    np.testing.assert_allclose(
        [e.p_after for e in actual], [e.p_after for e in expected], rtol=1e-3
    )


def test_total_effect_of_the_last_step_equals_its_direct_effect(llama, trace):
    total, direct = (cu.remove_steps(llama, trace, [-1], regenerate=r) for r in (True, False))
    assert (total.p_after, total.answer) == (direct.p_after, direct.answer)
    assert total.continuations[0].steps == trace.steps[:-1]
    assert cu.same_answer(total.continuations[0].answer, direct.answer)
