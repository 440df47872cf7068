"""Parsing of a solution notebook into its public and private parts."""

import ast
import re
from pathlib import Path

from course_utils.errors import CourseError
from course_utils.grading.authoring.assignment import Assignment, Exercise, HandoutCell, Question
from course_utils.grading.execution.notebooks import (
    ANSWER_PLACEHOLDER,
    EXPERIMENT_CELL_HEADER,
    HEADING_PATTERN,
    read_notebook,
)

POINTS_PATTERN = re.compile(
    r"\s*\*(\d+(?:\.\d+)?) points?( · (?:easy|medium|hard) · \d+ minutes)?\*"
)
MARKER_PATTERN = re.compile(r"### (?:(BEGIN|END) (SOLUTION|NOTES)|LIVE|CHECKS \w+|HIDDEN)")
# Deliberately broad, because a mistyped marker that goes undetected publishes a solution.
MISTYPED_MARKER_PATTERN = re.compile(
    r"(?i:\b(?:begin|start|end)[\W_]*(?:solu|notes\b|hidden)\w*\W*$)"
    r"|#\s*(?:BEGIN|END|LIVE|CHECKS?|HIDDEN|SOLUTIONS?|NOTES)\b|^\s*#.*\b(?:SOLUTION|NOTES)\b"
    r"|(?i:^\s*#+\s*(?:live|hidden)\s*$)"
)


def read_assignment(solution_path: Path) -> Assignment:
    notebook = read_notebook(solution_path)
    earlier_handout = notebook.metadata.get("earlier_handout", {})
    assignment = Assignment(
        solution_path.stem,
        earlier_name=earlier_handout.get("name", ""),
        earlier_line_digests=earlier_handout.get("line_digests", "").split(),
    )
    for cell_number, cell in enumerate(notebook.cells, start=1):
        source = cell.source.replace("\r\n", "\n").strip("\n")
        try:
            if cell.cell_type == "raw" or cell.get("attachments"):
                raise CourseError("Raw cells and attachments are unsupported. Use text or a link.")
            if source and "setup" not in cell.metadata.get("tags", []):
                add_cell = add_code_cell if cell.cell_type == "code" else add_markdown_cell
                add_cell(assignment, source)
        except (CourseError, SyntaxError) as error:
            raise CourseError(f"{solution_path}, cell {cell_number}: {error}") from error
    for exercise in assignment.exercises:
        if not exercise.checks_source:
            raise CourseError(
                f"{solution_path}: “{exercise.title}” has no cell that starts with ### CHECKS. "
                "Pass the notebook in solutions/, and not the students' copy."
            )
    part_count = len(assignment.exercises) + len(assignment.questions)
    if not 0 < len(assignment.points_by_column) == part_count:
        raise CourseError(
            f"{solution_path} needs exercises or questions, each with a unique name or number."
        )
    return assignment


def strip_private_regions(source: str, is_code: bool) -> tuple[str, dict[str, list[str]]]:
    """Return the handout's version of `source`, and the removed lines by region name."""
    public_lines: list[str] = []
    private_lines: dict[str, list[str]] = {"SOLUTION": [], "NOTES": []}
    region = None
    for index, line in enumerate(source.split("\n")):
        marker = MARKER_PATTERN.fullmatch(line.strip())
        resembles_marker = MISTYPED_MARKER_PATTERN.search(line) or (
            is_code and line.lstrip().startswith("##")
        )
        is_misplaced = marker and not marker[1] and (index or not is_code)
        if (resembles_marker and not marker) or is_misplaced:
            raise CourseError(
                f"“{line.strip()}” is not a marker here. Use ### BEGIN or ### END with SOLUTION or "
                "NOTES, or start a code cell with ### CHECKS name, ### HIDDEN or ### LIVE."
            )
        if not (marker and marker[1]):
            (private_lines[region] if region else public_lines).append(line)
        elif region != (None if marker[1] == "BEGIN" else marker[2]):
            raise CourseError(f"“{marker[0]}” is unbalanced. Each BEGIN needs a matching END.")
        else:
            region = None if region else marker[2]
            if is_code and region == "SOLUTION":
                indent = line[: line.index("#")]
                public_lines += [f"{indent}# Your code here"]
                public_lines += [f"{indent}raise NotImplementedError"] if indent else []
    if region:
        raise CourseError(f"### BEGIN {region} has no ### END {region}.")
    return "\n".join(public_lines).strip("\n"), private_lines


def add_markdown_cell(assignment: Assignment, source: str) -> None:
    text, private_lines = strip_private_regions(source, is_code=False)
    answer, notes = ("\n".join(private_lines[region]).strip() for region in ("SOLUTION", "NOTES"))
    assignment.private_texts += [answer, notes]
    assignment.handout_cells += [HandoutCell("markdown", text)] if text else []
    headings = list(HEADING_PATTERN.finditer(text))
    if len(headings) > 1 or bool(answer) != any(h[1] == "Question" for h in headings):
        raise CourseError(
            "Put each exercise and question in a separate cell. A question's cell, and no other "
            "text cell, contains a model answer between ### BEGIN SOLUTION and ### END SOLUTION."
        )
    if not headings:
        return
    (heading,) = headings
    points_match = POINTS_PATTERN.match(text, heading.end())
    if not points_match or bool(points_match[2]) != (heading[1] == "Exercise"):
        raise CourseError(
            "Under an exercise's heading write *3 points · easy · 10 minutes* (or medium, or "
            "hard), and under a question's *2 points*."
        )
    title, points = heading[0].lstrip("# ").strip(), float(points_match[1])
    if heading[1] == "Exercise":
        assignment.exercises.append(Exercise(title, points))
    else:
        prompt = text[points_match.end() :].strip()
        assignment.questions.append(Question(int(heading[2]), title, points, prompt, answer, notes))
        answer_source = f"**Answer {heading[2]}.** {ANSWER_PLACEHOLDER}"
        assignment.handout_cells.append(HandoutCell("markdown", answer_source))


def add_code_cell(assignment: Assignment, source: str) -> None:
    text, private_lines = strip_private_regions(source, is_code=True)
    assignment.private_texts += map("\n".join, private_lines.values())
    first_line, _, body = text.partition("\n")
    exercise = assignment.exercises[-1] if assignment.exercises else None
    if first_line.strip() == "### LIVE":
        assignment.handout_cells.append(HandoutCell("code", f"{EXPERIMENT_CELL_HEADER}\n{body}"))
    elif first_line.strip() == "### HIDDEN":
        assignment.solution_sources.append(source)
        assignment.private_texts.append(body)
    elif first_line.startswith("### CHECKS"):
        name = first_line.split()[2]
        if (
            not exercise
            or exercise.checks_source
            or name not in extract_function_sources(exercise.solution_source)
        ):
            raise CourseError(
                f"These checks must follow an exercise's heading, and then a cell that defines "
                f"{name} with its body between ### BEGIN SOLUTION and ### END SOLUTION."
            )
        exercise.function_name, exercise.checks_source = name, body
        assignment.private_texts += extract_function_sources(body).values()
        assignment.handout_cells.append(HandoutCell("code", f"checks.run({name})"))
    else:
        assignment.solution_sources.append(source)
        assignment.handout_cells.append(HandoutCell("code", text))
        if not private_lines["SOLUTION"]:
            function_sources = extract_function_sources(text)
            if "hidden" in function_sources:
                raise CourseError("Start a cell of hidden cases with ### CHECKS and a name.")
            assignment.provided_functions |= function_sources
        elif exercise and not exercise.solution_source:
            exercise.solution_source = source
        else:
            raise CourseError("A solution must follow an exercise's heading, or be in a LIVE cell.")


def extract_function_sources(source: str) -> dict[str, str]:
    """Return the source of each top-level function in `source`, by name."""
    definitions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return {node.name: ast.get_source_segment(source, node) or "" for node in definitions}
