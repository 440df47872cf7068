"""Copy the lessons and assignments out of the installed package, into a working directory."""

from functools import partial
from pathlib import Path, PurePosixPath

from course_utils.documents import (
    INSTRUCTOR_DOCS,
    is_asset,
    list_linked_paths,
    list_materials,
    transform_markdown,
)
from course_utils.errors import CourseError
from course_utils.links import remove_unavailable_links
from course_utils.resources import MATERIALS_DIRECTORY, PACKAGE_DIRECTORY


def copy_materials(output_directory: Path) -> tuple[int, int]:
    """Return the number of files copied, and the number that existed and were not overwritten."""
    contents = read_materials()
    new_paths = [path for path in contents if not (output_directory / path).exists()]
    try:
        for path in new_paths:
            (output_directory / path).parent.mkdir(parents=True, exist_ok=True)
            (output_directory / path).write_bytes(contents[path])
    except OSError as error:
        raise CourseError(f"Can't write to {output_directory}: {error.strerror}.") from error
    return len(new_paths), len(contents) - len(new_paths)


def read_materials() -> dict[PurePosixPath, bytes]:
    """Return the students' documents, and the images and source files that they link to."""
    root = MATERIALS_DIRECTORY
    document_paths = [path for path in list_materials(root) if str(path) not in INSTRUCTOR_DOCS]
    contents = {
        path: locate_asset(path).read_bytes()
        for document_path in document_paths
        for path in list_linked_paths(root, document_path)
        if is_asset(path) and locate_asset(path).is_file()
    }
    is_copied = {*document_paths, *contents}.__contains__
    for path in document_paths:
        transform = partial(remove_unavailable_links, source_path=path, is_available=is_copied)
        contents[path] = transform_markdown(root / path, transform).encode()
    return contents


def locate_asset(path: PurePosixPath) -> Path:
    is_source_file = path.parts[0] == PACKAGE_DIRECTORY.name
    return (PACKAGE_DIRECTORY.parent if is_source_file else MATERIALS_DIRECTORY) / path
