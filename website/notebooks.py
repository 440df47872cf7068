"""Prepare a notebook for the site, with saved outputs that run and load nothing."""

from pathlib import PurePosixPath

import nh3
from nbformat import NotebookNode

from course_utils.grading.marking.rendering import MATHML_ATTRIBUTES, MATHML_TAGS, render_markdown

DOWNLOAD_DIRECTORY = "downloads"
DISPLAYED_MIME_TYPES = ("text/html", "image/png", "image/jpeg", "text/plain")
OUTPUT_CLEANER = nh3.Cleaner(
    tags=(nh3.ALLOWED_TAGS - {"img"}) | MATHML_TAGS,
    attributes={"*": {"style", "class", "colspan", "rowspan", *MATHML_ATTRIBUTES}},
)


def prepare_notebook(notebook: NotebookNode, path: PurePosixPath) -> NotebookNode:
    """Remove the set-up and checks cells, sanitise the outputs, and add a download link."""
    notebook.cells = [cell for cell in notebook.cells if not is_boilerplate(cell)]
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "data" in output:
                output.data = sanitize_output(output.data)
    if title := next((cell for cell in notebook.cells if cell.cell_type == "markdown"), None):
        heading, _, rest = title.source.partition("\n\n")
        download_link = f"{{download}}`Download this notebook </{DOWNLOAD_DIRECTORY}/{path}>`"
        title.source = f"{heading}\n\n{download_link}\n\n{rest}"
    return notebook


def is_boilerplate(cell: NotebookNode) -> bool:
    is_collapsed = cell.metadata.get("jupyter", {}).get("source_hidden", False)
    return is_collapsed or "setup" in cell.metadata.get("tags", [])


def sanitize_output(data: dict[str, str]) -> dict[str, str]:
    """An output can hold a model's text, so it is never parsed as MyST, and keeps no script."""
    displayed = {name: data[name] for name in DISPLAYED_MIME_TYPES if name in data}
    if "text/markdown" in data:
        displayed.setdefault("text/html", str(render_markdown(data["text/markdown"])))
    if "text/html" in displayed:
        displayed["text/html"] = OUTPUT_CLEANER.clean(displayed["text/html"])
    return displayed or {"text/plain": "Run the notebook to see this output."}
