"""The fused RMS norm, against transformers' own layers."""

import pytest
import torch
from conftest import DEVICE, tiny_model

from course_utils.models.forward import inference_context
from course_utils.models.rms_norm import list_replaceable_norms


@pytest.mark.parametrize(
    ("model_type", "expected_count"), [("llama", 5), ("qwen2", 5), ("qwen3", 9), ("gemma", 0)]
)
def test_hidden_states_equal_those_of_the_models_own_norms(tokenizer, model_type, expected_count):
    model = tiny_model(model_type, tokenizer, rms_norm_eps=0.01).base_model
    ids = torch.arange(20, device=DEVICE)[None]
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "norm" in name:
                weight.uniform_(0.5, 2)
        expected = model(ids).last_hidden_state
        with inference_context(model):
            assert not list_replaceable_norms(model.modules())  # all have been replaced
            torch.testing.assert_close(model(ids).last_hidden_state, expected, atol=1e-4, rtol=0)
    assert len(list_replaceable_norms(model.modules())) == expected_count
    assert not list_replaceable_norms(model.bfloat16().modules())
