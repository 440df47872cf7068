"""The API reference: a page of autodoc directives for each layer of the package."""

import ast
from collections import defaultdict
from pathlib import PurePosixPath

from course_utils.resources import PACKAGE_DIRECTORY


def build_api_pages() -> dict[PurePosixPath, str]:
    """Return reStructuredText pages for the public names, which __init__.pyi lists."""
    directives_by_layer: dict[str, list[str]] = defaultdict(list)
    for node in ast.parse((PACKAGE_DIRECTORY / "__init__.pyi").read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            directives_by_layer[node.module.partition(".")[0]] += [
                format_directive(node.module, alias.name) for alias in node.names
            ]
    return {
        PurePosixPath("api", f"{layer}.rst"): "\n\n".join(
            [f"{layer.capitalize()}\n{'=' * len(layer)}", *directives, ""]
        )
        for layer, directives in sorted(directives_by_layer.items())
    }


def format_directive(module: str, name: str) -> str:
    if name.isupper():
        return f".. py:data:: course_utils.{name}\n\n   Defined in ``course_utils.{module}``."
    if name[0].isupper():
        return f".. autoclass:: course_utils.{name}\n   :members:"
    return f".. autofunction:: course_utils.{name}"
