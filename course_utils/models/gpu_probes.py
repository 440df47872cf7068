"""Small cases on which each of the GPU's fast paths is compared with the plain path."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from course_utils.models.cuda_graphs import EAGER_STEP_COUNT, StepGraphs
from course_utils.models.decoding_step import KVStore, StepInputs, build_step_inputs, run_step
from course_utils.models.forward import inference_context
from course_utils.models.hooks import has_user_hooks
from course_utils.models.linear_kernels import (
    apply_plain_linear,
    group_layers_by_input,
    use_linear_kernel,
)
from course_utils.models.prefix_tree import ACCELERATOR_TILE_TOKENS, PrefixTree
from course_utils.models.tensor_cores import (
    TensorCoreKernel,
    multiply_terms_separately,
    multiply_terms_together,
    split_rows,
)
from course_utils.models.tree_attention import (
    MIN_CAUSAL_TOKENS,
    ROOT,
    attend_to_ancestors,
    build_tiles,
)

PROBE_IDS = list(range(100, 140))
STEP_TOKEN_COUNT = 32
FIRST_BLOCK_GROUPS = 4  # the query, key and value; the output; the gate and up; and down


def compute_relative_error(actual: Tensor, expected: Tensor) -> Tensor:
    """Return the mean over tokens, so that one token's very large activations hide nothing."""
    norms = expected.float().norm(dim=-1).clamp_min(torch.finfo(torch.float32).tiny)
    return ((actual - expected).float().norm(dim=-1) / norms).mean()


@torch.inference_mode()
def measure_tensor_core_error(model: PreTrainedModel) -> float:
    """Return the worst layer's error, on the inputs that it gets in a plain pass.

    The final output would be a poor test: Qwen2.5's first layer amplifies any rounding error.
    """
    # Only graphs merge layers, and a model with hooks runs without them.
    groups = [] if has_user_hooks(model) else group_layers_by_input(model)[:FIRST_BLOCK_GROUPS]
    errors, kernel = [], TensorCoreKernel(groups)

    def compare_kernels(layer: nn.Linear, inputs: Tensor) -> Tensor:
        split, expected = split_rows(inputs), inputs.flatten(0, -2) @ layer.weight.T
        for multiply in (multiply_terms_separately, multiply_terms_together):
            actual = multiply(split, layer.weight) * split.scales
            errors.append(compute_relative_error(actual, expected).cpu())
        outputs = apply_plain_linear(layer, inputs)
        if layer not in kernel.kept:
            return outputs
        errors.append(compute_relative_error(merged := kernel(layer, inputs), outputs).cpu())
        return merged  # a slice, which the model must accept

    with use_linear_kernel(model, compare_kernels), inference_context(model):
        model(torch.tensor([PROBE_IDS], device=model.device), use_cache=False)
    return float(torch.stack(errors).max())


@torch.inference_mode()
def measure_graph_error(model: PreTrainedModel) -> float:
    """Capture one step, and replay it on other tokens."""
    stores, build_inputs = prepare_probe_step(model)
    graphs = StepGraphs(model, stores, lambda: None)
    for _ in range(EAGER_STEP_COUNT + 1):
        graphs.run_step(build_inputs(PROBE_IDS[0]))
    actual = graphs.run_step(build_inputs(PROBE_IDS[1]))
    expected = run_step(model, stores, build_inputs(PROBE_IDS[1]))
    return float(compute_relative_error(actual, expected))


def prepare_probe_step(
    model: PreTrainedModel,
) -> tuple[dict[int, KVStore], Callable[[int], StepInputs]]:
    """Return a small KV cache, and a function from a token to a step that repeats that token."""
    tree = PrefixTree(model, memory_budget=0)
    path = tree.run_sequence(PROBE_IDS)
    paths = [path[: len(path) - index] for index in range(STEP_TOKEN_COUNT)]
    return tree.layers, lambda token: build_step_inputs(model, [token] * len(paths), paths, True)


@torch.inference_mode()
def measure_causal_kernel_error(model: PreTrainedModel) -> float:
    attend_causally, attend_with_masks = prepare_probe_attention(model, MIN_CAUSAL_TOKENS + 1)
    return float(compute_relative_error(attend_causally(), attend_with_masks()))


def prepare_probe_attention(model: PreTrainedModel, token_count: int) -> list[Callable[[], Tensor]]:
    """Return a branch's attention after an equally long prefix: causal, and then with masks."""
    config, generator = model.config, torch.Generator().manual_seed(0)
    head_count = config.num_attention_heads
    kv_head_count = getattr(config, "num_key_value_heads", None) or head_count
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // head_count
    queries, store = (
        torch.randn(*shape, head_dim, generator=generator).to(model.device)
        for shape in [(head_count, token_count), (2, kv_head_count, 2 * token_count)]
    )
    parents, branch = range(ROOT, 2 * token_count), range(token_count, 2 * token_count)
    build = partial(
        build_tiles, parents, branch, ACCELERATOR_TILE_TOKENS, model.device, store.dtype
    )
    return [
        partial(attend_to_ancestors, queries, store, build(is_causal), head_dim**-0.5)
        for is_causal in (True, False)
    ]
