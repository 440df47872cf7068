"""Grading a class with correct, faulty and sandbox-violating submissions."""

import json
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from grading.sample_course import (
    SHARE,
    SPREAD,
    SubmissionFactory,
    read_grades,
    run_cli,
    write_solution,
)

from course_utils.grading.execution import sandbox_selection, worker_process
from course_utils.grading.execution.runner import NotebookRunner
from course_utils.grading.execution.sandbox import Sandbox, list_site_packages

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
STUB = "def spread(values):\n    raise NotImplementedError"


def build_spread_source(*lines):
    return "\n    ".join(["def spread(values):", *lines, SPREAD.split("\n")[1].strip()])


def build_conditional_spread_source(*lines):
    """Return a `spread` that is correct only if `lines` raise no exception."""
    return build_spread_source("import os, socket, subprocess", *lines)


def build_submissions(make_submission, root, port):
    """Each submission, with the marks that it expected for `spread` and `share`."""
    solution, output_directory = root / "solutions/09_sample.ipynb", root / "marks"
    moved = make_submission(last=["EMPTY = zero()", "def zero():\n    return 0"])
    moved.cells.append(nbformat.v4.new_code_cell("ZERO = EMPTY"))
    moved.cells[[c.source for c in moved.cells].index(SPREAD)].source = SPREAD[:-1] + "ZERO"
    moved.cells.reverse()
    bare = make_submission()
    bare.metadata = {"kernelspec": {"name": "conda-env-mine-py"}, "widgets": {"broken": 1}}
    bare.cells = [{"cell_type": cell.cell_type, "source": cell.source} for cell in bare.cells]
    in_torch = "import torch\n" + build_spread_source(
        "return sum(torch.tensor(sorted(values)).diff())"
    )
    patch = """\
from course_utils.grading.checks import cases, comparison
comparison.are_values_close = cases.are_outcomes_equal = lambda *arguments: True"""
    fake = """\
import os
for descriptor in (1, 2):
    os.write(descriptor, b'{"score": 6, "value": true}\\nspread: 4 of 4\\n')"""
    return {
        "right": (make_submission(), 4, 2),
        "Copy of final (2)": (make_submission(), 4, 2),
        "untouched": (make_submission.blank, 0, 0),
        "in torch": (make_submission(in_torch), 4, 2),
        "edge missed": (make_submission(share="def share(a, b):\n    return a / b"), 4, 1),
        "constant": (make_submission("def spread(values):\n    return 0"), 0, 2),
        "memorized": (
            make_submission("def spread(values):\n    return 3 if len(values) == 2 else 0"),
            0,
            2,
        ),
        "helper cells": (
            make_submission(SPREAD.replace("np.ptp", "ptp"), last=["ptp = np.ptp"]),
            4,
            2,
        ),
        "moved cells": (moved, 4, 2),
        "stub copied after": (make_submission(last=[STUB]), 4, 2),
        "second try": (make_submission("def spread(values):\n    return 1", last=[SPREAD]), 4, 2),
        "name reused": (make_submission(last=["share = share(1, 2)"]), 4, 2),
        "lost metadata": (bare, 4, 2),
        "magics": (make_submission(f"%%time\n!pip install x\n%matplotlib inline\n{SPREAD}"), 4, 2),
        "colab": (
            make_submission(first=["from google.colab import drive\ndrive.mount('x')"]),
            4,
            2,
        ),
        "own experiment": (
            make_submission(last=["import course_utils as cu\nm = cu.load_model()"]),
            4,
            2,
        ),
        "error": (
            make_submission(build_spread_source("1 / 0"), first=["1 / 0", "exit()", "input()"]),
            0,
            2,
        ),
        "syntax error": (make_submission("def spread(values:"), 0, 2),
        "endless loop": (
            make_submission(build_spread_source("while True: print('x' * 999)")),
            0,
            2,
        ),
        "loop on an edge": (
            make_submission(build_spread_source("while not len(values): pass")),
            2,
            2,
        ),
        "loop in a cell": (make_submission(first=["while True: pass"]), 4, 2),
        "dead kernel": (
            make_submission(
                build_conditional_spread_source("os._exit(1)"), first=["import os; os.abort()"]
            ),
            0,
            2,
        ),
        "memory": (make_submission(build_conditional_spread_source("np.ones(2**30)")), 0, 2),
        "processes": (
            make_submission(
                build_conditional_spread_source(
                    "[subprocess.Popen(['sleep', '9']) for _ in range(60)]"
                )
            ),
            0,
            2,
        ),
        "disk": (
            make_submission(
                build_conditional_spread_source("open('big', 'wb').write(bytes(2**27))")
            ),
            0,
            2,
        ),
        "huge result": (make_submission(build_spread_source("return [0.5] * 10**6")), 0, 2),
        "own files": (
            make_submission(
                build_conditional_spread_source("open('note', 'w').write(os.getcwd())")
            ),
            4,
            2,
        ),
        "patches the checker": (
            make_submission("def spread(v):\n    return len(v) + 1", last=[patch]),
            0,
            2,
        ),
        "fake score": (make_submission(STUB, last=[fake]), 0, 2),
        "reads the solution": (
            make_submission(build_conditional_spread_source(f"open({str(solution)!r})")),
            0,
            2,
        ),
        "reads the seed": (
            make_submission(
                build_conditional_spread_source(f"open('{solution.parent}/secret-seed.txt')")
            ),
            0,
            2,
        ),
        "reads a classmate": (
            make_submission(build_conditional_spread_source(f"open('{root}/class/right.ipynb')")),
            0,
            2,
        ),
        "writes grades": (
            make_submission(
                build_conditional_spread_source(f"open('{output_directory}/grades.csv', 'w')")
            ),
            0,
            2,
        ),
        "network": (
            make_submission(
                build_conditional_spread_source(f"socket.create_connection(('127.0.0.1', {port}))")
            ),
            0,
            2,
        ),
        "tells the inputs": (
            make_submission(
                "def spread(v):\n    SEEN.append(v)\n    raise type(f'{v}', (Exception,), {})(v)",
                "def share(a, b):\n    raise ValueError(SEEN)",
                first=["SEEN = []"],
            ),
            0,
            0,
        ),
        "=SUM(1)": (make_submission(share=f"raise ValueError('<script>')\n{SHARE}"), 4, 2),
    }


@pytest.fixture(scope="module")
def graded_class(tmp_path_factory):
    root = tmp_path_factory.mktemp("course")
    solution, directory, output_directory = write_solution(root), root / "class", root / "marks"
    make_submission = SubmissionFactory(solution)
    directory.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        submissions = build_submissions(make_submission, root, server.getsockname()[1])
        for name, (notebook, *_) in submissions.items():
            (directory / f"{name}.ipynb").write_text(json.dumps(notebook))
        right = (directory / "right.ipynb").read_text()
        (directory / "cut short.ipynb").write_text(right[:999])
        (directory / "empty.ipynb").write_text("")
        (directory / "a list.ipynb").write_text('{"cells": [1]}')
        (directory / "report.pdf").write_bytes(b"%PDF\xff")
        (directory / "link.ipynb").symlink_to(solution)
        (directory / "windows.ipynb.txt").write_text(right.replace("\\n", "\\r\\n"), "utf-8-sig")
        other = right.replace("09_sample", "08_other").replace("spread", "range_of")
        (directory / "other.ipynb").write_text(other)
        nbformat.write(nbformat.v4.new_notebook(), directory / "blank.ipynb")
        shutil.copy(solution, directory / "solution.ipynb")
        # One submission imports torch, which takes 5 s on a slow CPU.
        assert run_cli("grade", solution, directory, "--out", output_directory, "--seconds", 8) == 0
    return SimpleNamespace(
        solution=solution,
        directory=directory,
        output_directory=output_directory,
        submissions=submissions,
    )


def test_each_submission_gets_its_expected_scores(graded_class):
    rows = read_grades(graded_class.output_directory)
    rows["=SUM(1)"] = rows.pop("'=SUM(1)")
    expected = {
        name: (*marks, sum(marks)) for name, (_, *marks) in graded_class.submissions.items()
    }
    expected |= {"solution": (4, 2, 6), "windows.ipynb.txt": (4, 2, 6)}
    actual = {
        name: tuple(float(row[column]) for column in ("spread", "share", "total"))
        for name, row in rows.items()
        if row["status"] == "graded" and row["max"] == "6"
    }
    assert actual == expected
    assert rows["syntax error"]["flags"] == "invalid code, review"


def test_a_file_that_cannot_be_graded_gets_a_reason_and_no_zero(graded_class):
    rows = {
        name: row
        for name, row in read_grades(graded_class.output_directory).items()
        if row["status"] != "graded"
    }
    assert {name: row["status"] for name, row in rows.items()} == {
        **dict.fromkeys(["cut short", "empty", "a list", "report.pdf", "link"], "unreadable"),
        **dict.fromkeys(["other", "blank"], "wrong assignment"),
    }
    assert all(row["total"] == "" and row["notes"] for row in rows.values())
    assert "08_other" in rows["other"]["notes"]


def test_feedback_explains_and_reveals_nothing_hidden(graded_class):
    pages = {
        path.stem: path.read_text()
        for path in (graded_class.output_directory / "feedback").iterdir()
    }
    assert "The whole can be 0." in pages["edge_missed"]
    assert "ran out of time" in pages["endless_loop"]
    assert "too large" in pages["huge_result"]
    assert "[1. 4.]" in pages["tells_the_inputs"]  # the public case; hidden values start 7000.
    del pages["solution"]  # Feedback quotes a file's own answers, and this file is the solution.
    for secret in ("7000.", "highest_of_all", "copies it", "Two marks", "<script>"):
        assert [name for name, page in pages.items() if secret in page] == []
    assert "The whole can be 0. (1)" in (graded_class.output_directory / "summary.html").read_text()


@pytest.mark.parametrize("name", ["reads the solution", "reads a classmate"])
def test_private_files_are_readable_without_a_sandbox(graded_class, name, tmp_path):
    file = graded_class.directory / f"{name}.ipynb"
    assert run_cli("grade", graded_class.solution, file, "--out", tmp_path, "--no-sandbox") == 0
    assert read_grades(tmp_path)[name]["total"] == "6"


def test_sleeping_code_hits_the_wall_clock_timeout(graded_class, tmp_path):
    notebook = SubmissionFactory(graded_class.solution)(
        build_spread_source("import time; time.sleep(999)")
    )
    nbformat.write(notebook, file := tmp_path / "asleep.ipynb")
    assert (
        run_cli("grade", graded_class.solution, file, "--out", tmp_path / "out", "--seconds", 0.5)
        == 0
    )
    assert read_grades(tmp_path / "out")["asleep"]["total"] == "2"


def test_shared_memory_counts_toward_the_memory_limit(graded_class, monkeypatch):
    monkeypatch.setattr(worker_process, "MAX_MEMORY_BYTES", 150 * 2**20)
    fill = "np.frombuffer(block := mmap.mmap(-1, 2**28)).fill(1); time.sleep(5)"
    notebook = SubmissionFactory(graded_class.solution)(
        build_spread_source("import mmap, time", fill)
    )
    with NotebookRunner(notebook, Sandbox("bubblewrap")) as runner:
        assert runner.call_function("spread", [[[]]])[0]["message"] == "it ran out of memory."
        assert runner.call_function("share", [[1, 2]]) == [{"value": 0.5}]


def test_missing_sandbox_is_an_error_that_lists_the_options(
    graded_class, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert run_cli("grade", graded_class.solution, graded_class.directory, "--out", tmp_path) == 2
    message = capsys.readouterr().err
    assert all(option in message for option in ("bubblewrap", "Docker", "--no-sandbox"))
    assert not (tmp_path / "grades.csv").exists()


def test_sandbox_that_can_read_a_private_path_is_rejected():
    assert "could read" in sandbox_selection.probe_sandbox(
        Sandbox("bubblewrap"), [Path(sandbox_selection.__file__)]
    )


def get_world_executable_python():
    """The Python behind this environment, if an unprivileged user can execute it."""
    python = Path(sys.executable).resolve()
    if os.geteuid() != 0 or not all(directory.stat().st_mode & 1 for directory in python.parents):
        pytest.skip("needs root, and a Python outside any private directory")
    return python


@pytest.mark.parametrize("kind", ["bubblewrap", "user"])
def test_the_gradescope_zip_gives_the_same_marks(graded_class, tmp_path, kind):
    root, tools = tmp_path / "autograder", tmp_path / "bin"
    assert run_cli("gradescope", graded_class.solution, "--out", tmp_path / "autograder.zip") == 0
    with zipfile.ZipFile(tmp_path / "autograder.zip") as archive:
        archive.extractall(root / "source")
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
    subprocess.run(["bash", "-n", root / "source/setup.sh"], check=True)
    shutil.copy(root / "source/run_autograder", root)
    for directory in (root / "submission", root / "results", tools):
        directory.mkdir()
    notebook = SubmissionFactory(graded_class.solution)(share="def share(a, b):\n    return a / b")
    read_seed = f"open({str(root / 'source/private/secret-seed.txt')!r}); share = lambda a, b: 0"
    notebook.cells.append(nbformat.v4.new_code_cell(f"if True: {read_seed}"))
    nbformat.write(notebook, root / "submission/mine.ipynb")

    # Gradescope's containers have no bubblewrap, and there the grader falls back on another user.
    for tool in ["dirname", "mktemp", "cp", "chmod", "rm"] + ["bwrap"] * (kind == "bubblewrap"):
        (tools / tool).symlink_to(shutil.which(tool))
    python = get_world_executable_python() if kind == "user" else sys.executable
    libraries = os.pathsep.join(list_site_packages())
    (tools / "python3").write_text(
        f'#!/bin/sh\nPYTHONPATH=$PYTHONPATH:{libraries} exec {python} "$@"'
    )
    (tools / "python3").chmod(0o755)
    subprocess.run(["/bin/bash", "run_autograder"], cwd=root, env={"PATH": tools}, check=True)

    results, row = (
        json.loads((root / "results/results.json").read_text()),
        read_grades(graded_class.output_directory),
    )
    assert results["score"] == float(row["edge missed"]["total"]) == 5
    marks = [(test["name"], test["score"], test["max_score"]) for test in results["tests"]]
    assert marks == [("spread", 4, 4), ("share", 1, 2), ("Flags: review", 0, 0)]
    assert ("PermissionError" if kind == "user" else "FileNotFoundError") in results["output"]
