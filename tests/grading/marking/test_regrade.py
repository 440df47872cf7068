"""A hand mark belongs to the work that it was given for, and a regrade explains its changes."""

import shutil
from pathlib import Path

import pytest
from grading.sample_class import PageClient, SampleClass, find_row
from grading.sample_course import SOLUTION, read_csv_rows, read_grades, run_cli, write_solution

RESUBMISSIONS = Path(__file__).parents[1] / "submissions/resubmit"
SOLUTION_02 = RESUBMISSIONS.parent / "solutions/02_removing_a_step.ipynb"
CODE = """\
LIMIT = 0
unrelated = 1
def divide(a, b):
    return a / b
def share(part, whole):
    return divide(part, whole) if whole > LIMIT else None"""


@pytest.fixture
def sample_class(tmp_path):
    return SampleClass(tmp_path).grade()


def test_marks_for_resubmitted_work_are_kept_flagged_and_not_counted(tmp_path, capsys):
    (seed_path := tmp_path / "seed.txt").write_text("a seed")
    (directory := tmp_path / "marks").mkdir()
    shutil.copy(RESUBMISSIONS / "hand_marks.csv", directory)

    def grade(version):
        options = ["--out", directory, "--seed-file", seed_path, "--no-sandbox"]
        assert run_cli("grade", SOLUTION_02, RESUBMISSIONS / version, *options) == 0
        grades = read_grades(directory)
        return [
            [grades[name][column] for column in ("question_1", "question_2", "flip_rate")]
            + ["mark to confirm" in grades[name]["flags"]]
            for name in ("amy", "bo")
        ]

    (amy, bo) = grade("v1")
    assert (amy[:2], amy[3], bo) == (["2.5", "2.5"], False, ["3", "3", "3.5", False])
    assert "changed" not in capsys.readouterr().out
    (amy, bo) = grade("v2")
    assert (amy[:2], amy[3], bo) == (["", ""], True, ["3", "3", "4", True])
    output = capsys.readouterr().out
    assert "'amy', question_1: 2.5 -> no mark" in output and "the answer changed" in output
    assert "'bo', flip_rate: 3.5 -> 4" in output and "the code changed" in output
    rows = read_csv_rows(directory / "hand_marks.csv")
    for typed in read_csv_rows(RESUBMISSIONS / "hand_marks.csv"):
        assert typed.items() <= find_row(rows, typed["submission"], typed["question"]).items()


def test_a_mark_typed_just_before_a_regrade_belongs_to_the_earlier_answer(sample_class):
    sample_class.edit_sheet("amy", mark="2", comment="Too short.")
    sample_class.answers["amy"] = "A longer answer."
    assert sample_class.grade().read_score("amy") == ""
    assert sample_class.read_score("amy", "unmarked") == "3"
    assert "Too short." not in sample_class.read_feedback("amy")
    assert "the answer changed" in (sample_class.directory / "summary.html").read_text()
    assert PageClient(sample_class).get_mark("amy")["earlier_work"] == "It copies."
    assert sample_class.grade().read_score("amy") == ""
    sample_class.answers["amy"] = "It copies."
    assert sample_class.grade().read_score("amy") == "2"


def test_a_mark_from_a_window_that_was_opened_before_a_regrade_is_flagged(sample_class):
    old_rows, edit_old_page = sample_class.read_sheet(), PageClient(sample_class).prepare_edit("bo")
    sample_class.answers = {"amy": "New.", "bo": "New."}
    sample_class.grade()
    find_row(old_rows, "amy")["mark"] = "2"
    sample_class.save_sheet(old_rows)
    edit_old_page(score="1")
    assert [sample_class.read_score(name, "flags") for name in ("amy", "bo")] == [
        "mark to confirm"
    ] * 2


@pytest.mark.parametrize(
    ("sheet_cells", "page_edit", "expected"),
    [
        ({"confirm_mark": "Yes"}, {"is_confirmed": True}, "2.5"),
        ({"mark": "5"}, {"score": "5"}, "5"),
        ({"comment": "A comment alone."}, {"comment": "A comment alone."}, ""),
    ],
)
def test_a_mark_out_of_other_points_counts_once_it_is_confirmed(
    sample_class, sheet_cells, page_edit, expected
):
    page = PageClient(sample_class)
    sample_class.edit_sheet("amy", mark="2.5")
    page.edit_mark("bo", ticks={page.save_item("No example", "-0.5"): True})
    sample_class.solution_text = SOLUTION.replace("*3 points*", "*6 points*")
    sample_class.grade()
    for name in ("amy", "bo"):
        row = sample_class.read_row(name)
        assert (row["mark"], row["needs_review"]) == ("2.5", "it was marked out of 3, not 6")
        assert sample_class.read_score(name) == ""
    sample_class.edit_sheet("amy", **sheet_cells)
    page.edit_mark("bo", **page_edit)
    assert [sample_class.read_score(name) for name in ("amy", "bo")] == [expected] * 2
    assert sample_class.read_row("amy")["confirm_mark"] == ""


def test_a_mark_above_lowered_points_is_kept_but_cannot_be_confirmed(sample_class, capsys):
    sample_class.edit_sheet("amy", mark="3")
    sample_class.solution_text = SOLUTION.replace("*3 points*", "*2 points*")
    assert sample_class.grade().read_row("amy")["mark"] == "3"
    assert "above 2 points" in PageClient(sample_class).prepare_edit("amy")(is_confirmed=True).text
    sample_class.edit_sheet("amy", confirm_mark="yes")
    assert run_cli("mark", sample_class.directory, "--update") == 2
    assert "from 0 to 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("else None", "else 0", "1"),
        ("a / b", "a // b", "1"),
        ("LIMIT = 0", "LIMIT = 1", "1"),
        ("def share(", "def share((", "1"),
        ("unrelated = 1", "unrelated = 2", "1.5"),
        ("a / b", "(a/b)  # a comment", "1.5"),
    ],
)
def test_an_override_depends_on_the_function_and_what_it_uses(sample_class, old, new, expected):
    sample_class.code["amy"] = CODE
    sample_class.grade().edit_sheet("amy", "share", mark="1.5")
    assert sample_class.read_score("amy", "share") == "1.5"
    sample_class.code["amy"] = CODE.replace(old, new)
    assert sample_class.grade().read_score("amy", "share") == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("See  the plot.\n![](data:image/png;base64,AAAA)", "2"),
        ("See the plot. ![](data:image/png;base64,BBBB)", ""),
    ],
)
def test_an_answer_includes_its_images_but_not_its_spacing(sample_class, answer, expected):
    sample_class.answers["amy"] = "See the plot. ![](data:image/png;base64,AAAA)"
    sample_class.grade().edit_sheet("amy", mark="2")
    sample_class.answers["amy"], sample_class.code["amy"] = answer, CODE
    assert sample_class.grade().read_score("amy") == expected


def test_a_mark_with_no_written_answer_belongs_to_the_whole_notebook(sample_class):
    sample_class.answers["amy"] = ""
    sample_class.grade().edit_sheet("amy", mark="2")
    assert sample_class.grade().read_score("amy") == "2"
    sample_class.code["amy"] = CODE
    assert sample_class.grade().read_score("amy") == ""


def test_a_resubmission_under_another_filename_inherits_the_marks(sample_class):
    sample_class.edit_sheet("amy", mark="2")
    sample_class.edit_sheet("bo", mark="3")
    sample_class.answers = {"amy-2": "It copies.", "bo-2": "Another answer.", "cy": "It copies."}
    sample_class.owner_ids = {"amy-2": "amy", "bo-2": "bo"}
    (notes_path := sample_class.directory / "feedback/notes.html").write_text("<p>My notes</p>")
    sample_class.grade()
    assert [sample_class.read_score(name) for name in sample_class.answers] == ["2", "", ""]
    assert [sample_class.read_row(name)["mark"] for name in ("amy", "bo-2", "cy")] == ["2", "3", ""]
    assert {path.stem for path in notes_path.parent.iterdir()} == {*sample_class.answers, "notes"}
    assert len(list((sample_class.directory / "marking").iterdir())) == 3
    assert len(list((sample_class.directory / "data/work").iterdir())) == 3


def test_a_regrade_lists_each_changed_mark_with_its_cause(sample_class):
    def list_changes():
        changes = sample_class.grade().store.read_run().changes
        return {(change.submission, change.column): change.reason for change in changes}

    assert list_changes() == {}
    sample_class.automatic_score, sample_class.code["amy"] = 2, CODE
    del sample_class.answers["bo"]
    changes = list_changes()
    assert changes.pop(("amy", "share")) == "the code changed"
    assert "the checks or the grader changed" in changes.pop(("amy", "spread"))
    assert changes == {("bo", "total"): "the file is no longer among the submissions"}
    sample_class.solution_text = SOLUTION.replace("*4 points", "*5 points")
    assert list_changes() == {("amy", "spread"): "the points changed from 4 to 5"}


def test_the_mark_of_a_removed_question_returns_with_it(sample_class):
    sample_class.edit_sheet("amy", mark="2")
    sample_class.solution_text = SOLUTION[: SOLUTION.index("%% text\n## Question")]
    assert sample_class.grade().read_score("amy", "total") == "2"  # the two exercises
    sample_class.solution_text = SOLUTION
    assert sample_class.grade().read_score("amy", "total") == "4"


def test_a_mark_for_an_unreadable_file_belongs_to_its_bytes(tmp_path):
    sample_class, solution_path = SampleClass(tmp_path), write_solution(tmp_path)
    (submissions_directory := tmp_path / "submissions").mkdir()

    def grade(content):
        (submissions_directory / "amy.ipynb").write_text(content)
        options = ["--out", sample_class.directory, "--no-sandbox"]
        assert run_cli("grade", solution_path, submissions_directory, *options) == 0

    grade("not a notebook")
    PageClient(sample_class).edit_mark("amy", score="2")
    assert sample_class.read_score("amy", "total") == "2"
    grade("another file")
    assert sample_class.read_score("amy", "total") == ""
