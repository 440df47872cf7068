"""The students' copy of the course."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from broken_links import find_broken_links
from conftest import ROOT
from grading.sample_course import (
    SOLUTION,
    run_cli,
    write_solution,
)
from nbformat.v4 import new_code_cell, new_notebook, new_output

from course_utils.grading.authoring.handouts import list_solution_paths
from course_utils.grading.authoring.leaks import find_leaks
from website.sources import write_sources

STUDENT_REPOSITORY = "https://github.com/school/course"


def run_git(*arguments):
    subprocess.run(["git", *arguments], check=True)


@pytest.fixture
def solution_path(tmp_path, monkeypatch):
    (root := tmp_path / "course").mkdir()
    (root / "notebooks").mkdir()
    monkeypatch.chdir(root)
    solution_path = write_solution(root)
    run_git("init", "-q")
    run_git("add", ".")
    return solution_path


@pytest.mark.parametrize(
    "leak",
    [
        "highest_of_all  = max(values,\n default=0.0)\n"
        "return highest_of_all - min(values, default=0.0)",
        "Because the final step states the result, and the model&#39;s answer merely copies it",
        "Two marks are for the copying, and one is for a clear example.",
        SOLUTION[SOLUTION.index("def hidden") :].partition("%%")[0],
        "the seed is a long secret phrase",
        "See https://github.com/school/private/blob/main/README.md",
    ],
)
def test_a_leak_in_an_output_stops_the_release(solution_path, tmp_path, capsys, leak):
    solution_path.with_name("secret-seed.txt").write_text("a long secret phrase\n")
    (solution_path.parent.parent / "colab.toml").write_text(
        'repository = "github.com/school/private"'
    )
    cell = new_code_cell("show()", outputs=[new_output("stream", text=leak)])
    nbformat.write(new_notebook(cells=[cell]), "notebooks/01.ipynb")
    run_git("add", "notebooks")
    assert run_cli("release", tmp_path / "copy") == 2
    assert "notebooks/01.ipynb has" in capsys.readouterr().err
    assert not (tmp_path / "copy").exists()


def test_release_rejects_the_repository_with_the_solutions(solution_path, tmp_path, capsys):
    run_git("remote", "add", "origin", "git@github.com:School/course.git")
    assert run_cli("release", tmp_path / "copy", "--repository", STUDENT_REPOSITORY) == 2
    assert "contains the solutions" in capsys.readouterr().err


def test_course_release_contains_no_private_files(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_cli("release", tmp_path, "--repository", STUDENT_REPOSITORY, "--tag", "v2") == 0
    files = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")]
    assert [f for f in files if re.search("solutions|tests/grading|instructors|seed.txt", f)] == []
    assert {"pyproject.toml", "course_utils/grading/checks/public.py"} < set(files)
    assert "instructors.md" not in (tmp_path / "README.md").read_text("utf-8")
    for path in [*tmp_path.glob("notebooks/*.ipynb"), *tmp_path.glob("assignments/*.ipynb")]:
        text = path.read_text("utf-8")
        assert f"{STUDENT_REPOSITORY}/archive/v2.zip" in text
        assert f"school/course/blob/v2/{path.relative_to(tmp_path)}" in text
    assert find_broken_links(tmp_path) == []
    assert {".github/workflows/site.yml", "website/conf.py"} < set(files)
    assert not (ROOT / ".github/workflows/site.yml").exists()
    subprocess.run(["make", "--dry-run", "lab", "site"], cwd=tmp_path, check=True)
    assert run_cli("release", tmp_path) == 2  # The directory is not empty.


def test_site_sources_contain_no_solution(tmp_path):
    write_sources(ROOT, tmp_path)
    assert len(list(tmp_path.glob("assignments/*.ipynb"))) == len(list_solution_paths(ROOT))
    assert find_leaks(tmp_path, list_solution_paths(ROOT), private_urls=[]) == []


def test_grading_imports_no_model_library():
    modules = "course_utils.grading.marking.gradescope, course_utils.grading.authoring.release"
    code = f"import sys, {modules}; assert not {{'torch', 'transformers'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def write_files(names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("text")


def test_only_tracked_files_are_released(solution_path, tmp_path, capsys):
    tracked = ["data/問題 1.csv", "course_utils/data/prompt.txt", "LICENSE"]
    untracked = ["data/roster.csv", "course_utils/data/exam.txt", "docs/a/b.md", "LICENSE.old"]
    write_files([*tracked, "docs/deleted.md", "tests/grading/test_private.py"])
    Path(".gitignore").write_text("ignored.csv\n")
    run_git("add", ".")
    Path("docs/deleted.md").unlink()
    write_files([*untracked, "data/ignored.csv"])
    shutil.copy(solution_path, "solutions/10_exam.ipynb")

    directory = tmp_path / "copy"
    assert run_cli("release", directory) == 0
    released = {p.relative_to(directory).as_posix() for p in directory.rglob("*") if p.is_file()}
    assert released - {"colab.toml"} == {*tracked, ".gitignore", "assignments/09_sample.ipynb"}
    reported = re.findall(r"(?m)^  (.*)", capsys.readouterr().out)
    assert set(reported) == {*untracked, "solutions/10_exam.ipynb"}


def test_a_tracked_link_to_an_untracked_file_is_rejected(solution_path, tmp_path, capsys):
    write_files(["roster.csv"])
    Path("notebooks/link.csv").symlink_to("../roster.csv")
    run_git("add", "notebooks")
    assert run_cli("release", tmp_path / "copy") == 2
    assert "notebooks/link.csv is a symbolic link" in capsys.readouterr().err
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("has_repository", [False, True])
def test_release_without_tracked_files_is_an_error(solution_path, tmp_path, capsys, has_repository):
    shutil.rmtree(".git")
    if has_repository:
        run_git("init", "-q")
    assert run_cli("release", tmp_path / "copy") == 2
    assert "git add" in capsys.readouterr().err
    assert not (tmp_path / "copy").exists()
