"""Export of the students' copy of the course."""

import os
import re
import shutil
import subprocess
import tempfile
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import nbformat

from course_utils.colab import normalize_address, read_address, stamp_course
from course_utils.documents import INSTRUCTOR_DOCS, list_materials, transform_markdown
from course_utils.errors import CourseError
from course_utils.grading.authoring.handouts import build_handout, list_solution_paths
from course_utils.grading.authoring.leaks import find_leaks
from course_utils.links import remove_unavailable_links

# Top-level entries that match none of these are not released.
INCLUDED_PATTERNS = (
    *("course_utils", "notebooks", "data", "docs", "tests", "benchmarks", "LICENSE*"),
    *("README.md", "CHANGELOG.md", "website", ".python-version"),
    *("Makefile", ".gitignore", "pyproject.toml", "constraints.txt", "environment.yml"),
)
# These match the whole relative path, and * also matches a slash.
EXCLUDED_PATTERNS = (
    *(*INSTRUCTOR_DOCS, "tests/grading/*"),
    *("benchmarks/grading.py", "benchmarks/marking.py", "benchmarks/mutation.py"),
    *("notebooks/runs/*", "*/.*", "*/__pycache__/*"),
)
# Only the students' copy gets this workflow: GitHub Pages is public even for a private repository.
SITE_WORKFLOW_SOURCE = "website/workflow.yml"
SITE_WORKFLOW_TARGET = ".github/workflows/site.yml"


def write_release(
    course_directory: Path, output_directory: Path, repository: str | None = None, tag: str = "main"
) -> list[Path]:
    """Write the students' copy from the files that git tracks, unless it would contain a leak.

    Return the files that are omitted only because they are untracked, except those git ignores.
    """
    repository, tag = normalize_address(repository, tag)
    remote_urls = list_github_remotes(course_directory)
    if repository and repository.lower() in remote_urls:
        raise CourseError(
            f"{repository} contains the solutions. Pass a separate repository as --repository."
        )
    if output_directory.exists() and (
        output_directory.is_file() or any(p.name != ".git" for p in output_directory.iterdir())
    ):
        raise CourseError(
            f"{output_directory} is not empty. Pass a new directory, or a clone with only its .git."
        )
    private_urls = {*remote_urls, (read_address(course_directory)[0] or "").lower()}
    private_urls -= {"", (repository or "").lower()}

    solution_paths = list_solution_paths(course_directory)
    tracked_paths = list_git_files(course_directory, "--cached")
    tracked_solutions = [path for path in tracked_paths if is_solution(path)]
    if not tracked_solutions:
        raise CourseError(
            "git tracks no notebook in solutions/, and only tracked files are released. "
            "Run git add on the files of the course."
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory, "release")
        for name in ("assignments", "notebooks"):  # git does not track empty directories
            (staging_directory / name).mkdir(parents=True)
        for path in filter(is_student_file, tracked_paths):
            copy_without_links(course_directory, path, staging_directory)
        for path in tracked_solutions:
            handout = build_handout(course_directory / path, repository, tag)
            nbformat.write(handout, staging_directory / "assignments" / path.name)
        if (workflow_file := staging_directory / SITE_WORKFLOW_SOURCE).exists():
            (staging_directory / SITE_WORKFLOW_TARGET).parent.mkdir(parents=True)
            workflow_file.rename(staging_directory / SITE_WORKFLOW_TARGET)
        remove_private_links(staging_directory)
        stamp_course(staging_directory, repository, tag)
        if leaks := find_leaks(staging_directory, solution_paths, private_urls):
            raise CourseError("\n  ".join(["Nothing was written. Remove these leaks:", *leaks]))
        shutil.copytree(staging_directory, output_directory, dirs_exist_ok=True)
    untracked_paths = list_git_files(course_directory, "--others", "--exclude-standard")
    return [path for path in untracked_paths if is_student_file(path) or is_solution(path)]


def is_solution(relative_path: Path) -> bool:
    return relative_path.parent == Path("solutions") and relative_path.suffix == ".ipynb"


def is_student_file(relative_path: Path) -> bool:
    is_included = any(fnmatchcase(relative_path.parts[0], p) for p in INCLUDED_PATTERNS)
    is_excluded = any(fnmatchcase(relative_path.as_posix(), p) for p in EXCLUDED_PATTERNS)
    return is_included and not is_excluded


def copy_without_links(source_directory: Path, relative_path: Path, target_directory: Path) -> None:
    """Reject symbolic links, because a tracked link can point to an untracked file."""
    source_path = source_directory.resolve() / relative_path
    if source_path.resolve() != source_path:
        raise CourseError(
            f"{relative_path} is a symbolic link, or is under one. Replace the link with the file, "
            "or untrack it with git rm --cached."
        )
    (target_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source_path, target_directory / relative_path)


def remove_private_links(directory: Path) -> None:
    """Unlink the files that are not in `directory`, in each of its documents."""
    for path in [*(Path(file.name) for file in directory.glob("*.md")), *list_materials(directory)]:
        transform = partial(
            remove_unavailable_links,
            source_path=path,
            is_available=lambda target: (directory / target).exists(),
        )
        (directory / path).write_text(transform_markdown(directory / path, transform), "utf-8")


def list_github_remotes(course_directory: Path) -> set[str]:
    """Return the lowercase HTTPS URL of each git remote that is on GitHub."""
    listing = run_git(course_directory, "remote", "-v")
    names = re.findall(r"github\.com[/:](\S+?)(?:\.git)?/?\s", listing)
    return {f"https://github.com/{name}".lower() for name in names}


def list_git_files(directory: Path, *options: str) -> list[Path]:
    """Return the relative paths from `git ls-files` with `options`, except deleted files."""
    names = run_git(directory, "ls-files", "-z", *options).split("\0")
    return sorted({Path(name) for name in names if (directory / name).is_file()})


def run_git(directory: Path, *arguments: str) -> str:
    """Return the standard output of git."""
    if not shutil.which("git"):
        raise CourseError("Only files that git tracks are released. Install git.")
    process = subprocess.run(["git", *arguments], cwd=directory, capture_output=True)
    if process.returncode:
        raise CourseError(
            f"Only files that git tracks are released, but git failed in {directory.resolve()}: "
            f"{os.fsdecode(process.stderr).strip()}\n"
            "Use a clone of the course, or run git init and git add on its files."
        )
    return os.fsdecode(process.stdout)
