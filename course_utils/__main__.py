"""`python -m course_utils` is `cot-course`, for launchers that take a module."""

from course_utils.cli import run_program

raise SystemExit(run_program())
