"""`cot-course stamp`."""

import argparse
from pathlib import Path

from course_utils.cli.parsers import Subparsers, add_command_parser


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command_parser(
        subparsers,
        "stamp",
        run_command,
        "write the repository's address into the set-up cells, Colab badges and links",
    )
    parser.description = (
        "Store the address in colab.toml, and write it into every notebook and the README. "
        "Outputs are kept. Run it in the course's directory."
    )
    add = parser.add_argument
    add("url", nargs="?", metavar="URL", help='on GitHub, or "" for none (default: the stored one)')
    add("--tag", metavar="T", help="the tag or branch that students get (default: the stored one)")


def run_command(arguments: argparse.Namespace) -> None:
    # Deferred: importing nbformat is slow.
    from course_utils.colab import normalize_address, read_address, stamp_course

    repository, tag = read_address()
    repository = repository if arguments.url is None else arguments.url
    repository, tag = normalize_address(repository, arguments.tag or tag)
    changed_paths = stamp_course(Path(), repository, tag)
    source = f"{repository} at {tag}" if repository else "an uploaded wheel or archive"
    print(f"In Colab, the notebooks install from {source}. Files changed: {len(changed_paths)}.")
