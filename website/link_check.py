"""Check that a built site's links resolve, and that its pages load nothing from the network."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Reference:
    url: str
    is_loaded: bool  # whether the browser fetches it with the page, as it does a script


@dataclass
class Page:
    ids: set[str] = field(default_factory=set)
    references: set[Reference] = field(default_factory=set)


class PageParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.page = Page()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if name == "id" and value:
                self.page.ids.add(value)
            elif name in ("href", "src") and value:
                self.page.references.add(Reference(value, is_loaded=tag != "a"))


def parse_page(file: Path) -> Page:
    parser = PageParser()
    parser.feed(file.read_text("utf-8"))
    return parser.page


def find_broken_links(site_directory: Path) -> list[str]:
    """Return a message for each broken link. Links to other sites are not followed."""
    root = site_directory.resolve()
    pages = {file: parse_page(file) for file in root.rglob("*.html")}
    return sorted(
        f"{file.relative_to(root)}: {error}"
        for file in pages
        for error in iter_link_errors(file, pages, root)
    )


def iter_link_errors(file: Path, pages: dict[Path, Page], root: Path) -> Iterator[str]:
    for reference in pages[file].references:
        url = urlsplit(reference.url)
        if url.scheme or url.netloc:
            if reference.is_loaded and url.scheme != "data":
                yield f"{reference.url} is loaded from the network"
            continue
        target = (file.parent / unquote(url.path)).resolve() if url.path else file
        if not (target.is_file() and target.is_relative_to(root)):
            yield f"{reference.url} is not a file of the site"
        elif url.fragment and target in pages and unquote(url.fragment) not in pages[target].ids:
            yield f"{reference.url} is not an anchor of that page"
