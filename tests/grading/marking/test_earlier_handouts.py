"""Work on the handouts of commit 6b33243 is graded after their renaming and rewording.

submissions/07/ holds a project, and the marks directory that 6b33243 wrote for it.
submissions/solutions/ holds that commit's solution notebooks, with more hidden cases in 02.
"""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from grading.sample_course import read_csv_rows, read_grades, run_cli

from course_utils.grading.authoring.handouts import extract_answers
from course_utils.grading.authoring.parsing import read_assignment
from course_utils.grading.execution.notebooks import read_notebook
from course_utils.grading.execution.sandbox import Sandbox
from course_utils.grading.marking.grader import Grader

SUBMISSIONS = ROOT / "tests/grading/submissions"
PROJECT = ROOT / "solutions/09_project.ipynb"
STORED_ANSWER = "The top step beats a random one but not the last one."
OPTIONS = ["--out", "output", "--seed-file", "seed.txt", "--no-sandbox"]


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SUBMISSIONS / "07", tmp_path / "course"))


@pytest.mark.usefixtures("project_directory")
@pytest.mark.parametrize(
    "solution_path", [PROJECT, SUBMISSIONS / "solutions/07_project.ipynb"], ids=lambda p: p.stem
)
def test_a_project_keeps_its_marks_under_either_name(solution_path):
    Path("export.csv").write_text("Student,07_project\namy,\n")
    options = [*OPTIONS, "--gradebook", "export.csv"]
    assert run_cli("grade", solution_path, "submissions", *options) == 0
    assert run_cli("mark", "output", "--update") == 0
    row = read_grades(Path("output"))["amy"]
    assert (row["status"], row["question_1"], row["flags"]) == ("graded", "3", "")
    assert "Clear." in Path("output/feedback/amy.html").read_text("utf-8")
    assert list(read_csv_rows(Path("output/gradebook.csv"))[0]) == ["Student", "07_project"]


@pytest.mark.usefixtures("project_directory")
def test_the_assignment_that_has_the_number_now_refuses_the_marks_directory(capsys):
    solution_path = ROOT / "solutions/07_counterfactuals.ipynb"
    assert run_cli("grade", solution_path, "submissions", *OPTIONS) == 2
    assert "another assignment" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("solution_name", "submission_name", "expected"),
    [
        (
            "09_project",
            "07/submissions/amy",
            {1: "I expect a larger drop.", 6: "The sample is small."},
        ),
        ("04_attricot", "04/dataframe", {n: f"MYANSWER{n} {STORED_ANSWER}" for n in (1, 2)}),
    ],
)
def test_earlier_wording_of_a_question_is_not_an_answer(solution_name, submission_name, expected):
    assignment = read_assignment(ROOT / f"solutions/{solution_name}.ipynb")
    answers = extract_answers(assignment, read_notebook(SUBMISSIONS / f"{submission_name}.ipynb"))
    assert {number: answer.text for number, answer in answers.items()} == expected


def test_a_version_with_other_exercises_is_reported_and_gets_no_zero_marks():
    assignment = read_assignment(ROOT / "solutions/02_removing_a_step.ipynb")
    keys = dict.fromkeys(exercise.function_name for exercise in assignment.exercises)
    grader = Grader(assignment, keys, Sandbox("none"))
    result = grader.grade_notebook("amy", read_notebook(SUBMISSIONS / "resubmit/v1/amy.ipynb"))
    assert result.marks == {} and "the solution notebook of that version" in result.notes[0]
    handout = read_notebook(ROOT / "assignments/02_removing_a_step.ipynb")
    assert grader.detect_wrong_assignment(handout) is None
