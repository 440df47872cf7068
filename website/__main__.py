"""`make site`: build the site from the course in the current directory."""

import argparse
import sys
from pathlib import Path

from course_utils.errors import CourseError
from website.build import build_site

parser = argparse.ArgumentParser(prog="python -m website", description=__doc__)
parser.add_argument("output_directory", type=Path, help="an earlier site there is replaced")
output_directory = parser.parse_args().output_directory
try:
    build_site(Path(), output_directory)
except CourseError as error:
    sys.exit(str(error))
print(f"Site: {(output_directory / 'index.html').resolve().as_uri()}")
