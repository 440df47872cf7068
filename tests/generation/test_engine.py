"""The engine against step-by-step decoding with one plain forward pass for each token."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from conftest import tiny_model, to_device
from hypothesis import given, settings
from hypothesis import strategies as st

import course_utils as cu
from course_utils.generation.constraint import GrammarConstraint
from course_utils.generation.decoding import Request, decode, decode_all
from course_utils.generation.grammar import build_chain_grammar
from course_utils.models import batch_cache, decoding_step, engine
from course_utils.models.decoding_step import build_step_inputs
from course_utils.models.memory import get_kv_bytes_per_token
from course_utils.models.sampling import (
    SamplingParams,
    TokenRequest,
    apply_token_bitmasks,
    draw_noise,
    select_tokens,
)

PROMPT = list(range(100, 140))
GRAMMARS = [None, "Step 1: [a-c]{1,3}\nStep 2: [a-c]\nAnswer: [0-9]{1,2}", "(yes|no), thank you"]


@torch.inference_mode()
def decode_step_by_step(lm, request):
    params = SamplingParams(request.temperature, request.top_p, request.top_k, request.seed)
    constraint = request.grammar and GrammarConstraint(request.grammar, lm.vocabulary)
    tokens = []
    while len(tokens) < request.max_new_tokens and not set(tokens) & set(lm.end_ids):
        logits = lm.model(to_device([[*request.prompt, *tokens]]), logits_to_keep=1).logits[0]
        apply_token_bitmasks(logits, [constraint.compute_bitmask() if constraint else None])
        noise = draw_noise(params, len(tokens), logits.shape[1])
        tokens += select_tokens(logits, [TokenRequest(params, noise)])
        if constraint:
            constraint.consume_token(tokens[-1])
            if constraint.rejected:
                return [*tokens[: constraint.match_length], lm.end_ids[0]]
    return tokens


def build_rollout_requests(seed, count=12):
    """Requests that branch from one chain, of which some are equal."""
    rng = np.random.default_rng(seed)
    return [
        Request(
            PROMPT[: rng.choice([1, 20, 40])] + [7] * rng.integers(2),
            GRAMMARS[rng.integers(3)],
            int(rng.integers(1, 20)),
            temperature=rng.choice([0, 0.3, 1]),
            seed=(int(rng.integers(2)),),
        )
        for _ in range(count)
    ]


@pytest.fixture
def pass_sizes(llama):
    """The number of tokens in each forward pass of `llama`."""
    sizes = []
    embeddings = llama.model.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].numel())):
        llama.prepare_run(1)
        sizes.clear()
        yield sizes


@settings(max_examples=5)
@given(seed=st.integers(0, 99), batch_size=st.sampled_from([2, 5, 32]))
def test_rollouts_equal_step_by_step_decoding(llama, seed, batch_size):
    requests = build_rollout_requests(seed)
    expected = [decode_step_by_step(llama, request) for request in requests]
    assert dict(decode(llama, requests, batch_size)) == dict(enumerate(expected))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("padded", [False, True])
def test_each_step_layout_equals_step_by_step_decoding(tokenizer, monkeypatch, attention, padded):
    lm = cu.LanguageModel(tiny_model("qwen2", tokenizer), tokenizer)
    lm.model.set_attn_implementation(attention)
    monkeypatch.setattr(decoding_step, "CPU_BATCH_BYTES", 10_000)  # several batches in a step
    monkeypatch.setattr(decoding_step, "SHARED_KEY_MULTIPLE", 8)
    build_inputs = partial(build_step_inputs, padded=padded)
    monkeypatch.setattr(batch_cache, "build_step_inputs", lambda *a, **_: build_inputs(*a))
    requests = build_rollout_requests(0, count=20)
    assert decode_all(lm, requests) == [decode_step_by_step(lm, request) for request in requests]
    assert lm.model.config._attn_implementation == attention


def test_a_full_cache_preempts_sequences_and_changes_no_token(llama, monkeypatch):
    requests = [Request(PROMPT, None, 30, temperature=1, seed=(seed,)) for seed in range(6)]
    expected = decode_all(llama, requests)
    llama.forget()
    free_bytes = 80 * get_kv_bytes_per_token(llama.model) / engine.KV_MEMORY_FRACTION
    monkeypatch.setattr(engine, "get_free_memory", lambda _: free_bytes)
    monkeypatch.setattr(engine, "RESERVED_SLOTS", 1)
    actual = {}
    for index, tokens in decode(llama, requests):
        actual[index] = tokens
        llama.forget()  # the caller may evict anything from the tree between results
    assert actual == dict(enumerate(expected))


@settings(max_examples=10)
@given(seed=st.integers(0, 99), error_rate=st.sampled_from([0, 0.3, 1]))
def test_right_and_wrong_drafts_change_no_token_and_leak_no_slot(llama, seed, error_rate):
    requests, rng = build_rollout_requests(seed, count=6), np.random.default_rng(seed)
    expected = [decode_step_by_step(llama, request) for request in requests]
    texts = [[*r.prompt, *tokens] for r, tokens in zip(requests, expected, strict=True)]

    def build_noisy_draft(ids, *_):
        text = next((text for text in texts if text[: len(ids)] == ids), [])
        return [7 if rng.random() < error_rate else token for token in text[len(ids) :][:5]]

    llama.forget()
    with (
        patch.object(engine, "build_draft", build_noisy_draft),
        patch.object(engine, "Scheduler", wraps=engine.Scheduler) as scheduler,
    ):
        assert decode_all(llama, requests) == expected
    cache = scheduler.call_args.args[0]
    assert sorted(cache.free_slots) == list(range(1, cache.capacity))


def test_a_loop_is_decoded_in_few_passes(llama, pass_sizes):
    with patch.object(engine.TokenSelector, "select_tokens", lambda _, rows, *__: [7] * len(rows)):
        assert decode_all(llama, [Request(PROMPT, None, 100)]) == [[7] * 100]
    assert len(pass_sizes) < 20
    assert llama.tokens_run == len(PROMPT) + 99
    if llama.model.device.type == "cpu":  # a GPU pads its steps
        assert sum(pass_sizes) == llama.tokens_run


def test_identical_sequences_are_computed_once(llama, monkeypatch):
    monkeypatch.setattr(engine, "build_draft", lambda *_: [])
    results = decode_all(llama, [Request(PROMPT, None, 10)] * 8)
    assert results == results[:1] * 8
    assert llama.tokens_run == len(PROMPT) + 9


def test_a_continuation_in_the_prefix_tree_needs_no_forward_pass(llama, pass_sizes):
    expected = decode_step_by_step(llama, Request(PROMPT, None, 12))
    llama.tree.run_sequence(PROMPT + expected[:-1])
    pass_sizes.clear()
    requests = [Request(PROMPT + expected[:start], None, 12 - start) for start in (0, 5)]
    assert decode_all(llama, requests) == [expected, expected[5:]]
    assert pass_sizes == []


def test_forced_tokens_need_no_step_of_their_own(llama, pass_sizes):
    (tokens,) = decode_all(llama, [Request(PROMPT, "Step 1: [ab]\nStep 2: [ab]", 30)])
    assert len(tokens) >= 12
    assert len(pass_sizes) <= 5  # the prompt, and at most two for each choice


@settings(max_examples=15)
@given(seed=st.integers(0, 999))
def test_a_forced_token_is_the_only_one_in_the_mask(qwen2, seed):
    rng, forced_count = np.random.default_rng(seed), 0
    constraint = GrammarConstraint(build_chain_grammar("boolean"), qwen2.vocabulary)
    (newline,) = qwen2.vocabulary.find_tokens(["\n"])
    while constraint.match_length is None:
        forced_token = constraint.find_forced_token()
        allowed = np.flatnonzero(np.unpackbits(constraint.compute_bitmask(), bitorder="little"))
        if forced_token is not None:
            assert allowed.tolist() == [forced_token]
            forced_count += 1
        constraint.consume_token(newline if newline in allowed else int(rng.choice(allowed)))
    assert forced_count >= 4
