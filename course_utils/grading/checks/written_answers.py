"""Extraction of a student's written answers, with their images.

A question's section runs from its heading to the handout's next heading. All that the student
added to the section is its answer. A label, such as "Q2:", files text from elsewhere.
"""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from course_utils.grading.checks.images import add_image, detach_images, find_image, list_outputs
from course_utils.grading.execution.notebooks import (
    ANSWER_PLACEHOLDER,
    EXPERIMENT_CELL_HEADER,
    HEADING_PATTERN,
    PUBLIC_CHECKS_HEADER,
    Notebook,
)
from course_utils.links import restore_relative_links

LABEL_PATTERN = re.compile(
    r"[ #*_]{0,10}(?:(?:answer to )?question|answer|[QA]) ?(\d{1,3})"
    r"(?:[*_]{0,3}[.:)](?!\d)[*_]{0,3}|[*_]{1,3}|\s*$)",
    re.IGNORECASE,
)
HANDOUT_LABEL_PATTERN = re.compile(r"\s*\*\*Answer \d{1,3}\.\*\*")


@dataclass(frozen=True)
class WrittenAnswer:
    text: str  # untrusted Markdown, which refers to each image as attachment:HASH
    images: dict[str, str]  # data URIs, by those references


@dataclass(frozen=True)
class HandoutOutline:
    """What tells the handout's text from the student's. The public checks hold a copy."""

    question_numbers: Collection[int]
    line_digests: frozenset[str]  # If it is empty, a cell with a heading is all the handout's.

    def has_line(self, line: str) -> bool:
        return digest_line(line) in self.line_digests


@dataclass
class Fragment:
    """Consecutive lines of one cell that the student wrote."""

    section: int | None  # the question under whose heading they are
    label: re.Match[str] | None
    lines: list[str]

    @property
    def label_number(self) -> int | None:
        return int(self.label[1]) if self.label else None

    @property
    def has_handout_label(self) -> bool:
        return bool(self.label and HANDOUT_LABEL_PATTERN.match(self.label[0]))

    def get_text(self, keep_label: bool = False) -> str:
        text = "\n".join(self.lines)[self.label.end() if self.label and not keep_label else 0 :]
        text = text.replace(ANSWER_PLACEHOLDER, "")
        return "" if text.strip(" \n*") in ("", ANSWER_PLACEHOLDER.strip("*")) else text.strip()


def digest_line(line: str) -> str:
    line = restore_relative_links(line.strip())  # so that stamping does not change the digest
    return hashlib.sha256(line.encode(errors="replace")).hexdigest()[:8]


def extract_written_answers(
    notebook: Notebook, outline: HandoutOutline
) -> dict[int, WrittenAnswer]:
    """Return each answer that is not blank, by question number."""
    images: dict[str, str] = {}
    fragments = list(iter_fragments(notebook, outline, images))
    answered = {
        f.section for f in fragments if f.label_number in (None, f.section) and f.get_text()
    }
    labelled = {f.section for f in fragments if f.has_handout_label and f.label_number == f.section}
    texts: dict[int | None, list[str]] = {}
    for fragment in fragments:
        number = fragment.section
        # Under another question, "Answer 1:" can number a reason, or be a copied label. It is a
        # moved answer only if question 1 has none, and this question has an answer cell of its own.
        if number is None or (fragment.label_number not in answered and number in labelled):
            number = fragment.label_number or number
        if fragment.get_text():
            keep_label = number == fragment.section and not fragment.has_handout_label
            texts.setdefault(number, []).append(fragment.get_text(keep_label))
    answers = {}
    for number in outline.question_numbers:
        if text := "\n\n".join(dict.fromkeys(texts.get(number, []))):
            names = re.findall(r"attachment:\w+", text)
            answers[number] = WrittenAnswer(text, {n: images[n] for n in names if n in images})
    return answers


def iter_fragments(
    notebook: Notebook, outline: HandoutOutline, images: dict[str, str]
) -> Iterator[Fragment]:
    """Split the student's text at cells, labels and the handout's headings. Fills `images`."""
    section: int | None = None
    remaining_questions = set(outline.question_numbers)
    for cell in notebook.cells:
        if outline.has_line(cell.source) and cell.cell_type == "code":
            continue
        fragment = Fragment(section, None, [])
        is_handout_cell = is_in_fence = False
        for index, line in enumerate(convert_to_markdown(cell, images).split("\n")):
            is_in_fence ^= line.lstrip().startswith("```")
            heading = HEADING_PATTERN.match(line)
            number = int(heading[2]) if heading and heading[1] == "Question" else None
            label = LABEL_PATTERN.match(line)
            if outline.line_digests:
                is_handout_line = outline.has_line(line)
            else:
                is_handout_line = is_handout_cell or (index == 0 and line.startswith("## "))
            is_section_start = (is_handout_line and line.startswith("#")) or (
                index == 0 and number in remaining_questions  # Its title was edited.
            )
            if is_in_fence:
                fragment.lines += [] if is_handout_cell and is_handout_line else [line]
            elif is_section_start:
                yield fragment
                section, is_handout_cell = number, True
                remaining_questions -= {number}
                fragment = Fragment(section, None, [])
            elif label and int(label[1]) in outline.question_numbers:
                yield fragment
                fragment, is_handout_cell = Fragment(section, label, [line]), False
            elif not (is_handout_cell and is_handout_line):
                fragment.lines.append(line)
        # Without a heading, only a whole cell is dropped: an answer may repeat a line such as `$$`.
        if fragment.label or not all(map(outline.has_line, filter(str.strip, fragment.lines))):
            yield fragment


def convert_to_markdown(cell: Any, images: dict[str, str]) -> str:
    """Return a cell as Markdown, and add its images to `images`."""
    source = cell.source if cell.cell_type == "code" else detach_images(cell, images)
    source = source.replace("\r\n", "\n").strip("\n")
    if cell.cell_type != "code":
        return source
    if source.startswith((EXPERIMENT_CELL_HEADER, PUBLIC_CHECKS_HEADER, "checks.", "### LIVE")):
        return ""
    if all(line.lstrip().startswith("#") for line in source.split("\n") if line.strip()):
        return re.sub(r"(?m)^[ \t]*#+ ?", "", source)
    if string := re.fullmatch(r"r?(\"{3}|'{3})(.*)\1", source.strip(), re.DOTALL):
        return string[2]
    uris = filter(None, (find_image(output.get("data")) for output in list_outputs(cell)))
    plots = [f"![plot]({add_image(uri, images)})" for uri in uris]
    return "\n\n".join([f"```python\n{source}\n```", *plots])
