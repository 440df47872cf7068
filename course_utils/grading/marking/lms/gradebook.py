"""A table of students that is written back with one column of marks. The base is a plain roster."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from course_utils.errors import CourseError
from course_utils.grading.authoring.assignment import Assignment
from course_utils.grading.marking.spreadsheets import write_rows
from course_utils.tables import Table

ID_COLUMNS = (
    *("canvas_user_id", "id", "student_id", "student_number", "id_number", "username"),
    *("login", "login_id", "sis_login_id", "sis_user_id", "user_id", "orgdefinedid"),
    *("email", "e_mail", "email_address"),
)
NAME_COLUMNS = ("name", "full_name", "student", "student_name")
NAME_PART_COLUMNS = ("first_name", "firstname", "last_name", "lastname", "surname")
STUDENT_COLUMNS = (*ID_COLUMNS, *NAME_COLUMNS, *NAME_PART_COLUMNS)


@dataclass(eq=False)
class Student:
    id: str
    name: str
    aliases: tuple[str, ...] = ()  # other identifiers, such as a username or an email address
    is_listed: bool = False  # in the gradebook
    is_excused: bool = False
    is_participant: bool = False  # `id` is a Moodle participant ID
    group_name: str = ""
    submission_time: datetime | None = None


def normalize_student_id(text: str) -> str:
    """Brightspace prefixes an ID with #, and pandas can write 1001 as 1001.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text.lstrip("#"))


def parse_student(cells: Mapping[str, str]) -> Student:
    """`cells` are keyed by normalized column name."""
    identifiers = [
        text for name in ID_COLUMNS if (text := normalize_student_id(cells.get(name, "")))
    ]
    name_parts = " ".join(filter(None, map(cells.get, NAME_PART_COLUMNS)))
    name = next(filter(None, map(cells.get, NAME_COLUMNS)), name_parts)
    student_id = next(iter(identifiers), name)
    return Student(student_id, name or student_id, tuple(identifiers))


class Gradebook:
    """Keeps every cell of the table, except the marks in the assignment's column."""

    lms_name = "roster"
    quoting: int = csv.QUOTE_MINIMAL

    def __init__(self, table: Table, assignment: Assignment, column_name: str | None) -> None:
        self.source, self.assignment = table.source, assignment
        self.delimiter = table.separator or ","
        self.decimal_separator = "."
        self.points_possible = sum(assignment.points_by_column.values())
        rows = [row for row in table.rows[table.header_index :] if "".join(row).strip()]
        width = max(map(len, rows))
        self.header, *self.rows = [[*row, *[""] * (width - len(row))] for row in rows]
        self.column_names = table.column_names
        self.column_index = self.configure_mark_column(column_name)
        self.rows_by_student: dict[Student, list[str]] = {}
        student_ids = set()
        for row in self.rows:
            student = self.parse_row(row)
            if student and student.id:
                if student.id in student_ids:
                    raise CourseError(
                        f"{self.source} has a repeated ID, {student.id!r}. Keep one of its rows."
                    )
                student_ids.add(student.id)
                student.is_listed = True
                self.rows_by_student[student] = row

    def configure_mark_column(self, column_name: str | None) -> int:
        """Return the index of the assignment's column, and read its points."""
        titles = {index: title.strip() for index, title in enumerate(self.header)}
        if matches := self.match_titles(titles, column_name):
            return matches[0]
        self.header.append(column_name or self.assignment.name)
        for row in self.rows:
            row.append("")
        return len(self.header) - 1

    def parse_row(self, row: list[str]) -> Student | None:
        return parse_student(self.get_cells(row))

    def get_cells(self, row: list[str]) -> dict[str, str]:
        return dict(zip(self.column_names, map(str.strip, row), strict=False))

    def match_titles(self, titles: dict[int, str], column_name: str | None) -> list[int]:
        """Match `column_name`, or else the assignment's name, its title or either half of that."""

        def normalize_title(text: str) -> list[str]:
            return [word.lstrip("0") for word in re.findall(r"[^\W_]+", text.lower())]

        title = self.assignment.title
        default_names = [*self.assignment.accepted_names, title, *title.split("·")]
        names = [column_name] if column_name else default_names
        expected = [normalize_title(name) for name in names]
        return [
            index
            for index, text in titles.items()
            if normalize_title(text) in expected or normalize_title(self.header[index]) in expected
        ]

    def find_column(
        self, pattern: re.Pattern[str], column_name: str | None
    ) -> tuple[int, re.Match[str]]:
        """Find the assignment among the headers that match `pattern`, with its group `title`."""
        headers = enumerate(cell.strip() for cell in self.header)
        columns = {index: match for index, text in headers if (match := pattern.fullmatch(text))}
        indices = self.match_titles({i: m["title"] for i, m in columns.items()}, column_name)
        if len(indices) != 1:
            available = ", ".join(match[0] for match in columns.values())
            raise CourseError(
                "Name this assignment's column of the gradebook with --column. It has: "
                f"{available or 'none, so create the assignment and export its points'}."
            )
        return indices[0], columns[indices[0]]

    def set_points_possible(self, text: str, label: str) -> None:
        """The points have at most two decimals, so a comma is always a decimal separator."""
        if not re.fullmatch(r"\d+([.,]\d\d?)?", text) or not text.strip("0.,"):
            raise CourseError(
                f"{self.source} has no {label} for this assignment, but {text!r}. "
                "Set its points to a number, and export it again."
            )
        self.points_possible = float(text.replace(",", "."))
        self.decimal_separator = "," if "," in text else "."

    def set_mark(self, student: Student, score: float, feedback_text: str) -> None:
        """Scale `score` from the notebook's points to `points_possible`."""
        mark = score * self.points_possible / sum(self.assignment.points_by_column.values())
        text = f"{mark:.2f}".replace(".", self.decimal_separator)
        self.rows_by_student[student][self.column_index] = text

    def is_imported_column(self, index: int) -> bool:
        return True

    def write_import_file(self, path: Path) -> None:
        """Cells are written verbatim: the LMS would import an escaped cell as an edit."""
        indices = list(filter(self.is_imported_column, range(len(self.header))))
        rows = [[row[index] for index in indices] for row in [self.header, *self.rows]]
        write_rows(path, rows, self.delimiter, self.quoting)
