import copy

import numpy as np
import pytest
import torch
from conftest import (
    tiny_model,
)

import course_utils as cu
from course_utils.models import language_model


@pytest.mark.parametrize("override", [("chat_template", None), ("eos_token", "<|endoftext|>")])
def test_base_model_is_rejected(llama, override):
    tokenizer = copy.deepcopy(llama.tokenizer)
    setattr(tokenizer, *override)
    with pytest.raises(cu.CourseError, match=r"base model.*Instruct"):
        cu.LanguageModel(llama.model, tokenizer)


def test_non_finite_scores_raise(tokenizer, trace):
    model = tiny_model("llama", tokenizer)
    model.model.norm.weight.data[0] = float("inf")
    with pytest.raises(cu.CourseError, match=r"NaN or infinite.*float32"):
        cu.attribute(cu.LanguageModel(model, tokenizer), trace)


def test_out_of_memory_error_leaves_the_cache_valid(tokenizer, trace):
    lm, should_fail = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), [False]

    def raise_if_enabled(*_):
        if should_fail[0]:
            raise torch.OutOfMemoryError

    lm.model.model.layers[1].register_forward_hook(raise_if_enabled)
    cu.answer_probability(lm, trace)
    masks, should_fail[0] = ~np.eye(trace.n_units, dtype=bool), True
    with pytest.raises(cu.CourseError, match="ran out of memory"):
        cu.score(lm, trace, masks)
    should_fail[0] = False
    np.testing.assert_allclose(
        cu.score(lm, trace, masks), cu.reference_score(lm, trace, masks), atol=1e-4
    )


def test_sliding_window_is_rejected_only_if_the_trace_exceeds_it(tokenizer, trace):
    wide, narrow = (tiny_model("mistral", tokenizer, sliding_window=size) for size in (512, 16))
    assert cu.answer_probability(cu.LanguageModel(wide, tokenizer), trace) > 0
    with pytest.raises(cu.CourseError, match="attends to at most 16"):
        cu.answer_probability(cu.LanguageModel(narrow, tokenizer), trace)


def test_model_that_rescales_logits_is_rejected(tokenizer, trace):
    model = tiny_model("granite", tokenizer, logits_scaling=8.0)
    with pytest.raises(cu.CourseError, match="can't score it exactly"):
        cu.answer_probability(cu.LanguageModel(model, tokenizer), trace)


def test_trace_over_the_context_length_raises_before_any_forward_pass(gpt2):
    trace, initial_token_count = (
        cu.Trace.from_text("Why?", "So it is. " * 400 + "Answer: 1"),
        gpt2.tokens_run,
    )
    with pytest.raises(cu.CourseError, match="attends to at most 1,024"):
        cu.attribute(gpt2, trace)
    assert gpt2.tokens_run == initial_token_count


@pytest.mark.parametrize("repetition", range(2))
def test_session_models_start_each_test_with_empty_caches(llama, trace, repetition):
    assert (llama.tree.tokens, llama.log_prob_cache, llama.tokens_run) == ([], {}, 0)
    assert cu.attribute(llama, trace).tokens_run > 0


@pytest.mark.parametrize(
    ("bytes_per_token", "free_gib", "expected_gib"), [(2**15, 64, 1), (2**18, 64, 4), (2**18, 8, 2)]
)
def test_the_default_memory_budget_grows_with_the_kv_size(
    llama, monkeypatch, bytes_per_token, free_gib, expected_gib
):
    monkeypatch.setattr(language_model, "get_kv_bytes_per_token", lambda _: bytes_per_token)
    monkeypatch.setattr(language_model, "get_free_memory", lambda _: free_gib * 2**30)
    assert language_model.choose_memory_budget(llama.model) == expected_gib * 2**30
