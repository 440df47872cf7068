"""The scorer's peak memory on a trace of 8,000 tokens in 100 units, with Qwen's vocabulary size.

    python benchmarks/memory.py [--layers N] [--width N] [--deletions N]

The model has random weights and, by default, Qwen2.5-1.5B's shape. That takes hours on a CPU, so
the options make it smaller.
"""

import argparse

import numpy as np
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast, Qwen2Config

import course_utils as cu
from course_utils.cli.preflight import track_peak_memory
from course_utils.models.loading import choose_device
from course_utils.models.memory import get_kv_bytes_per_token
from course_utils.scoring.units import build_deletion_masks


def build_qwen_sized_model(
    layers: int = 28, width: int = 1536, tokenizer: PreTrainedTokenizerFast | None = None
) -> cu.LanguageModel:
    tokenizer = tokenizer or AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    head_count = max(2, width // 128)
    config = Qwen2Config(
        vocab_size=151_936,
        hidden_size=width,
        intermediate_size=width * 35 // 6,
        num_hidden_layers=layers,
        num_attention_heads=head_count,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    with choose_device(None):
        model = AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        weight.data.copy_(weight.data.bfloat16())  # as Qwen's weights are published
    return cu.LanguageModel(model, tokenizer)


def get_used_memory() -> int:
    """Return the bytes in use on the GPU if there is one, and otherwise in RAM."""
    return torch.cuda.memory_allocated() or psutil.Process().memory_info().rss


def build_long_trace(sentence_count: int, max_units: int) -> cu.Trace:
    numbers = np.random.default_rng(0).integers(10, 50, size=(sentence_count, 2))
    thinking = " ".join(f"Next we add {a} and {b} to get {a + b}." for a, b in numbers)
    return cu.Trace.from_text("What is it?", f"{thinking}</think>\\boxed{{7}}", max_units=max_units)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=28)
    parser.add_argument("--width", type=int, default=1536)
    parser.add_argument("--deletions", type=int, default=100, help="of the first N units")
    arguments = parser.parse_args()
    lm, trace = (
        build_qwen_sized_model(arguments.layers, arguments.width),
        build_long_trace(500, 100),
    )
    token_count = len(cu.tokenize(lm, trace))
    masks = build_deletion_masks(trace, [[], *([unit] for unit in range(arguments.deletions))])

    baseline_bytes = get_used_memory()
    with track_peak_memory() as peak:
        cu.score(lm, trace, masks)
    cache_bytes = token_count * get_kv_bytes_per_token(lm.model)
    excess_bytes = (peak.gpu or peak.ram) - baseline_bytes - cache_bytes
    print(f"{token_count:,} tokens in {trace.n_outputs} units. {lm.tokens_run:,} tokens were run.")
    print(f"With the weights: {baseline_bytes / 1e9:.2f} GB.")
    print(f"One KV cache: {cache_bytes / 1e9:.2f} GB.")
    print(f"The peak was {excess_bytes / 1e9:.2f} GB above those two.")


if __name__ == "__main__":
    main()
