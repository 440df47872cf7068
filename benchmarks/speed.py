"""The kit against a baseline that computes the same numbers, as ratios from one run.

    python benchmarks/speed.py [scoring] [study] [inseq]

Run it on an idle machine. The kit starts cold each time, with empty caches.
"""

import argparse
import copy
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import outlines
import torch
from memory import build_qwen_sized_model

import course_utils as cu
from course_utils.display.tables import Table
from course_utils.generation.grammar import build_answer_grammar, build_chain_grammar
from course_utils.models.forward import inference_context
from course_utils.prompts import Prompt
from course_utils.scoring.units import build_deletion_masks

Row = list[str]


def time_cold_call(
    lm: cu.LanguageModel, function: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    lm.forget()
    start = time.perf_counter()
    result = function(*args, **options)
    if lm.model.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def format_row(
    workload: str, baseline: str, kit_seconds: float, baseline_seconds: float, check: str
) -> Row:
    return [
        workload,
        baseline,
        f"{kit_seconds:.3g} s",
        f"{baseline_seconds:.3g} s",
        f"{baseline_seconds / kit_seconds:.1f}x",
        check,
    ]


def load_problems_and_warm_up(lm: cu.LanguageModel, seed: int) -> list[cu.Problem]:
    """Return 32 problems with numeric answers, after a warm-up of the kit and of Outlines."""
    problems = [p for p in cu.load_problems(limit=50, seed=seed) if p.answer_type == "number"][:32]
    generate_with_outlines(lm, problems[:2], "steps", 6)
    cu.generate(lm, problems[:2], max_new_tokens=6)
    return problems


def generate_with_outlines(
    lm: cu.LanguageModel, problems: list[cu.Problem], style: str, limit: int
) -> list[str]:
    model = outlines.from_transformers(lm.model, copy.deepcopy(lm.tokenizer))
    grammar = (build_chain_grammar if style == "steps" else build_answer_grammar)("number")
    generator = outlines.Generator(model, outlines.types.Regex(grammar), backend="llguidance")
    prompt = Prompt.of(style, "number")
    chats = [outlines.inputs.Chat(prompt.messages(problem.question)) for problem in problems]
    return generator.batch(chats, max_new_tokens=limit, do_sample=False)


@torch.inference_mode()
def compute_reference_matrix(
    lm: cu.LanguageModel, trace: cu.Trace, targets: list[int], first_unit: int = 0
) -> np.ndarray:
    """Leave-one-out with one pass a mask, and with logits only where they are scored."""
    tokens, units = cu.tokenize(lm, trace), trace.n_inputs + np.array(targets)
    unit_log_probs = []
    for mask in build_leave_one_out_masks(trace, first_unit):
        kept = tokens.select_kept(mask)
        ids, unit_index = torch.tensor(tokens.ids[kept], device=lm.model.device), tokens.unit[kept]
        positions = np.flatnonzero(tokens.scored[kept] & np.isin(unit_index, units))
        logits = lm.model(
            ids[None], logits_to_keep=torch.tensor(positions - 1), use_cache=False
        ).logits[0]
        log_probs = (
            logits.float().log_softmax(-1)[range(len(positions)), ids[positions]].cpu().numpy()
        )
        unit_log_probs.append(
            [log_probs[unit_index[positions] == u].mean() if mask[u] else np.nan for u in units]
        )
    return np.nan_to_num(unit_log_probs[0] - np.array(unit_log_probs[1:]))


def build_leave_one_out_masks(trace: cu.Trace, first_unit: int = 0) -> np.ndarray:
    return build_deletion_masks(
        trace, [[], *([unit] for unit in range(first_unit, trace.n_units - 1))]
    )


def count_trie_nodes(lm: cu.LanguageModel, trace: cu.Trace) -> int:
    tokens = cu.tokenize(lm, trace)
    sequences = [
        tokens.ids[tokens.select_kept(mask)].tolist() for mask in build_leave_one_out_masks(trace)
    ]
    return len({tuple(ids[:end]) for ids in sequences for end in range(1, len(ids))})


def benchmark_scoring(lm: cu.LanguageModel) -> Iterator[Row]:
    generated = cu.generate(lm, cu.load_problems(limit=3, seed=1))
    traces = [trace for trace in generated if trace.answer]
    for workload, targets in (
        ("The full AttriCoT matrix", "all"),
        ("The answer's column", "answer"),
    ):
        runs = [
            time_cold_call(lm, cu.attribute, lm, trace, "attricot", targets) for trace in traces
        ]
        kit_seconds, results = sum(seconds for seconds, _ in runs), [result for _, result in runs]
        for baseline, use_onednn in (
            ("One plain pass a mask", False),
            ("The same, on oneDNN", True),
        ):
            if use_onednn and lm.model.device.type != "cpu":
                continue
            with inference_context(lm.model) if use_onednn else nullcontext():
                reference_runs = [
                    time_cold_call(lm, compute_reference_matrix, lm, r.trace, r.targets)
                    for r in results
                ]
            pairs = zip(results, reference_runs, strict=True)
            max_error = max(
                np.abs(result.matrix[:-1] - matrix).max() for result, (_, matrix) in pairs
            )
            yield format_row(
                workload,
                baseline,
                kit_seconds,
                sum(seconds for seconds, _ in reference_runs),
                f"within {max_error:.0e}",
            )
    kit_tokens = sum(result.tokens_run for result in results)
    minimum_tokens = sum(count_trie_nodes(lm, trace) for trace in traces)
    yield [
        "Tokens run",
        "The trie's size",
        f"{kit_tokens:,}",
        f"{minimum_tokens:,}",
        f"{minimum_tokens / kit_tokens:.2f}x",
        "",
    ]


def run_reference_study(lm: cu.LanguageModel, problems: list[cu.Problem]) -> dict[str, np.ndarray]:
    """Both accuracies, and the steps' scores by text. It omits the flips and the report."""
    generate_with_outlines(lm, problems, "direct", 40)
    step_scores = {}
    for problem, text in zip(
        problems, generate_with_outlines(lm, problems, "steps", 400), strict=True
    ):
        trace = cu.Trace.from_text(problem.question, text, problem.answer)
        if trace.answer:
            scores = compute_reference_matrix(
                lm, trace, [trace.n_outputs - 1], first_unit=trace.n_inputs
            )
            step_scores[trace.question + trace.response] = scores[:, 0]
    return step_scores


def benchmark_study(lm: cu.LanguageModel, problem_count: int) -> Iterator[Row]:
    problems = load_problems_and_warm_up(lm, seed=2)[:problem_count]
    with TemporaryDirectory() as output_directory:
        kit_seconds, study = time_cold_call(
            lm, cu.run_study, lm, problems, output_directory, tests=[]
        )
    baseline_seconds, expected = time_cold_call(lm, run_reference_study, lm, problems)
    # Outlines keeps masking after a complete value, so its answer can be another target.
    actual = {
        trace.question + trace.response: results["attricot"].step_scores
        for trace, results in zip(study.traces, study.attributions, strict=True)
        if results
    }
    errors = [abs(actual[text] - expected[text]).max() for text in actual.keys() & expected.keys()]
    steps = [{text.partition("\nAnswer:")[0] for text in texts} for texts in (actual, expected)]
    baseline = "Outlines, and one pass a step"
    yield format_row(
        "The core study",
        baseline,
        kit_seconds,
        baseline_seconds,
        f"Of {len(actual)} chains, {len(steps[0] & steps[1])} have the same steps, and "
        f"{len(errors)} the same answer line. Those are within {max(errors):.0e}",
    )


def benchmark_inseq(lm: cu.LanguageModel) -> Iterator[Row]:
    """With no instructions or example, so that Inseq has little text that we skip."""
    import inseq

    (problem,) = cu.load_problems(limit=1, level=1, seed=1)
    trace = cu.Trace.from_text(
        problem.question, problem.chain.text, instructions=None, example=None
    )
    tokens = cu.tokenize(lm, trace)
    answer = tokens.scored_in(trace.n_units - 1)
    texts = [lm.tokenizer.decode(ids) for ids in (tokens.ids[: answer[0]], tokens.ids)]
    cu.attribute(lm, trace, "saliency", "answer")  # warm-up
    methods = {
        "occlusion": {},
        "saliency": {},
        "input-x-gradient": {},
        "integrated-gradients": {"n_steps": 8, "internal_batch_size": 8},
    }
    for method, options in methods.items():
        explainer = inseq.load_model(
            copy.deepcopy(lm.model),
            method.replace("input-x-", "input_x_").replace("-", "_"),
            tokenizer=copy.deepcopy(lm.tokenizer),
            device=lm.model.device.type,
        )
        settings = {"attributed_fn_args": {"logprob": True}, "show_progress": False, **options}
        baseline_seconds, _ = time_cold_call(lm, explainer.attribute, *texts, **settings)
        steps = {"steps": options["n_steps"]} if options else {}
        kit_seconds, _ = time_cold_call(lm, cu.attribute, lm, trace, method, "answer", **steps)
        size = f"{len(tokens)} tokens, {len(answer)} scored"
        yield format_row(f"`{method}`", "Inseq's own", kit_seconds, baseline_seconds, size)


def main() -> None:
    parts = {
        "scoring": benchmark_scoring,
        "study": lambda lm: benchmark_study(lm, arguments.problems),
        "inseq": benchmark_inseq,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="or qwen-shaped"
    )
    parser.add_argument("--problems", type=int, default=32, help="in the study, at most 32")
    arguments = parser.parse_args()
    is_random = arguments.model == "qwen-shaped"
    lm = build_qwen_sized_model() if is_random else cu.load_model(arguments.model)
    rows = [line for name in arguments.parts for line in parts[name](lm)]
    print(f"{lm!r}, {torch.get_num_threads()} threads")
    print(Table(["Work", "Against", "Ours", "Theirs", "Speed", "Check"], rows))


if __name__ == "__main__":
    main()
