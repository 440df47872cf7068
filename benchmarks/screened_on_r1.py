"""How much of leave-one-out's result does attricot-screened keep on real DeepSeek-R1 traces?

    python benchmarks/screened_on_r1.py TRACES.jsonl

Each line of the file needs `problem`, `trace` and `gold`. Each trace's results are saved at once,
so an interrupted run can be resumed. The times are comparable only on an idle machine.
"""

import argparse
import json
import zlib
from pathlib import Path

import course_utils as cu
from course_utils.display.tables import Table, format_estimate
from course_utils.files import write_atomically

EXACT, SCREENED = "attricot", "attricot-screened"


def load_long_traces(
    lm: cu.LanguageModel, path: Path, count: int, min_tokens: int, max_units: int
) -> list[cu.Trace]:
    """Return the shortest traces that have an answer, and a response of at least `min_tokens`."""
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    traces = []
    for row in sorted(rows, key=lambda row: len(row["trace"])):
        trace = cu.Trace.from_text(row["problem"], row["trace"], row["gold"], max_units=max_units)
        if trace.answer and (cu.tokenize(lm, trace).unit >= trace.n_inputs).sum() >= min_tokens:
            traces.append(trace)
        if len(traces) == count:
            return traces
    raise SystemExit(f"{path} has only {len(traces)} traces of {min_tokens:,} tokens or more.")


def measure_trace(lm: cu.LanguageModel, trace: cu.Trace) -> dict[str, dict]:
    results = {}
    for name in (SCREENED, EXACT):
        lm.forget()
        results[name] = cu.attribute(lm, trace, name, "answer")
    return {
        name: {
            "tokens": result.tokens_run,
            "seconds": result.seconds,
            "aupc": cu.perturbation_curve(lm, trace, result).aupc,
            "top_three": result.ranking(trace.n_outputs - 1)[:3],
        }
        for name, result in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--min-tokens", type=int, default=2000)
    parser.add_argument("--max-units", type=int, default=60)
    parser.add_argument("--out", type=Path, default=Path("runs/screened_on_r1"))
    arguments = parser.parse_args()

    lm = cu.load_model(arguments.model)
    output_directory = arguments.out / Path(lm.name).name
    output_directory.mkdir(parents=True, exist_ok=True)
    cu.attribute(lm, cu.Trace.from_text("Why?", "Answer: 7", example=None), SCREENED)  # warm-up
    results = []
    for trace in load_long_traces(
        lm, arguments.traces, arguments.count, arguments.min_tokens, arguments.max_units
    ):
        path = output_directory / f"{zlib.crc32(trace.response.encode())}-{trace.n_units}.json"
        if not path.exists():
            write_atomically(path, json.dumps(measure_trace(lm, trace)))
        results.append(json.loads(path.read_bytes()))

    def compute_ratio(key: str, numerator: str, denominator: str) -> str:
        return format_estimate(cu.ratio((r[numerator][key], r[denominator][key]) for r in results))

    recall = (len({*r[EXACT]["top_three"]} & {*r[SCREENED]["top_three"]}) / 3 for r in results)
    rows = [
        ["Speed-up, in tokens", compute_ratio("tokens", EXACT, SCREENED)],
        ["Speed-up, in time", compute_ratio("seconds", EXACT, SCREENED)],
        ["Share of the AUPC", compute_ratio("aupc", SCREENED, EXACT)],
        ["Share of the top three units", format_estimate(cu.mean(recall, bounds=(0, 1)))],
    ]
    print(f"{lm!r}, n = {len(results)}")
    print(Table(["Against leave-one-out", SCREENED], rows))


if __name__ == "__main__":
    main()
