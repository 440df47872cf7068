"""Find and rewrite the inline links in the course's Markdown files and notebooks.

Authors write relative links. Colab cannot resolve those, so stamping replaces each with a URL and
stores the relative target as the link's title, from which it can be restored.
"""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePath, PurePosixPath
from urllib.parse import unquote

# A Markdown parser gives no source offsets for links, so it cannot rewrite them in place.
# Code is matched first, so that brackets in it are not taken for a link.
LINK_PATTERN = re.compile(
    r"^ *```.*?^ *```|`[^`\n]*`"
    r"|(?P<image_mark>!?)\[(?P<text>(?:[^][`]|`[^`\n]*`)*)\]"
    r'\((?P<target>[^()\s]+)(?: "(?P<title>[^"\n]*)")?\)',
    re.MULTILINE | re.DOTALL,
)
URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*:|/", re.IGNORECASE)


@dataclass(frozen=True)
class Link:
    """`[text](target "title")`, or an image."""

    text: str
    target: str
    title: str | None = None
    is_image: bool = False

    @property
    def fragment(self) -> str:
        """The end of the target from its "#" on, or "" if it has none."""
        return "".join(self.target.partition("#")[1:])

    def resolve_path(self, source_path: str | PurePath) -> PurePosixPath | None:
        """Return the file that a link in `source_path` refers to, or None if it is a URL.

        Both paths are relative to the course's root.
        """
        if URL_PATTERN.match(self.target):
            return None
        source = PurePosixPath(PurePath(source_path).as_posix())
        path = unquote(self.target.removesuffix(self.fragment)) or source.name
        return PurePosixPath(posixpath.normpath(source.parent / path))

    def __str__(self) -> str:
        title = "" if self.title is None else f' "{self.title}"'
        return f"{'!' * self.is_image}[{self.text}]({self.target}{title})"


def parse_link(match: re.Match[str]) -> Link:
    return Link(match["text"], match["target"], match["title"], bool(match["image_mark"]))


def find_links(markdown: str) -> list[Link]:
    return [parse_link(match) for match in LINK_PATTERN.finditer(markdown) if match["target"]]


def rewrite_links(markdown: str, rewrite: Callable[[Link], Link | str]) -> str:
    """Replace each link with the link or the text that `rewrite` returns for it."""
    return LINK_PATTERN.sub(
        lambda match: str(rewrite(parse_link(match))) if match["target"] else match[0], markdown
    )


def restore_relative_links(markdown: str) -> str:
    """Undo the stamping of links. A URL is stamped if its title is the end of its path."""

    def restore_link(link: Link) -> Link:
        path_suffix = re.sub(r"^(\.\.?/)+", "", link.title or "")
        if path_suffix and link.target.endswith(f"/{path_suffix}"):
            return replace(link, target=str(link.title), title=None)
        return link

    return rewrite_links(markdown, restore_link)


def remove_unavailable_links(
    markdown: str, source_path: str | PurePath, is_available: Callable[[PurePosixPath], bool]
) -> str:
    """Unlink the files that a copy of the course omits, and delete table rows about them."""

    def is_kept(link: Link) -> bool:
        path = link.resolve_path(source_path)
        return path is None or is_available(path)

    def is_deleted_row(line: str) -> bool:
        return line.startswith("| [") and not all(map(is_kept, find_links(line)[:1]))

    lines = [line for line in markdown.splitlines(keepends=True) if not is_deleted_row(line)]
    return rewrite_links("".join(lines), lambda link: link if is_kept(link) else link.text)
