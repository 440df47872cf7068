"""`cot-course copy`."""

import argparse
from pathlib import Path

from course_utils.cli.parsers import Subparsers, add_command_parser


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command_parser(
        subparsers, "copy", run_command, "copy the lessons and assignments into a directory"
    )
    parser.add_argument(
        "output_directory", type=Path, metavar="DIR", help="existing files are kept"
    )


def run_command(arguments: argparse.Namespace) -> None:
    from course_utils.cli.materials import copy_materials  # importing nbformat is slow

    directory = arguments.output_directory
    copied_count, existing_count = copy_materials(directory.expanduser())
    print(f"Copied {copied_count} files to {directory}. Kept {existing_count} existing files.")
