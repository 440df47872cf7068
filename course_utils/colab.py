"""Write the Colab set-up cell, badge and links into notebooks.

The set-up cell finds the project in an archive by this file's path, so the file must not move.
"""

import copy
import re
import tomllib
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import quote

import nbformat
from nbformat.v4 import new_code_cell

from course_utils.documents import load_notebook
from course_utils.errors import CourseError
from course_utils.links import Link, restore_relative_links, rewrite_links

ADDRESS_FILE = "colab.toml"
NOTEBOOK_DIRECTORIES = ("notebooks", "solutions", "assignments")
COLAB_URL = "https://colab.research.google.com"
BADGE = f"[![Open in Colab]({COLAB_URL}/assets/colab-badge.svg)]"
BADGE_PATTERN = re.compile(rf"(?:\n\n| )?{re.escape(BADGE)}\([^)]*\)")
TABLE_LINK_PATTERN = re.compile(r"(?m)^\|.*?\]\(((?:notebooks|assignments)/[^)]+\.ipynb)\)")
GITHUB_URL_PATTERN = re.compile(
    r"(?:https://|git@)?(?:www\.)?github\.com[/:]([\w-]+/[\w.-]+?)(?:\.git)?/?"
)

# The libraries whose details the kit depends on, at the versions in constraints.txt.
PINS = {
    "outlines": "1.3.3",
    "llguidance": "1.11.0",
    "inseq": "0.7.1",
    "captum": "0.9.0",
    "math-verify": "0.9.0",
    "sentencex": "1.0.32",
}
# Naming the versions that Colab has makes pip keep them, so that no restart is needed.
SETUP_TEMPLATE = """\
# Set-up. In Colab this installs the course, and elsewhere it does nothing.
import sys
from importlib import metadata, util

if "google.colab" in sys.modules and not util.find_spec("course_utils"):
    import subprocess
{find_kit}
    print("Installing the course, and fonts for its plots...")
    pins = {{
{pins}
    }}
    keep = ["numpy", "pandas", "matplotlib", "torch", "transformers", "ipython", "ipywidgets"]
    for name in [*keep, *pins]:  # the versions that Colab already has are kept
        if any(metadata.distributions(name=name)):
            pins[name] = metadata.version(name)
    # Outlines runs on Python 3.14, but does not declare it.
    outlines = ["--no-deps", "--ignore-requires-python", f"outlines=={{pins['outlines']}}"]
    for arguments in (outlines, [kit, *map("==".join, pins.items())]):
        pip = [sys.executable, "-m", "pip", "install", *arguments]
        done = subprocess.run(pip, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    subprocess.getoutput("apt-get install -y fonts-noto-core fonts-wqy-microhei")
    print("Ready.")"""
UPLOAD_SOURCE = r"""    from pathlib import Path
    from re import sub
    from shutil import unpack_archive
    from tempfile import mkdtemp

    from google.colab import files

    print("This copy has no address to install from. Upload the course's wheel or archive.")
    uploaded = files.upload()
    assert len(uploaded) == 1, "Run this cell again, and choose one .whl, .zip or .tar.gz file."
    kit = "./" + sub(r" ?\(\d+\)", "", min(uploaded))  # pip refuses a copy named "... (1).whl"
    Path(kit).write_bytes(*uploaded.values())
    if not kit.endswith(".whl"):  # pip fails on the extra entries in an archive from macOS
        unpack_archive(kit, directory := mkdtemp())
        projects = [str(file.parents[1]) for file in Path(directory).rglob("course_utils/colab.py")]
        assert projects, f"{kit} does not hold the course. Run this cell again with another file."
        kit = min(projects, key=len)"""


def stamp_notebook(
    notebook: nbformat.NotebookNode,
    path: str | PurePath,
    repository: str | None = None,
    tag: str = "main",
) -> None:
    """Rewrite a notebook's set-up cell, badge and links. `path` starts at the repo's root."""
    repository, tag = normalize_address(repository, tag)
    cells = notebook.cells
    title = next((cell for cell in cells if cell.cell_type == "markdown"), None)
    setup = next((cell for cell in cells if "setup" in cell.metadata.get("tags", [])), None)
    if setup is None:
        setup = new_code_cell(id="colab-setup", metadata={"tags": ["setup"]})
        if notebook.nbformat_minor < 5:  # which has no cell ids
            del setup["id"]
        cells.insert(cells.index(title) + 1 if title else 0, setup)
    archive = f'\n    kit = "{repository}/archive/{tag}.zip"'
    pins = "\n".join(f'        "{name}": "{version}",' for name, version in PINS.items())
    setup.source = SETUP_TEMPLATE.format(
        find_kit=archive if repository else UPLOAD_SOURCE, pins=pins
    )
    if title:
        heading, separator, rest = BADGE_PATTERN.sub("", title.source).partition("\n\n")
        link = f"\n\n{format_badge(path, repository, tag)}" if repository else ""
        title.source = heading + link + separator + rest
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = stamp_links(cell.source, path, repository, tag)


def stamp_links(markdown: str, path: str | PurePath, repository: str | None, tag: str) -> str:
    """Point relative links at the repository, since Colab has only the notebook's own file."""
    markdown = restore_relative_links(markdown)
    if not repository:
        return markdown

    def stamp_link(link: Link) -> Link:
        if link.target.startswith("#") or not (target_path := link.resolve_path(path)):
            return link
        url = format_url(target_path, repository, tag, is_image=link.is_image)
        stamped = replace(link, target=url + link.fragment, title=link.target)
        is_reversible = restore_relative_links(str(stamped)) == str(link)
        return stamped if is_reversible else link

    return rewrite_links(markdown, stamp_link)


def stamp_readme(text: str, repository: str | None, tag: str) -> str:
    """Put a badge after each link to a lesson or an assignment in a table."""
    text = BADGE_PATTERN.sub("", text)
    if not repository:
        return text
    return TABLE_LINK_PATTERN.sub(
        lambda row: f"{row[0]} {format_badge(row[1], repository, tag)}", text
    )


def format_badge(path: str | PurePath, repository: str, tag: str) -> str:
    return f"{BADGE}({format_url(PurePath(path), repository, tag)})"


def format_url(path: PurePath, repository: str, tag: str, is_image: bool = False) -> str:
    """Return the URL that opens a notebook in Colab, or shows any other file on GitHub."""
    project = repository.removeprefix("https://github.com/")
    location = f"{tag}/{quote(path.as_posix())}"
    if is_image:
        return f"https://raw.githubusercontent.com/{project}/{location}"
    if path.suffix == ".ipynb":
        return f"{COLAB_URL}/github/{project}/blob/{location}"
    return f"{repository}/blob/{location}"


def normalize_address(repository: str | None, tag: str) -> tuple[str | None, str]:
    """Return the canonical GitHub URL and the tag. Both are validated, since they go into code."""
    if not re.fullmatch(r"\w[\w./-]*", tag):
        raise CourseError(f"{tag!r} is not the name of a tag or a branch, such as v1.0 or main.")
    if not repository:
        return None, tag
    if not (match := GITHUB_URL_PATTERN.fullmatch(repository.strip())):
        raise CourseError(
            f"Colab can't open notebooks from {repository!r}. "
            "Give your repository's address, in the form https://github.com/OWNER/NAME."
        )
    return f"https://github.com/{match[1]}", tag


def read_address(root: str | Path = ".") -> tuple[str | None, str]:
    """Return the repository (None if it is unset) and the tag from colab.toml in `root`."""
    file = Path(root, ADDRESS_FILE)
    try:
        stored = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
    except ValueError as error:
        raise CourseError(f"Can't read {file}: {error}. Fix it, or delete it.") from error
    return normalize_address(str(stored.get("repository", "")), str(stored.get("tag", "main")))


def stamp_course(root: Path, repository: str | None, tag: str) -> list[Path]:
    """Store the address, stamp each notebook and the README, and return the changed paths."""
    repository, tag = normalize_address(repository, tag)
    if not (root / "notebooks").is_dir():
        raise CourseError(
            f"{root.resolve()} has no notebooks/. Run this in the course's directory."
        )
    texts = {  # all are built before any is written, so that an invalid notebook changes nothing
        root / ADDRESS_FILE: "# Where students get the course. `cot-course stamp URL --tag TAG` "
        f'sets this and stamps the notebooks.\nrepository = "{repository or ""}"\ntag = "{tag}"\n'
    }
    for path in sorted(
        path for name in NOTEBOOK_DIRECTORIES for path in (root / name).rglob("*.ipynb")
    ):
        if ".ipynb_checkpoints" in path.parts:
            continue
        notebook = load_notebook(path)
        before = copy.deepcopy(notebook)
        stamp_notebook(notebook, path.relative_to(root), repository, tag)
        if notebook != before:
            texts[path] = nbformat.writes(notebook) + "\n"
    if (readme := root / "README.md").exists():
        texts[readme] = stamp_readme(readme.read_text("utf-8"), repository, tag)
    changed = [p for p, text in texts.items() if not p.exists() or p.read_text("utf-8") != text]
    for path in changed:
        path.write_text(texts[path], "utf-8")
    return changed
