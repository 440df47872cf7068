"""The error and the speed-up of each GPU path, for `cot-course check`."""

from functools import partial

import torch

from course_utils.models.cuda_graphs import StepGraphs
from course_utils.models.decoding_step import run_step
from course_utils.models.gpu_paths import CAUSAL_KERNEL, CUDA_GRAPHS, TENSOR_CORES, measure_seconds
from course_utils.models.gpu_probes import (
    STEP_TOKEN_COUNT,
    prepare_probe_attention,
    prepare_probe_step,
)
from course_utils.models.language_model import LanguageModel
from course_utils.models.linear_kernels import use_linear_kernel
from course_utils.models.tensor_cores import TensorCoreKernel

PASS_TOKEN_COUNT, BRANCH_TOKEN_COUNT = 2048, 1024


def print_gpu_paths(lm: LanguageModel) -> None:
    lm.prepare_run(1)
    comparisons = {
        TENSOR_CORES: compare_tensor_cores,
        CUDA_GRAPHS: compare_graphs,
        CAUSAL_KERNEL: compare_causal_kernel,
    }
    for name, compare in comparisons.items():
        if not (verdict := lm.gpu_paths.verdicts.get(name)):
            description = "not used, since they do not apply to this dtype or device"
        elif verdict.failure:
            description = f"not used: {verdict.failure}"
        else:
            description = f"relative error {verdict.error:.0e}, {compare(lm)}"
        print(f"{'':<7}{name}: {description}", flush=True)


@torch.inference_mode()
def compare_tensor_cores(lm: LanguageModel) -> str:
    token_count = min(PASS_TOKEN_COUNT, lm.context_length)
    ids = torch.arange(token_count, device=lm.model.device)[None]
    run_pass = partial(lm.model.base_model, ids, use_cache=False)
    plain_seconds = measure_seconds(run_pass)
    with use_linear_kernel(lm.model, TensorCoreKernel()):
        speed_up = plain_seconds / measure_seconds(run_pass)
    return f"speed-up {speed_up:.1f}x for a pass of {token_count:,} tokens"


@torch.inference_mode()
def compare_graphs(lm: LanguageModel) -> str:
    stores, build_inputs = prepare_probe_step(lm.model)
    inputs, graphs = (
        build_inputs(0),
        StepGraphs(lm.model, stores, lm.gpu_paths.share_kernel),
    )
    plain_seconds = measure_seconds(partial(run_step, lm.model, stores, inputs))
    speed_up = plain_seconds / measure_seconds(partial(graphs.run_step, inputs))
    return f"speed-up {speed_up:.1f}x for a step of {STEP_TOKEN_COUNT} tokens"


@torch.inference_mode()
def compare_causal_kernel(lm: LanguageModel) -> str:
    functions = prepare_probe_attention(lm.model, BRANCH_TOKEN_COUNT)
    causal_seconds, plain_seconds = map(measure_seconds, functions)
    speed_up = plain_seconds / causal_seconds
    return f"speed-up {speed_up:.1f}x for a branch of {BRANCH_TOKEN_COUNT:,} tokens"
