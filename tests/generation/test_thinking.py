import numpy as np
import pytest
from attribution_helpers import FAST_OPTIONS
from conftest import tiny_model
from qwen_models import R1_BOS, R1_EOS
from transformers import AutoTokenizer

import course_utils as cu
from course_utils.generation.options import GenerationOptions
from course_utils.models import engine

PROBLEM = cu.Problem("p", "What is 3 * 4?", "12")


THINKING_RESPONSE = (
    "Maybe \\boxed{7}. Wait, no. It is 12.\n</think>\n\nThree fours are 12. So \\boxed{12}."
)


# Like Qwen3's template, it emits an empty think block when thinking is disabled.
QWEN3_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
)


def stub_unconstrained_output(monkeypatch, lm, text):
    """Make every sequence without a constraint generate `text` and then an end token."""
    script, append_token = (
        [*lm.tokenizer.encode(text, add_special_tokens=False), lm.end_ids[0]],
        engine.SequenceState.append_token,
    )

    def append_scripted_token(sequence, token):
        append_token(sequence, token if sequence.constraint else script[len(sequence.tokens)])

    monkeypatch.setattr(engine.SequenceState, "append_token", append_scripted_token)


@pytest.mark.parametrize("opening", ["", "<think>\n"])
def test_pasted_thinking_is_scored_in_full_with_one_bos(r1, opening):
    trace = cu.Trace.from_text(PROBLEM.question, opening + THINKING_RESPONSE, instructions=None)
    tokens = cu.tokenize(r1, trace)
    expected = (
        f"{R1_BOS}<｜User｜>{PROBLEM.question}<｜Assistant｜><think>\n{THINKING_RESPONSE}{R1_EOS}"
    )
    assert r1.tokenizer.decode(tokens.ids) == expected
    assert tokens.ids.tolist().count(r1.tokenizer.bos_token_id) == 1
    assert set(tokens.unit[tokens.ids == r1.tokenizer.vocab["</think>"]]) == {-1}
    masks = ~np.eye(trace.n_units, dtype=bool)
    actual = cu.score(r1, trace, masks)
    np.testing.assert_allclose(actual, cu.reference_score(r1, trace, masks), atol=1e-4)
    assert len(set(actual[:-1, -1].round(4))) == trace.n_units - 1  # each unit has an effect
    assert r1.context_length == 131072  # the config's sliding window is disabled


def test_only_the_final_box_is_constrained(r1, monkeypatch):
    stub_unconstrained_output(monkeypatch, r1, THINKING_RESPONSE.replace("{12}", "{a dozen}"))
    (trace,) = cu.generate(r1, [PROBLEM], "think")
    assert trace.response.startswith(THINKING_RESPONSE.removesuffix("12}."))
    assert not trace.forced and trace.stated_type == "number"
    assert trace.steps[-1] == "Three fours are 12."


@pytest.mark.parametrize("text", ["One. Two. Three. Four. Five. Six.", "No.</think>\n\nNo idea."])
def test_token_limit_or_missing_box_forces_an_answer(r1, monkeypatch, tmp_path, text):
    stub_unconstrained_output(monkeypatch, r1, text)
    study = cu.run_study(r1, [PROBLEM], tmp_path, max_new_tokens=10)
    (trace,) = study.traces
    assert trace.forced and trace.answer and not trace.cut_off
    assert trace.response.count("</think>") == 1 and "Six" not in trace.response
    assert not any("final answer" in step for step in trace.steps)
    assert study.summary["counts"]["forced"] == 1 and not study.records[0]["error"]


def test_thinking_uses_recommended_sampling_and_is_seeded(r1):
    assert GenerationOptions("think").resolve_sampling(r1) == {
        "temperature": 0.6,
        "top_p": 0.95,
        "top_k": 0,
    }
    other_problem = cu.Problem("q", "And 5 * 5?", "25")
    unbatched, batched, reseeded = (
        cu.generate(r1, problems, "think", max_new_tokens=8, seed=seed)[-1].response
        for problems, seed in [([PROBLEM], 0), ([other_problem, PROBLEM], 0), ([PROBLEM], 1)]
    )
    assert unbatched == batched != reseeded
    (direct,) = cu.generate(r1, [PROBLEM], "direct")
    assert direct.origin.after_question.endswith("<think>\n\n</think>\n\n")


def test_qwen3_thinks_only_in_think_style(tokenizer, llama):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer.name_or_path, chat_template=QWEN3_TEMPLATE)
    lm = cu.LanguageModel(tiny_model("qwen3", tokenizer), tokenizer)
    think_trace, steps_trace = (
        cu.generate(lm, [PROBLEM], style, max_new_tokens=4)[0] for style in ("think", "steps")
    )
    assert think_trace.origin.after_question.endswith("assistant\n<think>\n") and think_trace.forced
    assert steps_trace.origin.after_question.endswith("assistant\n<think>\n\n</think>\n\n")
    assert GenerationOptions("think").resolve_sampling(lm)["top_k"] == 20
    with pytest.raises(cu.CourseError, match="not trained to think"):
        cu.generate(llama, [PROBLEM], "think")


@pytest.mark.parametrize("method", cu.METHODS)
def test_every_method_runs_on_a_thinking_trace(r1, method):
    trace = cu.Trace.from_text(PROBLEM.question, THINKING_RESPONSE, instructions=None)
    options = FAST_OPTIONS.get(method, {})
    result = cu.attribute(r1, trace, method, "answer", **options)
    assert len(result.step_scores) == len(trace.steps) == 4
