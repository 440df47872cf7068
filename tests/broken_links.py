"""A link checker for Markdown files and notebooks that is independent of course_utils.links."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import nbformat
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

PARSER = MarkdownIt().enable("table").use(anchors_plugin, max_level=6).use(dollarmath_plugin)


def list_documents(root):
    patterns = ("*.md", "docs/*.md", "notebooks/*.ipynb", "assignments/*.ipynb")
    return [file for pattern in patterns for file in sorted(root.glob(pattern))]


def read_markdown_texts(file):
    if file.suffix == ".md":
        return [file.read_text("utf-8")]
    return [cell.source for cell in nbformat.read(file, 4).cells if cell.cell_type == "markdown"]


def list_targets(markdown):
    """Return the target of each link and image, in Markdown or in HTML."""
    return re.findall(r'<(?:a|img) [^>]*?(?:href|src)="([^"]*)"', PARSER.render(markdown))


def list_anchors(file):
    """Return the anchors that both GitHub and JupyterLab give the file."""
    html = PARSER.render("\n\n".join(read_markdown_texts(file)))
    headings = re.findall(r'<h\d id="([^"]*)">(.*?)</h\d>', html)
    # JupyterLab keeps the heading's case and punctuation.
    shared_anchors = {slug for slug, text in headings if slug == text.replace(" ", "-")}
    return shared_anchors | ({slug for slug, _ in headings} & {*re.findall('<a id="(.*?)"', html)})


def find_broken_links(root):
    errors, get_anchors = [], cache(list_anchors)
    for file in list_documents(root):
        for target in (each for text in read_markdown_texts(file) for each in list_targets(text)):
            url = urlsplit(target)
            if url.scheme:
                continue
            path = (file.parent / unquote(url.path)).resolve() if url.path else file
            if not (path.exists() and path.is_relative_to(root)):
                errors.append(f"{file.name}: {target} does not exist")
            elif url.fragment and unquote(url.fragment) not in get_anchors(path):
                anchor = f'<a id="{url.fragment}"></a>'
                errors.append(f"{file.name}: {target} needs a heading, with {anchor} above it")
    return errors
