"""RMS normalisation as one kernel, where transformers' layers launch six."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

# Other architectures have other formulas under the same name, such as Gemma's 1 + weight.
STANDARD_NORMS = {"LlamaRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm"}


def list_replaceable_norms(modules: Iterable[nn.Module]) -> list[nn.Module]:
    """In a 16-bit dtype, the kernel would round differently from the layer."""
    return [
        module
        for module in modules
        if type(module).__name__ in STANDARD_NORMS
        and "forward" not in vars(module)
        and module.weight.dtype == torch.float32
    ]


def apply_rms_norm(norm: Any, inputs: Tensor) -> Tensor:
    return nn.functional.rms_norm(inputs, norm.weight.shape, norm.weight, norm.variance_epsilon)
