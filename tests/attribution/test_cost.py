import pytest
from conftest import tiny_model

import course_utils as cu

LONG_RESPONSE_ENDING = "Done.\n</think>\n\nThree fours are 12. So \\boxed{12}."


def test_result_records_tokens_run_and_seconds(tokenizer, trace):
    lm, token_counts = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), []
    lm.model.model.norm.register_forward_hook(
        lambda _, x, __: token_counts.append(x[0].shape[:2].numel())
    )
    lm.prepare_run(1)
    # On a GPU, the hook would also count the padding of prompting's decoding steps.
    decoding_methods = ["prompting"] if lm.model.device.type == "cpu" else []
    for method in ("attricot", "thought-anchors", *decoding_methods, "attention"):
        token_counts.clear()
        result = cu.attribute(lm, trace, method)
        assert (result.tokens_run, result.seconds > 0) == (sum(token_counts), True)


@pytest.mark.parametrize("method", ["occlusion", "total-effect", "attricot-guided"])
def test_method_over_the_token_limit_raises_before_any_forward_pass(r1, method):
    trace = cu.Trace.from_text(
        "Why?", "That is one more thought to count. " * 1000 + LONG_RESPONSE_ENDING
    )
    initial_token_count = r1.tokens_run
    with pytest.raises(cu.CourseError, match=r"would run about [\d,]+ tokens.*use attricot"):
        cu.attribute(r1, trace, method)
    assert r1.tokens_run == initial_token_count and trace.n_outputs == 100


@pytest.mark.parametrize("method", ["attricot", "occlusion", "context-cite", "saliency"])
def test_estimated_cost_is_within_a_factor_of_two(llama, method):
    trace = cu.Trace.from_text("Why?", "".join(f"Take {n} more. " for n in range(30)) + "Answer: 7")
    token_count = cu.attribute(llama, trace, method, "answer").tokens_run - 200  # minus the prompt
    cu.attribute(llama, trace, method, "answer", max_tokens=2 * token_count)
    with pytest.raises(cu.CourseError, match="would run"):
        cu.attribute(llama, trace, method, "answer", max_tokens=token_count // 2)


def test_context_and_gradient_memory_limits_raise_before_any_forward_pass(llama, monkeypatch):
    trace = cu.Trace.from_text("Why?", "One more thought. " * 600 + "Answer: 7")
    initial_token_count = llama.tokens_run
    for method in set(cu.METHODS) - {"random", "recency"}:
        with pytest.raises(cu.CourseError, match="attends to at most 2,048"):
            cu.attribute(llama, trace, method)
    monkeypatch.setattr("course_utils.attribution.cost.get_free_memory", lambda _: 10**4)
    with pytest.raises(cu.CourseError, match="GB for the gradients"):
        cu.attribute(llama, cu.Trace.from_text("Why?", LONG_RESPONSE_ENDING), "saliency")
    assert llama.tokens_run == initial_token_count
