import numpy as np
import pytest
import torch
from conftest import compute_reference_log_prob, tiny_model
from hypothesis import given
from hypothesis import strategies as st

import course_utils as cu
from course_utils.scoring import scorer
from course_utils.scoring.queries import hash_prefixes


def sample_masks(trace, count=8):
    masks = np.random.default_rng(0).random((count, trace.n_units)) < 0.7
    return np.vstack([masks, np.ones(trace.n_units), np.zeros(trace.n_units)]).astype(bool)


@pytest.mark.parametrize("fixture_name", ["smol", "qwen2", "qwen3", "llama", "gpt2"])
def test_score_matches_reference(request, fixture_name, trace):
    lm, masks = request.getfixturevalue(fixture_name), sample_masks(trace)
    actual = cu.score(lm, trace, masks)
    np.testing.assert_allclose(actual, cu.reference_score(lm, trace, masks), atol=1e-4, rtol=0)
    assert (np.isnan(actual) == ~masks[:, trace.n_inputs :]).all()
    assert np.nanstd(actual, axis=0).min() > 0.01  # the scores depend on the masks


def test_logits_are_computed_only_at_scored_positions(tokenizer, trace):
    lm, row_counts = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), []
    lm.model.lm_head.register_forward_hook(lambda _, inputs, __: row_counts.append(len(inputs[0])))
    lm.prepare_run(1)
    row_counts.clear()
    cu.score(lm, trace, np.ones((3, trace.n_units)), "answer")
    assert row_counts == [2]  # "7" and the end of the turn


def test_log_prob_cache_is_reused_and_bounded(llama, trace, monkeypatch):
    first = cu.attribute(llama, trace)
    assert cu.attribute(llama, trace).tokens_run == 0
    assert cu.attribute(llama, trace, targets="answer").tokens_run == 0
    monkeypatch.setattr(scorer, "MAX_CACHE_ENTRIES", 10)
    cu.answer_probability(llama, trace)
    assert len(llama.log_prob_cache) <= 10
    np.testing.assert_allclose(cu.attribute(llama, trace).matrix, first.matrix, atol=1e-5)


@pytest.mark.parametrize("change", ["weights", "hook"])
def test_cache_is_invalidated_when_the_model_changes(tokenizer, trace, change):
    lm, masks = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), sample_masks(trace, 1)
    before, mlp = cu.score(lm, trace, masks), lm.model.model.layers[0].mlp
    if change == "hook":
        mlp.register_forward_hook(lambda _, __, output: output * 0)
    else:
        with torch.no_grad():
            mlp.down_proj.weight.mul_(2)
    after = cu.score(lm, trace, masks)
    assert not np.allclose(before, after, equal_nan=True)
    np.testing.assert_allclose(after, cu.reference_score(lm, trace, masks), atol=1e-4)


def test_dropout_is_disabled_during_scoring_and_restored(tokenizer, trace):
    lm, masks = cu.LanguageModel(tiny_model("gpt2", tokenizer), tokenizer), sample_masks(trace, 1)
    expected = cu.reference_score(lm, trace, masks)
    lm.model.train()
    np.testing.assert_allclose(cu.score(lm, trace, masks), expected, atol=1e-4)
    assert all(module.training for module in lm.model.modules())


def test_blanking_preserves_token_positions(tiny, trace):
    tokens, mask = cu.tokenize(tiny, trace), np.arange(trace.n_units) != 4
    ids = np.where(tokens.unit == 4, tiny.tokenizer.convert_tokens_to_ids("_"), tokens.ids)
    actual = cu.score(tiny, trace, [mask], "answer", blank=True)
    assert actual[0, 0] == pytest.approx(
        compute_reference_log_prob(tiny, ids[:-2], ids[-2:]) / 2, abs=1e-4
    )


@pytest.mark.parametrize("masks", [[True] * 8, [[True] * 3], [[0.5] * 8]])
def test_invalid_masks_raise(llama, trace, masks):
    with pytest.raises(cu.CourseError, match=r"shape \[masks, 8\]"):
        cu.score(llama, trace, masks)


@given(st.lists(st.lists(st.sampled_from([0, 1, 2**17]), min_size=1, max_size=9), max_size=30))
def test_prefixes_have_the_same_digest_only_if_they_are_equal(sequences):
    pairs = {
        (tuple(ids[: index + 1]), digest)
        for ids in sequences
        for index, digest in enumerate(hash_prefixes(np.array(ids)).tolist())
    }
    assert len(pairs) == len({prefix for prefix, _ in pairs}) == len({key for _, key in pairs})
