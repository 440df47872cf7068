import torch
from conftest import DEVICE, tiny_model

from course_utils.models.forward import compute_hidden_states


@torch.inference_mode()
def test_a_model_with_one_key_head_masks_the_last_of_65_tokens(tokenizer):
    """The memory-efficient CUDA kernel of PyTorch 2.11 gives that token the first token's mask."""
    model = tiny_model("llama", tokenizer, num_key_value_heads=1)
    ids = torch.arange(65, device=DEVICE)[None]
    expected = model.base_model(ids).last_hidden_state
    kernel_states = []

    def update_cache(_, keys, values):
        kernel_states.append(torch.backends.cuda.mem_efficient_sdp_enabled())
        return keys, values

    visible = torch.ones(1, 65, 65, dtype=torch.bool).tril()
    actual = compute_hidden_states(model, ids, ids, visible, update_cache)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    assert kernel_states == [False, False]  # so that a CPU detects it too
