"""How much slower the kit is beside one busy process.

    python benchmarks/busy.py

Run it on an idle machine, with OMP_NUM_THREADS unset. It starts the busy process itself.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
from speed import time_cold_call

import course_utils as cu
from course_utils.display.tables import Table
from course_utils.models import threads


@contextmanager
def occupy_one_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--without-limit", action="store_true", help="also time all threads, which takes minutes"
    )
    arguments = parser.parse_args()
    lm, problems = cu.load_model(arguments.model), cu.load_problems(limit=4, seed=3)
    traces = [cu.Trace.from_written_chain(problem) for problem in problems[:2]]
    workloads = {
        "The matrices of 2 chains": lambda: cu.attribute(lm, traces),
        "4 chains of 40 tokens": lambda: cu.generate(lm, problems, max_new_tokens=40),
    }

    def time_workloads() -> list[float]:
        return [time_cold_call(lm, workload)[0] for workload in workloads.values()]

    cu.generate(lm, problems[:1], max_new_tokens=2)  # warm-up
    seconds = {"Idle": time_workloads()}
    with occupy_one_core():
        time.sleep(2 * threads.SAMPLE_SECONDS)
        seconds["One busy core"] = time_workloads()
        if arguments.without_limit:
            with patch.object(threads.MONITOR, "count_idle_cores", return_value=sys.maxsize):
                seconds["The same, on all threads"] = time_workloads()
    rows = [
        [
            name,
            *(f"{s[row]:.3g} s ({s[row] / seconds['Idle'][row]:.1f}x)" for s in seconds.values()),
        ]
        for row, name in enumerate(workloads)
    ]
    print(f"{lm!r}, {torch.get_num_threads()} threads")
    print(Table(["Work", *seconds], rows))


if __name__ == "__main__":
    main()
