"""Replay decoding steps as CUDA graphs.

A step launches thousands of small kernels, and Python launches them more slowly than a GPU runs
them. A graph records the launches once. It is bound to its tensors' shapes and addresses, so each
shape has its own graph, and each step's inputs are copied into the tensors that were recorded.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from course_utils.models.decoding_step import KVStore, StepInputs, run_step
from course_utils.models.linear_kernels import LinearKernel, use_linear_kernel

StepShape = tuple[torch.Size, ...]
EAGER_STEP_COUNT = 1  # of each shape. A capture costs several steps, so a rare shape gets none


class StepGraphs:
    def __init__(
        self,
        model: PreTrainedModel,
        stores: dict[int, KVStore],
        create_kernel: Callable[[], LinearKernel | None],
    ) -> None:
        self.model, self.stores, self.create_kernel = model, stores, create_kernel
        self.clear()

    def clear(self) -> None:
        """Free the graphs and their kernel. Later steps capture them again."""
        self.step_counts: Counter[StepShape] = Counter()
        self.graphs: dict[StepShape, tuple[StepInputs, Callable[[], Tensor]]] = {}
        self.kernel: LinearKernel | None = None  # the graphs read its weights, so it outlives them
        self.recorder = GraphRecorder(self.model.device)

    def run_step(self, inputs: StepInputs) -> Tensor:
        """Return what `run_step` returns for padded inputs. The next step overwrites it."""
        if not self.step_counts:
            self.kernel = self.create_kernel()
        shape = tuple(tensor.shape for tensor in inputs.list_tensors())
        self.step_counts[shape] += 1
        run = partial(run_step_with_kernel, self.model, self.stores, inputs, self.kernel)
        if self.step_counts[shape] <= EAGER_STEP_COUNT:
            return run()  # it also loads this shape's kernels, for the capture
        if shape not in self.graphs:
            self.graphs[shape] = inputs, self.recorder.capture_function(run)
        recorded_inputs, replay = self.graphs[shape]
        for recorded, new in zip(
            recorded_inputs.list_tensors(), inputs.list_tensors(), strict=True
        ):
            recorded.copy_(new)
        return replay()


def run_step_with_kernel(
    model: PreTrainedModel,
    stores: dict[int, KVStore],
    inputs: StepInputs,
    kernel: LinearKernel | None,
) -> Tensor:
    with use_linear_kernel(model, kernel):
        return run_step(model, stores, inputs)


class GraphRecorder:
    """Its graphs share their working memory, so only one may run at a time."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.pool = device, torch.cuda.graph_pool_handle()
        self.has_captured = False

    def capture_function(self, function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Record the kernels of `function`, and return a function that runs them again."""
        graph, stream = torch.cuda.CUDAGraph(), get_capture_stream(self.device)
        torch.cuda.synchronize(self.device)
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            if not self.has_captured:
                with forbid_synchronization():
                    function()  # a warm-up, since cuBLAS can't initialise itself during a capture
                torch.cuda.empty_cache()  # for the pool. `torch.cuda.graph` does it each time
            self.has_captured = True
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                output = function()
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


@contextmanager
def forbid_synchronization() -> Iterator[None]:
    """Raise if the model reads a tensor on the host, which would leave a capture unfinished."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns that it is a prototype
            torch.cuda.set_sync_debug_mode("error")
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)


@cache
def get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """There is one for each device, since cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)
