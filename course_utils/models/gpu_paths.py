"""The GPU's fast paths. Each is used only after it matches the plain path on the user's device."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from weakref import WeakSet

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from course_utils.models.cuda_graphs import EAGER_STEP_COUNT, StepGraphs
from course_utils.models.decoding_step import KVStore, StepInputs, run_step
from course_utils.models.forward import supports_custom_attention
from course_utils.models.gpu_probes import (
    measure_causal_kernel_error,
    measure_graph_error,
    measure_tensor_core_error,
)
from course_utils.models.hooks import get_weight_state, has_user_hooks
from course_utils.models.linear_kernels import (
    TENSOR_CORE_MODELS,
    LinearKernel,
    group_layers_by_input,
    list_replaceable_layers,
)
from course_utils.models.memory import get_free_memory
from course_utils.models.prefix_tree import CAUSAL_KERNEL_MODELS
from course_utils.models.tensor_cores import (
    TensorCoreKernel,
)

TENSOR_CORES, CUDA_GRAPHS, CAUSAL_KERNEL = "tensor cores", "CUDA graphs", "causal attention"
# Relative. Rounding either a layer's inputs or its weights to float16 gives 2e-4.
TOLERANCE = 5e-5
MIN_FLOAT16_SPEED_UP = 2.5  # the split multiplies twice as many rows
MIN_FREE_BYTES = 10**9  # what the float16 weights must leave for scoring


@dataclass(frozen=True)
class Verdict:
    error: float  # relative to the plain path, and NaN if the path raised an exception
    failure: str = ""


class GpuPaths:
    """Which paths one model uses. On a CPU, it uses none."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.verdicts: dict[str, Verdict] = {}
        self._weight_state: object = None
        self._step_graphs: WeakSet[StepGraphs] = WeakSet()  # of the batches that are running

    def verify_paths(self) -> None:
        """Check each path that applies, unless that was done for the same weights."""
        if (state := get_weight_state(self.model)) == self._weight_state:
            return
        self.release_memory()
        TENSOR_CORE_MODELS.discard(self.model)
        CAUSAL_KERNEL_MODELS.discard(self.model)
        checks = {
            TENSOR_CORES: measure_tensor_core_error,
            CUDA_GRAPHS: measure_graph_error,
            CAUSAL_KERNEL: measure_causal_kernel_error,
        }
        self.verdicts = {
            name: verify_path(name, partial(checks[name], self.model))
            for name in list_applicable_paths(self.model)
        }
        if self.is_enabled(TENSOR_CORES):
            TENSOR_CORE_MODELS.add(self.model)
        if self.is_enabled(CAUSAL_KERNEL):
            CAUSAL_KERNEL_MODELS.add(self.model)
        self._weight_state = state

    def is_enabled(self, name: str) -> bool:
        return name in self.verdicts and not self.verdicts[name].failure

    def create_step_function(self, stores: dict[int, KVStore]) -> Callable[[StepInputs], Tensor]:
        """A graph would skip the Python code of a hook, so a hooked model runs without graphs."""
        if self.is_enabled(CUDA_GRAPHS) and not has_user_hooks(self.model):
            self._step_graphs.add(graphs := StepGraphs(self.model, stores, self.share_kernel))
            return graphs.run_step
        return partial(run_step, self.model, stores)

    def get_shared_kernel(self) -> LinearKernel | None:
        """Return the kernel of the running batches, which has every layer's float16 weights."""
        return next((graphs.kernel for graphs in self._step_graphs if graphs.kernel), None)

    def share_kernel(self, module: nn.Module | None = None) -> LinearKernel | None:
        """Return that kernel, or else one with the float16 weights of `module`, if they fit."""
        if not self.is_enabled(TENSOR_CORES):
            return None
        if kernel := self.get_shared_kernel():
            return kernel
        groups = group_layers_by_input(module or self.model)
        required_bytes = sum(2 * layer.weight.numel() for group in groups for layer in group)
        fits = get_free_memory(self.model.device) >= required_bytes + MIN_FREE_BYTES
        return TensorCoreKernel(groups) if fits else None

    def release_memory(self) -> None:
        """Free what suspended batches hold only for speed, so that a backward pass can use it."""
        for graphs in self._step_graphs:
            graphs.clear()


def list_applicable_paths(model: PreTrainedModel) -> list[str]:
    if model.device.type != "cuda":
        return []
    devices = {weight.device for weight in model.parameters()}
    applies = {
        TENSOR_CORES: list_replaceable_layers(model.base_model) and has_tensor_cores(model.device),
        CUDA_GRAPHS: len(devices) == 1,
        CAUSAL_KERNEL: model.dtype == torch.float32 and supports_custom_attention(model),
    }
    return [name for name, is_applicable in applies.items() if is_applicable]


@cache
def has_tensor_cores(device: torch.device) -> bool:
    """Measure it: a GTX 1650 has a T4's compute capability, but is slower in float16."""
    matrix = torch.ones(2048, 2048, device=device)
    with torch.cuda.device(device):
        seconds = [measure_seconds(partial(torch.mm, m, m)) for m in (matrix, matrix.half())]
    return seconds[0] > MIN_FLOAT16_SPEED_UP * seconds[1]


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the shortest time of several calls, of which the first warm up or capture a graph."""
    durations = []
    for _ in range(EAGER_STEP_COUNT + 6):
        start_time = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def verify_path(name: str, measure_error: Callable[[], float]) -> Verdict:
    try:
        error = measure_error()
        failure = "" if error <= TOLERANCE else f"the relative error is {error:.0e}"
    except Exception as exception:  # a driver or an architecture can fail in any way
        error, failure = torch.nan, repr(exception)[:200]
    if failure:
        warnings.warn(
            f"Not using {name}: with this model and device, {failure}. The plain path gives "
            "the correct numbers, more slowly.",
            stacklevel=1,
        )
    return Verdict(error, failure)
