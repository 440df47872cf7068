"""The `cot-course` command.

Each command is a module with `add_parser(subparsers)` and `run_command(arguments)`. Slow imports
are deferred to `run_command`, so that `--help` loads no large library.
"""

import argparse
import gc
import sys
from collections.abc import Sequence

from course_utils.cli import (
    build,
    check,
    compare,
    copy,
    grade,
    gradescope,
    mark,
    record,
    release,
    stamp,
    study,
)
from course_utils.errors import CourseError

GC_THRESHOLD = 100_000  # new objects between collections


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cot-course", description="Which steps of a chain of thought does the answer need?"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (
        study,
        compare,
        record,
        build,
        release,
        grade,
        mark,
        gradescope,
        stamp,
        copy,
        check,
    ):
        module.add_parser(subparsers)
    return parser


def run_program() -> int:
    """Run `main` in a process of its own, with less garbage collection.

    PyTorch and transformers create a million objects that live until the end. Scanning them during
    the imports and again at exit takes seconds.
    """
    gc.set_threshold(GC_THRESHOLD)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except CourseError as error:
        print(f"cot-course: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. Finished problems are saved: run it again to resume.", file=sys.stderr)
        return 130
    return 0
