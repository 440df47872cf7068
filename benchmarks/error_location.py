"""How often is the first wrong step found, in planted errors and in ProcessBench's?

python benchmarks/error_location.py practice
python benchmarks/error_location.py processbench --data-file gsm8k.json --model MODEL
"""

import argparse
import zlib

import course_utils as cu
from course_utils.analysis.chain_tests.tables import build_test_tables
from course_utils.display.tables import format_table

# The surprisal method was tuned on the practice problems of seed 1, and on ProcessBench's half 0.
HELD_OUT_SEED = 2
HELD_OUT_HALF = 1


def load_sets(arguments: argparse.Namespace) -> dict[str, list[cu.Problem]]:
    if arguments.dataset == "processbench":
        problems = cu.load_problems(
            "processbench", path=arguments.data_file, gold_path=arguments.gold_file
        )
        # By question, since one question can have several chains.
        half = [p for p in problems if zlib.crc32(p.question.encode()) % 2 == arguments.half]
        return {f"Half {arguments.half}": half[: arguments.limit]}
    sets = {}
    for level in (1, 2, 3):
        flawed, clean = (
            cu.load_problems(limit=arguments.limit or 40, level=level, seed=HELD_OUT_SEED, error=e)
            for e in (True, False)
        )
        # A problem's two chains are adjacent, so that they share the work on their question.
        sets[f"Level {level}"] = [each for pair in zip(flawed, clean, strict=True) for each in pair]
    return sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=("practice", "processbench"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--method", default="surprisal")
    parser.add_argument("--data-file")
    parser.add_argument("--gold-file", help="GSM8K's test split, for --method value-drop")
    parser.add_argument("--half", type=int, choices=(0, 1), default=HELD_OUT_HALF)
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    lm = cu.load_model(arguments.model, dtype="float32")
    for name, problems in load_sets(arguments).items():
        results = cu.evaluate_error_locator(lm, problems, arguments.method)
        (table,) = build_test_tables(results.summary).values()
        print(f"\n{name}, {lm.name}\n\n{format_table(table)}", flush=True)


if __name__ == "__main__":
    main()
