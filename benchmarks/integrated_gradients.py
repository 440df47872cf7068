"""Measure the convergence of integrated gradients for the answer, on written practice chains.

python benchmarks/integrated_gradients.py --model HuggingFaceTB/SmolLM2-360M-Instruct --steps 32

The adaptive rule was developed on three chains of level 1, so those of level 2 are held out.
"""

import argparse

import numpy as np

import course_utils as cu
from course_utils.attribution.path_integral import TOLERANCE
from course_utils.display.tables import Table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--level", type=int, default=2)
    parser.add_argument("--steps", type=int, nargs="*", default=[], help="fixed grids to compare")
    arguments = parser.parse_args()

    lm = cu.load_model(arguments.model, dtype=arguments.dtype)
    problems = cu.load_problems(limit=arguments.limit, level=arguments.level)
    rows = []
    for steps in (None, *arguments.steps):
        name, errors, point_counts = f"steps={steps}" if steps else "adaptive", [], []
        for problem in problems:
            trace = cu.Trace.from_written_chain(problem)
            details = cu.attribute(lm, trace, "integrated-gradients", "answer", steps=steps).details
            (difference,), (error,) = details["difference"], details["convergence_error"]
            errors.append(abs(error / difference))
            point_counts += details["point_counts"]
            print(
                f"{name}, {problem.id}: difference {difference:.3f}, error {errors[-1]:.1%}, "
                f"{point_counts[-1]} points",
                flush=True,
            )
        within = f"{sum(error <= TOLERANCE for error in errors)} of {len(errors)}"
        spread = [f"{np.median(errors):.1%}", f"{max(errors):.1%}"]
        rows.append([name, within, *spread, f"{np.mean(point_counts):.0f}", f"{max(point_counts)}"])
    print(f"{lm.name} in {lm.dtype}")
    header = ["Rule", "Within 5%", "Median error", "Largest error", "Mean points", "Most points"]
    print(Table(header, rows))


if __name__ == "__main__":
    main()
