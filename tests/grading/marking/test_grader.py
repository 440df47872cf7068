"""The grader runs what the student ran, and explains every mark that is lost for another cause."""

import time
from functools import cache

import pytest
from conftest import ROOT
from grading.sample_course import SHARE, SPREAD, SubmissionFactory, write_solution
from nbformat.v4 import new_code_cell, new_output

from course_utils.grading.authoring.answer_key import generate_keys_in_subprocess
from course_utils.grading.authoring.parsing import read_assignment
from course_utils.grading.execution.notebooks import EXPERIMENT_CELL_HEADER, read_notebook
from course_utils.grading.execution.sandbox import Sandbox
from course_utils.grading.marking.grader import Grader

SUBMISSIONS = ROOT / "tests/grading/submissions"  # made from the handouts of an earlier release
WITH_HELPER = "def share(part, whole):\n    return divide(part, whole)"
HELPER = "def divide(a, b):\n    return a / b if b else None"
# It passes the public cases, (1, 4) and (0, 0), and fails the hidden group "no whole".
ALMOST = "def share(part, whole):\n    return part / whole if part else None"


@cache
def build_grader(solution_path, **options):
    keys = generate_keys_in_subprocess(solution_path, seed=1)
    return Grader(read_assignment(solution_path), keys, Sandbox("none"), **options)


def grade_stored_submission(name):
    # Assignment 02 has other exercises now, so its submissions need that release's solution.
    directory = SUBMISSIONS / "solutions" if name.startswith("02") else ROOT / "solutions"
    (solution_path,) = directory.glob(f"{name[:2]}_*.ipynb")
    notebook = read_notebook(SUBMISSIONS / f"{name}.ipynb")
    return build_grader(solution_path).grade_notebook(name, notebook)


@pytest.fixture(scope="module")
def solution_path(tmp_path_factory):
    return write_solution(tmp_path_factory.mktemp("course"))


@pytest.fixture(scope="module")
def make_submission(solution_path):
    return SubmissionFactory(solution_path)


@pytest.fixture(scope="module")
def grade(solution_path):
    return lambda notebook: build_grader(solution_path).grade_notebook("student", notebook)


def find_cell(notebook, source):
    return next(cell for cell in notebook.cells if cell.source == source)


@pytest.mark.parametrize(
    "name",
    [
        *("02/checks_comment", "02/cuda", "02/helper_in_experiment", "02/helper_name_reused"),
        *("02/scratch_redefinition", "04/dataframe", "04/global_lm", "04/partial_from_experiment"),
    ],
)
def test_correct_work_gets_full_marks(name):
    result = grade_stored_submission(name)
    assert (result.total_score, result.flags) == (result.max_score, []), result.notes


@pytest.mark.parametrize(
    ("name", "function_name", "flags"),
    [
        ("02/wrong_abs_mean", "probability_drop", []),
        ("02/wrong_drops_decimals", "flip_rate", []),
        ("02/calls_package", "flip_rate", ["uses course_utils"]),
    ],
)
def test_wrong_work_loses_marks(name, function_name, flags):
    result = grade_stored_submission(name)
    losses = [name for name, mark in result.marks.items() if mark.score < mark.max_score]
    assert (losses, result.flags) == ([function_name], flags)


@pytest.mark.parametrize(
    "cells",
    [
        {"share": f"{HELPER}\n{WITH_HELPER}", "last": ["def divide(a, b):\n    return a // 2"]},
        {"share": WITH_HELPER, "last": [HELPER, "divide = 3"]},
        {
            "share": WITH_HELPER,
            "last": ["if ready(spread):\n    divide = lambda a, b: b and a / b or None"],
        },
        {"share": f"{EXPERIMENT_CELL_HEADER}\n{SHARE}\nwhile True: pass"},
        {
            "share": "def share(part, whole):\n    return TABLE[0](part, whole) if whole else None",
            "last": [
                f"{EXPERIMENT_CELL_HEADER}\nfrom operator import *\n"
                "TABLE = []\nTABLE.append(truediv)"
            ],
        },
        {"share": f"{HELPER}\nchecks = [divide]\ndef share(a, b):\n    return checks[0](a, b)"},
        {"last": [ALMOST]},
        {"last": ["del share"]},
        {"first": ["import course_utils as cu\nmodel = cu.load_problems('practice')"]},
        {"first": ["from course_utils import *", "import course_utils.errors"]},
        {"share": f"import course_utils, math\n{SHARE.replace('part /', 'math.fabs(part) /')}"},
    ],
    ids=[
        *("helper redefined", "helper below and rebound", "helper under ready"),
        *("answer in an experiment", "mutation and wildcard", "a global named checks"),
        *("unchecked attempt below", "deleted", "package in a cell", "package imports"),
        "two imports in a statement",
    ],
)
def test_the_function_that_was_checked_is_graded(make_submission, grade, cells):
    result = grade(make_submission(**cells))
    assert (result.total_score, result.flags, result.notes) == (6, [], [])


def test_execution_counts_select_a_later_cell_that_ran_before_the_check(make_submission, grade):
    notebook = make_submission(share=ALMOST, last=[SHARE])
    result = grade(notebook)
    assert (result.total_score, result.flags) == (5, ["review"])
    assert "share is defined more than once" in result.notes[0]
    assert "share is defined more than once" in result.marks["share"].public_report
    for count, source in enumerate([ALMOST, SHARE, "checks.run(share)"], start=1):
        find_cell(notebook, source).execution_count = count
    assert grade(notebook).total_score == 6


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"share": WITH_HELPER}, "NameError"),
        ({"share": WITH_HELPER, "first": ["from mine import divide"]}, "The grader has no mine"),
        ({"share": SHARE.replace("== 0", "== 0 or part > 1 and unknown")}, "NameError"),
        ({"share": "import os\ndef share(a, b):\n    os._exit(1)"}, "it crashed"),
    ],
)
def test_code_that_cannot_run_is_flagged_with_its_cause(make_submission, grade, cells, cause):
    result = grade(make_submission(**cells))
    assert result.marks["share"].score < 2 and result.flags == ["review"]
    assert result.notes[0].startswith("share: ") and cause in result.notes[0]


def test_a_saved_pass_that_the_grader_cannot_repeat_is_flagged(make_submission, grade):
    notebook = make_submission(share="def share(part, whole):\n    return part")
    result = grade(notebook)
    assert result.flags == []
    assert result.notes == ["share: 0 marks, because every group of cases had a wrong result."]
    output = new_output("stream", text="✓ share passes its 2 public cases.\n")
    find_cell(notebook, "checks.run(share)").outputs = [output]
    result = grade(notebook)
    assert result.flags == ["review"] and "passed in the saved notebook" in result.notes[0]


def test_an_untouched_handout_is_flagged(make_submission, grade):
    assert grade(make_submission.blank).flags == ["nothing attempted"]


def test_a_failed_public_case_costs_one_group(make_submission, grade):
    result = grade(make_submission(share=SHARE.replace("== 0", "in (0, 4)")))
    assert result.marks["share"].score == 1
    assert result.marks["share"].group_failures["the public cases"] == "a wrong result"


@pytest.mark.parametrize(
    ("preamble", "expression"),
    [
        ("import course_utils as cu", "cu.CourseError()"),
        ("from course_utils.errors import CourseError as E", "E()"),
        ("from course_utils import *", "CourseError()"),
        ("from course_utils.colab import PINS", "len(PINS)"),
        ("import importlib", "importlib.import_module('course_utils.errors').CourseError()"),
        ("import sys", "sys.modules['course_utils'].CourseError()"),
        ("", "__import__('course_utils').CourseError()"),
    ],
)
def test_the_package_earns_no_marks(make_submission, grade, preamble, expression):
    source = SHARE.replace("\n", f"\n    {expression}\n")
    result = grade(make_submission(share=f"{preamble}\n{source}"))
    assert (result.marks["share"].score, result.marks["spread"].score) == (0, 4)
    assert result.flags == ["uses course_utils"]
    assert "uses course_utils" in result.marks["share"].public_report


def test_the_deadline_leaves_time_for_other_exercises(solution_path, make_submission):
    hanging = SPREAD.replace("\n", "\n    while len(values) > 2: __import__('time').sleep(1)\n")
    notebook = make_submission(hanging)
    notebook.cells.append(new_code_cell("__import__('time').sleep(999)"))
    grader, start_time = build_grader(solution_path, timeout_seconds=20), time.monotonic()
    result = grader.grade_notebook("student", notebook)
    assert time.monotonic() - start_time < 30  # One wall-clock timeout alone is 60 s.
    assert (result.marks["share"].score, result.flags) == (2, ["not tested"])
    assert result.notes[0].startswith("spread: The time for this notebook ran out")
