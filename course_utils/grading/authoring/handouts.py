"""Generation of the students' notebooks in assignments/ from solutions/."""

import json
import re
from dataclasses import replace
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from course_utils.colab import read_address, stamp_notebook
from course_utils.errors import CourseError
from course_utils.grading.authoring.answer_key import generate_keys_in_subprocess, validate_key
from course_utils.grading.authoring.assignment import Assignment, HandoutCell
from course_utils.grading.authoring.parsing import read_assignment
from course_utils.grading.checks.cases import Cases
from course_utils.grading.checks.public import CHECKS_FORMAT_VERSION, StoredChecks
from course_utils.grading.checks.written_answers import (
    HandoutOutline,
    WrittenAnswer,
    digest_line,
    extract_written_answers,
)
from course_utils.grading.execution.notebooks import (
    PUBLIC_CHECKS_HEADER,
    Notebook,
    get_cell_sources,
)
from course_utils.grading.execution.serialization import round_floats

KERNEL_SPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
SUBMISSION_INSTRUCTIONS = """\
## Before you hand in

The grader runs this notebook in a new process. It runs only those parts of the experiments \
that your functions need, has no network, and has no variables from cells that you have changed \
or deleted. An exercise that uses `course_utils` earns no marks. **Save the notebook, and run the \
cell below** to test your work in the same way. Marks come from the public cases and from other \
inputs, including the edge cases that each exercise names.

Hand in the `.ipynb` file with its plots visible. In Colab: File → Download → Download .ipynb."""


def list_solution_paths(course_directory: Path) -> list[Path]:
    if not (paths := sorted((course_directory / "solutions").glob("*.ipynb"))):
        raise CourseError(
            f"{course_directory.resolve()} has no solutions/. Run this in the course's directory."
        )
    return paths


def update_handouts(
    course_directory: Path, solution_paths: list[Path] | None = None, dry_run: bool = False
) -> list[Path]:
    """Rewrite the stale handouts and return their paths. One invalid solution stops all writes."""
    handout_directory = course_directory / "assignments"
    texts = {}
    for path in solution_paths or list_solution_paths(course_directory):
        handout = build_handout(path, *read_address(course_directory))
        texts[handout_directory / path.name] = nbformat.writes(handout) + "\n"
    for path in [] if solution_paths else sorted(handout_directory.glob("*.ipynb")):
        if path not in texts:
            raise CourseError(f"{path} has no source in solutions/. Move it, or delete it.")
    stale_paths = [p for p, text in texts.items() if not p.exists() or p.read_text("utf-8") != text]
    for path in [] if dry_run else stale_paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text(texts[path], "utf-8", newline="\n")
    return stale_paths


def build_handout(solution_path: Path, repository: str | None, tag: str) -> Notebook:
    """Only cell sources are used, so none of the solution's outputs or metadata is copied."""
    assignment = read_assignment(solution_path)
    cells = [
        *assignment.handout_cells,
        HandoutCell("markdown", SUBMISSION_INSTRUCTIONS),
        HandoutCell("code", "checks.as_grader()"),
    ]
    cells.insert(1, HandoutCell("code", build_public_checks_source(assignment, solution_path)))
    metadata = {"kernelspec": KERNEL_SPEC, "language_info": {"name": "python"}}
    notebook = new_notebook(metadata=metadata)
    for index, (cell_type, source) in enumerate(cells):
        create_cell = new_code_cell if cell_type == "code" else new_markdown_cell
        notebook.cells.append(create_cell(source, id=f"cell-{index}"))
    notebook.cells[1].metadata.update(cellView="form", jupyter={"source_hidden": True})  # collapsed
    stamp_notebook(notebook, f"assignments/{solution_path.name}", repository, tag)
    return notebook


def build_outline(assignment: Assignment) -> HandoutOutline:
    texts = SUBMISSION_INSTRUCTIONS.split("\n")
    for cell_type, source in assignment.handout_cells:
        texts += [source] if cell_type == "code" else source.split("\n")
    return HandoutOutline(
        question_numbers=[question.number for question in assignment.questions],
        line_digests=frozenset(digest_line(text) for text in texts if text.strip()),
    )


def extract_answers(assignment: Assignment, notebook: Notebook) -> dict[int, WrittenAnswer]:
    """Return the written answers in a submission of `assignment`, by question number."""
    outline = build_outline(assignment)
    # The student's copy can be older than the solution, so its own digests apply too.
    code = "\n".join(get_cell_sources(notebook, "code"))
    stored = code.partition('"line_digests": [')[2].partition("]")[0]
    digests = outline.line_digests.union(
        re.findall(r"\w+", stored), assignment.earlier_line_digests
    )
    return extract_written_answers(notebook, replace(outline, line_digests=digests))


def build_public_checks_source(assignment: Assignment, solution_path: Path) -> str:
    """Return the source of the handout's cell that defines `checks`."""
    stored = StoredChecks(
        format=CHECKS_FORMAT_VERSION,
        exercises={},
        questions=[question.number for question in assignment.questions],
        line_digests=sorted(build_outline(assignment).line_digests),
    )
    for name, key in generate_keys_in_subprocess(solution_path, seed=0).items():
        validate_key(name, key)
        cases = Cases(
            inputs=key["public"]["inputs"],
            expected=round_floats(key["public"]["expected"], 7),
            mistakes=round_floats(key["public"]["mistakes"], 7),
        )
        for outcomes in cases["mistakes"].values():
            for outcome in outcomes:
                outcome.pop("message", None)  # Both can quote the solution.
                outcome.pop("location", None)
        stored["exercises"][name] = (key["parameters"], cases)
    return (
        f"{PUBLIC_CHECKS_HEADER}\nfrom course_utils.grading import Checks\n\n"
        f"checks = Checks(\n    {json.dumps(assignment.name)},\n    {json.dumps(stored)!r},\n)"
    )
