"""Structured generation and rollouts against Outlines and transformers, as ratios from one run.

    python benchmarks/generation.py chains|rollouts [--model M] [--count N]

Run it on an idle machine. The kit starts cold each time, with empty caches.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import torch
from speed import (
    Row,
    format_row,
    generate_with_outlines,
    load_problems_and_warm_up,
    time_cold_call,
)
from transformers import ContinuousBatchingConfig, GenerationConfig

import course_utils as cu
from course_utils.display.tables import Table
from course_utils.generation.decoding import Request, decode_all

COLUMNS = ["Work", "Against", "Ours", "Theirs", "Speed", "Check"]
SAMPLES, TEMPERATURE = 8, 0.7


def benchmark_chains(
    lm: cu.LanguageModel, count: int = 32, token_limit: int = 400
) -> Iterator[Row]:
    problems = load_problems_and_warm_up(lm, seed=3)[:count]
    seconds, traces = time_cold_call(lm, cu.generate, lm, problems, max_new_tokens=token_limit)
    baseline_seconds, texts = time_cold_call(
        lm, generate_with_outlines, lm, problems, "steps", token_limit
    )
    # Outlines keeps masking after a complete value, so only the steps must be the same.
    match_count = sum(
        trace.response.partition("\nAnswer:")[0] == text.partition("\nAnswer:")[0]
        for trace, text in zip(traces, texts, strict=True)
    )
    lengths = [len(trace.origin.response_ids) for trace in traces]
    check = f"{match_count} the same; {sum(lengths):,} tokens, at most {max(lengths)} in one"
    workload = f"{len(problems)} structured chains"
    yield format_row(workload, "Outlines' `.batch`", seconds, baseline_seconds, check)


def build_step_requests(lm: cu.LanguageModel, problem: cu.Problem) -> list[Request]:
    """One request from the start of each written step, for as many tokens as the chain has left."""
    trace = cu.Trace.from_text(problem.question, problem.chain.text)
    tokens = cu.tokenize(lm, trace)
    units = range(trace.n_inputs, trace.n_units - 1)
    starts = [tokens.unit.tolist().index(unit) for unit in units]
    return [Request(tokens.ids[:i].tolist(), None, len(tokens) - i, TEMPERATURE) for i in starts]


def build_sampling_config(lm: cu.LanguageModel) -> GenerationConfig:
    special_ids = {"eos_token_id": lm.end_ids, "pad_token_id": lm.end_ids[0]}
    return GenerationConfig(do_sample=True, temperature=TEMPERATURE, top_k=0, **special_ids)


def sample_with_kit(lm: cu.LanguageModel, requests: list[Request]) -> list[list[int]]:
    return decode_all(lm, [replace(r, seed=(i,)) for r in requests for i in range(SAMPLES)])


def sample_with_generate(lm: cu.LanguageModel, requests: list[Request]) -> list[list[int]]:
    """A CPU is faster with a call for each prefix, and a GPU with one padded batch."""
    groups = [[r] for r in requests] if lm.model.device.type == "cpu" else [requests]
    results = []
    for group in groups:
        rows = [request for request in group for _ in range(SAMPLES)]
        inputs = lm.tokenizer.pad(
            {"input_ids": [row.prompt for row in rows]}, padding_side="left", return_tensors="pt"
        ).to(lm.model.device)
        config = build_sampling_config(lm)
        config.max_new_tokens = max(row.max_new_tokens for row in rows)
        outputs = lm.model.generate(**inputs, generation_config=config)
        for row, ids in zip(rows, outputs[:, inputs.input_ids.shape[1] :].tolist(), strict=True):
            ends = (index + 1 for index, token in enumerate(ids) if token in lm.end_ids)
            results.append(ids[: min([*ends, row.max_new_tokens])])
    return results


def sample_with_continuous_batching(
    lm: cu.LanguageModel, requests: list[Request]
) -> list[list[int]]:
    """Its cache is sized for this work, since by default it takes most of the free memory."""
    rows = [request for request in requests for _ in range(SAMPLES)]
    config = ContinuousBatchingConfig(
        block_size=32,
        num_blocks=sum(len(row.prompt) + row.max_new_tokens + 64 for row in rows) // 32,
        max_batch_tokens=512,
    )
    config.auto_switch_to_flash = False  # it has no float32. Earlier versions lack this argument
    with lm.model.continuous_batching_context_manager(
        build_sampling_config(lm), continuous_batching_config=config, warmup=False
    ) as manager:
        for row in rows:
            manager.add_request(list(row.prompt), max_new_tokens=row.max_new_tokens)
        return [manager.get_result(timeout=600).generated_tokens for _ in rows]


BASELINES = {"generate": sample_with_generate, "continuous": sample_with_continuous_batching}


def benchmark_rollouts(
    lm: cu.LanguageModel, count: int = 1, against: tuple[str, ...] = tuple(BASELINES)
) -> Iterator[Row]:
    """No side has a grammar, since transformers has none. Both have the same length limits."""
    problems = cu.load_problems(limit=count, level=2, seed=4)
    requests = [request for problem in problems for request in build_step_requests(lm, problem)]
    warm_up = [Request([11, 12, 13], None, 3, TEMPERATURE)]
    sample_with_kit(lm, warm_up)
    seconds, results = time_cold_call(lm, sample_with_kit, lm, requests)
    workload = f"{SAMPLES} rollouts from each of {len(requests)} steps"
    for name in against:
        torch.manual_seed(0)
        BASELINES[name](lm, warm_up)
        baseline_seconds, expected = time_cold_call(lm, BASELINES[name], lm, requests)
        check = f"{sum(map(len, results)):,} tokens against {sum(map(len, expected)):,}"
        yield format_row(workload, f"transformers: {name}", seconds, baseline_seconds, check)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["chains", "rollouts"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--count", type=int, help="of chains: by default 32, or 1 for rollouts")
    parser.add_argument("--max-new-tokens", type=int, default=400, help="for chains")
    parser.add_argument("--against", nargs="+", choices=list(BASELINES), default=list(BASELINES))
    arguments = parser.parse_args()
    lm = cu.load_model(arguments.model)
    if arguments.work == "chains":
        rows = benchmark_chains(lm, arguments.count or 32, arguments.max_new_tokens)
    else:
        rows = benchmark_rollouts(lm, arguments.count or 1, arguments.against)
    print(f"{lm!r}, {torch.get_num_threads()} threads", Table(COLUMNS, list(rows)), sep="\n")


if __name__ == "__main__":
    main()
