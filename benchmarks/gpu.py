"""The kit against float32 baselines on a GPU, with Qwen2.5-1.5B's shape and real vocabulary.

    PYTHONPATH=tests python benchmarks/gpu.py [paths] [chains] [rollouts] [short] [long]

The weights are random, so every chain runs to its length limit. Each time is the best of two runs.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from generation import COLUMNS, benchmark_chains, benchmark_rollouts
from memory import build_long_trace, build_qwen_sized_model
from qwen_models import build_qwen_tokenizer
from speed import Row, build_leave_one_out_masks, format_row, time_cold_call
from transformers import DynamicCache

import course_utils as cu
from course_utils.cli.gpu_report import print_gpu_paths
from course_utils.display.tables import Table
from course_utils.models.forward import get_cache_argument_name


def time_best_call(lm: cu.LanguageModel, function: Callable[[], Any]) -> tuple[float, Any]:
    return min((time_cold_call(lm, function) for _ in range(2)), key=lambda run: run[0])


def run_padded_batch(lm: cu.LanguageModel, sequences: list[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Padding on the right needs no mask, so the causal kernel applies."""
    ids = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    yield from lm.model.base_model(ids, use_cache=False).last_hidden_state


def run_cached_loop(lm: cu.LanguageModel, sequences: list[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Reuse the KV cache of the prefix shared with the previous sequence, as AttriBoT does."""
    cache, previous_ids = DynamicCache(), sequences[0][:0]
    hidden = torch.empty(0, lm.model.config.hidden_size, device=lm.model.device)
    options = {get_cache_argument_name(type(lm.model.base_model)): cache}
    for ids in sequences:
        length = min(len(ids) - 1, len(previous_ids))
        shared_length = int((ids[:length] == previous_ids[:length]).cumprod(0).sum())
        if shared_length < len(previous_ids):
            cache.crop(shared_length - len(previous_ids))
        output = lm.model.base_model(ids[None, shared_length:], **options)
        hidden, previous_ids = torch.cat([hidden[:shared_length], output.last_hidden_state[0]]), ids
        yield hidden


@torch.inference_mode()
def compute_matrix(lm: cu.LanguageModel, trace: cu.Trace, run: Callable[..., Any]) -> np.ndarray:
    """Leave-one-out, last unit first, with logits only for scored tokens after the deletion."""
    tokens, masks = cu.tokenize(lm, trace), build_leave_one_out_masks(trace)
    deleted_units = [-1, *range(trace.n_units - 2, -1, -1)]
    selections = [tokens.select_kept(masks[unit + 1]) for unit in deleted_units]
    sequences = [torch.tensor(tokens.ids[kept], device=lm.model.device) for kept in selections]
    means = np.full((trace.n_units, trace.n_units), np.nan)  # by deleted unit and target
    jobs = zip(deleted_units, selections, sequences, run(lm, sequences), strict=True)
    for deleted, kept, ids, hidden in jobs:
        units = tokens.unit[kept]
        positions = np.flatnonzero(tokens.scored[kept] & (units > max(deleted, trace.n_inputs - 1)))
        log_probs = lm.model.lm_head(hidden[positions - 1]).log_softmax(-1)
        values = log_probs.gather(1, ids[positions, None])[:, 0].numpy(force=True)
        for target in np.unique(units[positions]):
            means[deleted, target] = values[units[positions] == target].mean()
    return np.nan_to_num(means[-1] - means)[:, trace.n_inputs :]


def benchmark_matrices(lm: cu.LanguageModel, traces: list[cu.Trace]) -> Iterator[Row]:
    seconds, results = time_best_call(lm, partial(cu.attribute, lm, traces))
    token_count = np.mean([len(cu.tokenize(lm, trace)) for trace in traces])
    unit_count = np.mean([trace.n_units for trace in traces])
    workload = f"{len(traces)} × {token_count:,.0f} tokens in {unit_count:.0f} units"
    for name, run in (("One padded batch", run_padded_batch), ("KV-cache loop", run_cached_loop)):
        baseline_seconds, matrices = time_best_call(
            lm, lambda run=run: [compute_matrix(lm, trace, run) for trace in traces]
        )
        max_error = max(abs(r.matrix - m).max() for r, m in zip(results, matrices, strict=True))
        yield format_row(workload, name, seconds, baseline_seconds, f"within {max_error:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["paths", "chains", "rollouts", "short", "long"]
    )
    parts = parser.parse_args().parts
    lm = build_qwen_sized_model(tokenizer=build_qwen_tokenizer())
    short_traces = [
        cu.Trace.from_text(problem.question, problem.chain.text)
        for problem in cu.load_problems(limit=16, seed=5)
    ]
    benchmarks = {
        "paths": lambda: print_gpu_paths(lm) or [],
        "chains": partial(benchmark_chains, lm),
        "rollouts": partial(benchmark_rollouts, lm, 4),
        "short": partial(benchmark_matrices, lm, short_traces),
        "long": partial(benchmark_matrices, lm, [build_long_trace(140, 40)]),
    }
    print(f"{lm!r} on {torch.cuda.get_device_name()}")
    for part in parts:
        if rows := list(benchmarks[part]()):
            print(Table(COLUMNS, rows), flush=True)


if __name__ == "__main__":
    main()
