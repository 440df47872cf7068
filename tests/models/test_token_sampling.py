import numpy as np
import pytest
import torch
from chi_square import compute_p_value
from conftest import to_device
from hypothesis import given
from hypothesis import strategies as st
from transformers import TopKLogitsWarper, TopPLogitsWarper

from course_utils.models.sampling import (
    SamplingParams,
    TokenRequest,
    TokenSelector,
    draw_noise,
    select_tokens,
)


def sample_rows(logits, params, positions):
    pairs = zip(params, positions, strict=True)
    return select_tokens(
        logits, [TokenRequest(p, draw_noise(p, i, logits.shape[1])) for p, i in pairs]
    )


@pytest.mark.parametrize(("top_p", "top_k"), [(0.9, 0), (0.95, 20), (0.01, 0), (1, 0)])
def test_sampled_distribution_matches_transformers_warpers(top_p, top_k):
    logits = torch.tensor(np.random.default_rng(0).normal(size=200).astype("float32") * 2)
    params = [SamplingParams(0.6, top_p, top_k, seed=(row % 80,)) for row in range(12_000)]
    tokens = sample_rows(to_device(logits).expand(12_000, -1), params, np.arange(12_000) // 80)
    scores = TopKLogitsWarper(top_k or 200)(None, logits[None] / 0.6)
    expected = TopPLogitsWarper(top_p)(None, scores)[0].softmax(-1).numpy()
    counts = np.bincount(tokens, minlength=200)
    is_kept = expected > 0
    assert not counts[~is_kept].any()
    is_kept = expected > 1e-3  # a chi-square test needs several draws of each token
    assert counts[is_kept].all()
    if is_kept.sum() > 1:
        assert compute_p_value(counts[is_kept], expected[is_kept]) > 0.01
        # The test has the power to reject a temperature that is 10% too high.
        assert compute_p_value(counts[is_kept], expected[is_kept] ** (1 / 1.1)) < 0.01


def test_a_row_has_the_same_token_in_any_batch():
    rng = np.random.default_rng(0)
    logits = to_device(rng.normal(size=(24, 5000)).astype("float32"))
    settings = [(0, 1, 0), (1, 1, 0), (0.6, 0.95, 0), (0.6, 0.95, 20)] * 6
    params = [SamplingParams(*each, seed=(row // 2,)) for row, each in enumerate(settings)]
    positions = rng.integers(0, 9, 24).tolist()
    expected = [sample_rows(logits[[r]], [params[r]], [positions[r]])[0] for r in range(24)]
    assert sample_rows(logits, params, positions) == expected


def test_rounding_errors_do_not_change_the_draws():
    generator = torch.Generator().manual_seed(0)
    logits, errors = torch.randn(2, 200, 20_000, generator=generator)
    params = [SamplingParams(1.0, seed=(row,)) for row in range(200)]
    expected = sample_rows(logits, params, [0] * 200)
    assert sample_rows(logits + 1e-4 * errors, params, [0] * 200) == expected


@given(seed=st.integers(0, 999))
def test_the_selector_equals_masking_every_row(seed):
    rng = np.random.default_rng(seed)
    logits = torch.tensor(rng.integers(4, size=(5, 24))).float()  # with many ties
    rows, positions = rng.integers(5, size=8), range(8)
    allowed = (rng.random((8, 24)) < 0.5) | np.eye(8, 24, dtype=bool)
    allowed[0] = True
    bitmasks = [None, *np.packbits(allowed[1:], axis=1, bitorder="little")]
    params = [SamplingParams(rng.choice([0, 0.7]), seed=(row,)) for row in range(8)]
    masked_logits = logits[rows].where(torch.tensor(allowed), -torch.inf)
    requests = [
        TokenRequest(params[i], draw_noise(params[i], i, 24), bitmasks[i]) for i in positions
    ]
    actual = TokenSelector(logits).select_tokens(rows, requests)
    assert actual == sample_rows(masked_logits, params, positions)
