"""Run Sphinx on the prepared sources, and check the links of the result."""

import shutil
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from course_utils.errors import CourseError
from website.link_check import find_broken_links
from website.sources import write_sources

CONFIG_DIRECTORY = Path(__file__).parent
SPHINX_MARKER_FILE = ".buildinfo"


def build_site(course_directory: Path, output_directory: Path) -> None:
    """Replace `output_directory` with the site. It is left unchanged if the build fails."""
    is_site = (output_directory / SPHINX_MARKER_FILE).exists()
    if output_directory.is_file() or (any(output_directory.glob("*")) and not is_site):
        raise CourseError(f"{output_directory} exists and is not a site. Pass a new directory.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        sources, html = Path(temporary_directory, "sources"), Path(temporary_directory, "html")
        write_sources(course_directory, sources)
        arguments = ["--quiet", "--fail-on-warning", "--conf-dir", CONFIG_DIRECTORY]
        arguments += ["--doctree-dir", Path(temporary_directory, "doctrees"), sources, html]
        if build_main(list(map(str, arguments))):
            raise CourseError("The site was not written. Fix the warnings above.")
        if errors := find_broken_links(html):
            raise CourseError("\n  ".join(["The site was not written. Fix these links:", *errors]))
        if is_site:
            shutil.rmtree(output_directory)
        shutil.copytree(html, output_directory, dirs_exist_ok=True)
