"""Faster kernels for float32 linear layers. None of them changes the model's weights."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from weakref import WeakSet

import torch
from torch import Tensor, nn

from course_utils.models.tensor_cores import TensorCoreKernel

LinearKernel = Callable[[nn.Linear, Tensor], Tensor]
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
MIN_WEIGHT_SIZE = 2**16  # below this, a conversion costs more than it saves
BLOCK_OUTPUTS, MAX_BLOCKED_ROWS = 64, 160  # with more rows, one product is as fast
SAME_INPUT_AS = {"k_proj": "q_proj", "v_proj": "q_proj", "up_proj": "gate_proj"}
TENSOR_CORE_MODELS: WeakSet[nn.Module] = WeakSet()  # those that passed the check in gpu_paths.py


def select_linear_kernel(module: nn.Module) -> LinearKernel | None:
    weight = next(module.parameters())
    on_x86 = weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if module in TENSOR_CORE_MODELS and not torch.is_grad_enabled():
        return TensorCoreKernel()
    if not (on_x86 and torch.backends.mkldnn.is_available()):
        return None
    return apply_linear_on_onednn if HAS_AVX512 else apply_blocked_linear


def list_replaceable_layers(module: nn.Module) -> list[nn.Linear]:
    """A layer with a `forward` of its own is already wrapped, for example by a device_map."""
    return [
        layer
        for layer in module.modules()
        if type(layer) is nn.Linear
        and "forward" not in vars(layer)
        and layer.weight.dtype == torch.float32
        and layer.weight.numel() >= MIN_WEIGHT_SIZE
    ]


def group_layers_by_input(module: nn.Module) -> list[list[nn.Linear]]:
    """Group the replaceable layers that, judging by their names, take the same input."""
    groups, names = defaultdict(list), {layer: name for name, layer in module.named_modules()}
    for layer in list_replaceable_layers(module):
        parent, _, name = names[layer].rpartition(".")
        key = parent, SAME_INPUT_AS.get(name, name), layer.in_features, layer.bias is None
        groups[key].append(layer)
    return list(groups.values())


def use_linear_kernel(
    module: nn.Module, kernel: LinearKernel | None
) -> AbstractContextManager[None]:
    """Run the linear layers through `kernel` within the block. An outer block takes precedence."""
    return replace_forward(list_replaceable_layers(module), kernel) if kernel else nullcontext()


@contextmanager
def replace_forward(layers: Sequence[nn.Module], function: Callable[..., Tensor]) -> Iterator[None]:
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(function, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def apply_plain_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return nn.functional.linear(inputs, layer.weight, layer.bias)


def apply_linear_on_onednn(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """PyTorch's default, MKL, is half as fast on AMD's CPUs that have AVX-512."""
    if not inputs.is_cpu:
        return apply_plain_linear(layer, inputs)
    if torch.is_grad_enabled():
        return apply_plain_linear(layer, inputs.to_mkldnn()).to_dense()
    # This operator has no gradient, but saves copying the inputs and the outputs.
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], "")


def apply_blocked_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """MKL runs a product of few rows on about one thread, but divides a batch among all of them."""
    rows = inputs.reshape(-1, layer.in_features)
    is_faster = len(rows) <= MAX_BLOCKED_ROWS and inputs.is_cpu and not torch.is_grad_enabled()
    if not is_faster or layer.out_features % BLOCK_OUTPUTS:
        return apply_plain_linear(layer, inputs)
    blocks = layer.weight.unflatten(0, (-1, BLOCK_OUTPUTS))
    products = torch.bmm(rows.expand(len(blocks), -1, -1), blocks.mT)  # [block, row, output]
    outputs = products.transpose(0, 1).reshape(*inputs.shape[:-1], layer.out_features)
    return outputs if layer.bias is None else outputs.add_(layer.bias)
