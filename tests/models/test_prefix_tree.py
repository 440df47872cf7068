from unittest.mock import Mock

import numpy as np
import pytest
import torch
from conftest import DEVICE, compute_reference_log_prob, tiny_model
from hypothesis import given, settings
from hypothesis import strategies as st

import course_utils as cu
from course_utils.models import prefix_tree, tree_attention
from course_utils.models.tree_attention import build_tiles

SEQUENCES = st.lists(st.lists(st.integers(5, 7), min_size=2, max_size=14), min_size=1, max_size=9)


@settings(max_examples=30)
@given(
    calls=st.lists(SEQUENCES, min_size=1, max_size=3),
    pack_size=st.integers(1, 9),
    tile_size=st.integers(1, 5),
    slot_count=st.integers(0, 40),
    causal_size=st.none() | st.integers(1, 5),
)
def test_log_probs_match_reference_for_any_pack_size_and_memory_budget(
    gpt2, calls, pack_size, tile_size, slot_count, causal_size
):
    budget = slot_count * prefix_tree.get_kv_bytes_per_token(gpt2.model)
    lm = cu.LanguageModel(gpt2.model, gpt2.tokenizer, memory_budget=budget)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prefix_tree, "CPU_PACK_TOKENS", pack_size)
        patch.setattr(prefix_tree, "ACCELERATOR_PACK_TOKENS", pack_size)
        patch.setattr(prefix_tree.PrefixTree, "tile_tokens", tile_size)
        patch.setattr(prefix_tree, "CAUSAL_KERNEL_MODELS", {lm.model} if causal_size else set())
        patch.setattr(tree_attention, "MIN_CAUSAL_TOKENS", causal_size)
        for call_index, sequences in enumerate(calls):
            actual = cu.token_log_probs(lm, sequences, [range(1, len(s)) for s in sequences])
            expected = [compute_reference_log_prob(lm, s[:1], s[1:]) for s in sequences]
            np.testing.assert_allclose([values.sum() for values in actual], expected, atol=1e-3)
            if call_index == 0:
                prefixes = {tuple(s[:end]) for s in sequences for end in range(1, len(s))}
                assert lm.tokens_run == len(prefixes)
            assert len(lm.tree.tokens) <= max(slot_count, 13 + tile_size)


def test_eviction_keeps_the_most_recently_used_sequences(llama):
    tree = prefix_tree.PrefixTree(llama.model, 40 * prefix_tree.get_kv_bytes_per_token(llama.model))
    sequences = [[first] * 10 for first in range(5, 10)]
    for sequence in (*sequences[:4], sequences[0], sequences[4]):
        tree.run_sequence(sequence)
    assert [tree.count_new_tokens([ids]) for ids in sequences] == [0, 10, 10, 0, 0]
    assert tree.tokens_run == 50


def test_a_tile_reads_only_its_own_branches():
    parents = [-1, 0, 1, 2, 3, 4, 1, 6]  # two branches after slot 1
    tiles = build_tiles(parents, range(2, 8), 2, torch.device("cpu"), torch.float32)
    assert [tile.key_slots.tolist() for tile in tiles] == [
        [0, 1, 2, 3],
        [0, 1, 2, 3, 4, 5],
        [0, 1, 6, 7],
    ]


@pytest.mark.parametrize("use_causal_kernel", [False, True])
@pytest.mark.parametrize("token_count", [1, 33, 64, 65, 257])
def test_attention_equals_float64_for_any_tile_length(token_count, use_causal_kernel, monkeypatch):
    """A CUDA kernel has a faulty special case, for one query left over and heads of stride 0."""
    torch.manual_seed(0)
    slot_count = 50 + token_count
    queries = torch.randn(12, token_count, 128, device=DEVICE)
    store = torch.randn(2, 2, slot_count, 128, device=DEVICE)
    pack, parents = range(50, slot_count), range(-1, slot_count)
    tiles = build_tiles(parents, pack, 512, DEVICE, torch.float32, use_causal_kernel)
    attention = Mock(wraps=tree_attention.scaled_dot_product_attention)
    monkeypatch.setattr(tree_attention, "scaled_dot_product_attention", attention)
    actual = tree_attention.attend_to_ancestors(queries, store, tiles, 0.1).cpu()
    keys, values = store.cpu().double().repeat_interleave(6, dim=1)
    is_later = torch.arange(slot_count) > torch.tensor(pack)[:, None]
    scores = (0.1 * queries.cpu().double() @ keys.mT).masked_fill(is_later, -torch.inf)
    torch.testing.assert_close(actual, (scores.softmax(-1) @ values).float(), atol=1e-5, rtol=0)
    assert attention.call_args.args[1].stride(1) != 0  # so that a CPU detects it too


def test_a_long_branch_is_one_tile_without_a_mask(monkeypatch):
    monkeypatch.setattr(tree_attention, "MIN_CAUSAL_TOKENS", 3)
    parents = [-1, 0, 1, 1, 3, 4, 5, 0]  # branches of 1, 4 and 1 slots, after slot 1
    tiles = build_tiles(parents, range(2, 8), 2, torch.device("cpu"), torch.float32, True)
    assert [(tile.token_count, tile.key_slots.tolist(), tile.mask is None) for tile in tiles] == [
        (1, [0, 1, 2], False),
        (4, [0, 1, 3, 4, 5, 6], True),
        (1, [0, 7], False),
    ]


@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
def test_branches_longer_than_a_tile_match_the_reference(tokenizer, implementation):
    lm = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer)
    lm.model.set_attn_implementation(implementation)
    ids = np.random.default_rng(0).integers(5, 1000, 700).tolist()
    sequences = [ids, ids[:100] + ids[130:], ids[:400] + ids[410:]]
    actual = cu.token_log_probs(lm, sequences, [range(len(s) - 3, len(s)) for s in sequences])
    expected = [compute_reference_log_prob(lm, s[:-3], s[-3:]) for s in sequences]
    np.testing.assert_allclose([values.sum() for values in actual], expected, atol=1e-4)
