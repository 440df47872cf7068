"""Read and write the Markdown of the course's documents, which are .md files and notebooks."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath

import nbformat

from course_utils.errors import CourseError
from course_utils.links import find_links, restore_relative_links

DOCUMENT_SUFFIXES = (".md", ".ipynb")
MATERIAL_PATTERNS = ("notebooks/*.ipynb", "assignments/*.ipynb", "docs/*.md")
INSTRUCTOR_DOCS = ("docs/instructors.md", "docs/assignments.md", "docs/marking.md")
# What a document can link to, other than a document. * also matches a slash. The package's own
# __init__.py is omitted, since a copy of it would shadow the installed package.
ASSET_PATTERNS = ("docs/*.png", "docs/*.svg", "data/*", "course_utils/[!_]*.py")


def list_materials(root: Path) -> list[PurePosixPath]:
    """Return the lessons, assignments and docs, relative to `root`."""
    return [
        PurePosixPath(file.relative_to(root).as_posix())
        for pattern in MATERIAL_PATTERNS
        for file in sorted(root.glob(pattern))
    ]


def is_asset(relative_path: PurePath) -> bool:
    return any(fnmatchcase(relative_path.as_posix(), pattern) for pattern in ASSET_PATTERNS)


def load_notebook(file: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.reads(file.read_text("utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise CourseError(f"{file} is not a notebook. Fix it, or move it elsewhere.") from error


def read_markdown(file: Path) -> str:
    """Return a document's Markdown, with relative links even if it is stamped."""
    if file.suffix == ".ipynb":
        cells = [cell for cell in load_notebook(file).cells if cell.cell_type == "markdown"]
        return restore_relative_links("\n\n".join(cell.source for cell in cells))
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CourseError(f"{file} is not UTF-8 text. Save it with that encoding.") from error


def list_linked_paths(root: Path, document_path: PurePosixPath) -> list[PurePosixPath]:
    """Return the files that a document links to, in order. All paths are relative to `root`."""
    links = find_links(read_markdown(root / document_path))
    return [path for link in links if (path := link.resolve_path(document_path))]


def transform_markdown(file: Path, transform: Callable[[str], str]) -> str:
    """Return the text of a document, with `transform` applied to its Markdown."""
    if file.suffix != ".ipynb":
        return transform(read_markdown(file))
    notebook = load_notebook(file)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = transform(restore_relative_links(cell.source))
    return nbformat.writes(notebook) + "\n"
