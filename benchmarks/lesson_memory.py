"""The peak memory of each lesson's largest workload at its GPU settings, on Qwen2.5-1.5B's shape.

    MALLOC_PERTURB_=1 MALLOC_MMAP_THRESHOLD_=65536 python benchmarks/lesson_memory.py

The weights are random. The two variables are for a CPU. They make Linux count memory as a GPU
does: from when it is reserved until it is freed.
"""

import gc
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import inseq
import numpy as np
import psutil
import torch
from memory import build_long_trace, build_qwen_sized_model

import course_utils as cu
from course_utils.cli.preflight import CHAIN, QUESTION, track_peak_memory
from course_utils.display.tables import Table
from course_utils.generation.decoding import Request, decode
from course_utils.models.loading import choose_device
from course_utils.scoring.units import build_deletion_masks

T4_BYTES = 15 * 10**9
MAX_PROMPT_TOKENS = 450  # the instructions, the example and a long GSM8K question


def run_during_decoding(
    lm: cu.LanguageModel, batch_size: int, max_new_tokens: int, work: Callable[[], object]
) -> None:
    """Do `work` as a study does, while a batch holds a KV cache for `max_new_tokens`."""
    requests = [
        Request(
            [7] * MAX_PROMPT_TOKENS,
            None,
            max_new_tokens,
            temperature=1,
            seed=(seed,),
            should_stop=lambda tokens: len(tokens) > 8,
        )
        for seed in range(batch_size)
    ]
    decoding = decode(lm, requests, batch_size)
    next(decoding)
    work()


def score_deletion(lm: cu.LanguageModel, trace: cu.Trace) -> None:
    cu.score(lm, trace, build_deletion_masks(trace, [[], [trace.n_units - 3]]))


def run_inseq_directly(lm: cu.LanguageModel) -> None:
    explainer = inseq.load_model(lm.model, "saliency", tokenizer=deepcopy(lm.tokenizer))
    explainer.attribute("4 * 6 = 24. Answer: ", "4 * 6 = 24. Answer: 24", show_progress=False)
    explainer.attribution_method.unhook()


def main() -> None:
    baseline_bytes = psutil.Process().memory_info().rss
    excess_bytes = torch.cuda.mem_get_info()[0] - T4_BYTES if torch.cuda.is_available() else 0
    # The caches are sized by the free memory, so a larger GPU is filled down to a T4's.
    excess = torch.empty(max(excess_bytes, 0), dtype=torch.uint8, device=choose_device(None))
    lm = build_qwen_sized_model()
    short_trace, long_chain = cu.Trace.from_text(QUESTION, CHAIN), build_long_trace(16, 12)
    attribute_answer = partial(cu.attribute, lm, targets="answer")
    full_mask = np.ones((1, long_chain.n_units), dtype=bool)
    workloads: dict[tuple[str, str], Callable[[], object]] = {
        ("00–02, 05, 06", "32 chains of 400 tokens"): partial(
            run_during_decoding, lm, 32, 400, partial(score_deletion, lm, long_chain)
        ),
        ("03", "Inseq itself"): partial(run_inseq_directly, lm),
        ("03", "Integrated gradients"): partial(
            attribute_answer, short_trace, "integrated-gradients", steps=16
        ),
        ("03, 05", "Saliency on 250 tokens"): partial(attribute_answer, long_chain, "saliency"),
        ("03, 05", "Attention on 250 tokens"): partial(attribute_answer, long_chain, "attention"),
        ("04", "A plain pass, with all its logits"): partial(
            cu.reference_score, lm, long_chain, full_mask
        ),
        ("07", "20 traces of 2,048 tokens"): partial(
            run_during_decoding,
            lm,
            20,
            2048,
            partial(score_deletion, lm, build_long_trace(128, 100)),
        ),
        ("05", "Integrated gradients, within a study"): partial(
            run_during_decoding,
            lm,
            32,
            400,
            partial(attribute_answer, short_trace, "integrated-gradients", steps=16),
        ),
        ("08, 09", "128 rollouts of 400 tokens"): partial(
            run_during_decoding, lm, 128, 400, partial(score_deletion, lm, long_chain)
        ),
    }
    rows = []
    for labels, run in workloads.items():
        gc.collect()
        with track_peak_memory() as peak:
            run()
        peak_bytes = peak.gpu - len(excess) if peak.gpu else peak.ram - baseline_bytes
        rows.append([*labels, f"{peak_bytes / 1e9:.1f} GB"])
    print(f"{lm!r}. Python itself takes {baseline_bytes / 1e9:.1f} GB of RAM.")
    print(Table(["Lessons", "Work", "Peak, with the weights"], rows))


if __name__ == "__main__":
    main()
