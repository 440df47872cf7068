"""Prepare the Sphinx sources: a page for each document, and for each file that one links to."""

import posixpath
import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import nbformat

from course_utils.colab import BADGE
from course_utils.documents import is_asset, list_linked_paths, list_materials, transform_markdown
from course_utils.links import Link, remove_unavailable_links, rewrite_links
from website.api_reference import build_api_pages
from website.notebooks import DOWNLOAD_DIRECTORY, prepare_notebook

README_PATH = PurePosixPath("README.md")
INDEX_PATH = PurePosixPath("index.md")
SECTION_TITLES = {"notebooks": "Lessons", "assignments": "Assignments", "docs": "Docs"}
IMAGE_SUFFIXES = (".png", ".svg")
# Sphinx gives each heading this anchor itself. Docs repeat it for JupyterLab.
EXPLICIT_ANCHOR_PATTERN = re.compile(r'(?m)^<a id="[^"]*"></a>\n')


def write_sources(root: Path, output_directory: Path) -> None:
    """Only documents and the assets that they link to are read, so solutions/ never is."""
    top_level_paths = [PurePosixPath(file.name) for file in sorted(root.glob("*.md"))]
    document_paths = [*top_level_paths, *list_materials(root)]
    linked_paths = {target for path in document_paths for target in list_linked_paths(root, path)}
    asset_paths = {path for path in linked_paths if is_asset(path) and (root / path).is_file()}

    pages = build_api_pages()
    navigation = build_navigation(root, document_paths, list(pages))
    page_paths = {path: path for path in [*document_paths, *asset_paths]}
    page_paths[README_PATH] = INDEX_PATH
    for path in asset_paths:
        if path.suffix in IMAGE_SUFFIXES:
            copy_file(root / path, output_directory / path)
        else:
            page_paths[path] = path.with_name(f"{path.name}.md")
            pages[page_paths[path]] = build_listing_page(root, path)
    for name, title in SECTION_TITLES.items():
        if PurePosixPath(name) in linked_paths:
            page_paths[PurePosixPath(name)] = index_path = PurePosixPath(name, INDEX_PATH)
            pages[index_path] = build_directory_page(title, name, document_paths)
    # A link to a missing file is kept, so that the build fails on it.
    omitted_paths = {path for path in linked_paths - set(page_paths) if (root / path).exists()}

    for path in document_paths:
        transform = partial(
            prepare_markdown, source_path=path, page_paths=page_paths, omitted_paths=omitted_paths
        )
        text = transform_markdown(root / path, transform)
        if path.suffix == ".ipynb":
            copy_file(root / path, output_directory / DOWNLOAD_DIRECTORY / path)
            text = nbformat.writes(prepare_notebook(nbformat.reads(text, as_version=4), path))
        pages[page_paths[path]] = text
    pages[INDEX_PATH] += navigation
    for path, text in pages.items():
        (output_directory / path).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / path).write_text(text, "utf-8")


def copy_file(source_file: Path, target_file: Path) -> None:
    target_file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source_file, target_file)


def prepare_markdown(
    markdown: str,
    source_path: PurePosixPath,
    page_paths: dict[PurePosixPath, PurePosixPath],
    omitted_paths: set[PurePosixPath],
) -> str:
    """Point each link at its target's page, and unlink `omitted_paths`."""

    def point_at_page(link: Link) -> Link:
        path = link.resolve_path(source_path)
        if path is None or page_paths.get(path, path) == path:
            return link
        target = posixpath.relpath(page_paths[path], source_path.parent)
        return replace(link, target=target + link.fragment)

    markdown = markdown.replace(BADGE, "[(Open in Colab)]")  # the badge's image is remote
    markdown = EXPLICIT_ANCHOR_PATTERN.sub("", markdown)
    markdown = remove_unavailable_links(
        markdown, source_path, lambda path: path not in omitted_paths
    )
    return rewrite_links(markdown, point_at_page)


def build_listing_page(root: Path, path: PurePosixPath) -> str:
    language = {".py": "python", ".toml": "toml"}.get(path.suffix, "text")
    code = (root / path).read_text("utf-8")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"---\norphan: true\n---\n# `{path}`\n\n{fence}{language}\n{code}\n{fence}\n"


def build_directory_page(title: str, directory: str, document_paths: list[PurePosixPath]) -> str:
    # MyST fills an empty link text with the page's title.
    items = [f"- []({path.name})\n" for path in document_paths if path.parent.name == directory]
    return f"---\norphan: true\n---\n# {title}\n\n{''.join(items)}"


def build_navigation(
    root: Path, document_paths: list[PurePosixPath], api_paths: list[PurePosixPath]
) -> str:
    """Return the sidebar's toctrees. Notebooks are in name order, and docs in the README's."""
    sections: dict[str, list[PurePosixPath]] = {title: [] for title in SECTION_TITLES.values()}
    readme_order = [path for path in list_linked_paths(root, README_PATH) if path.suffix == ".md"]
    for path in dict.fromkeys([*readme_order, *document_paths]):
        if path in document_paths and path != README_PATH:
            sections[SECTION_TITLES.get(path.parent.name, "Docs")].append(path)
    sections["API reference"] = api_paths
    return "".join(
        "\n".join([f"\n```{{toctree}}\n:hidden:\n:caption: {title}\n", *map(str, paths), "```\n"])
        for title, paths in sections.items()
        if paths
    )
