"""Links work in a checkout, after `cot-course copy`, and in a stamped notebook."""

import time
from pathlib import PurePosixPath

import pytest
from broken_links import find_broken_links, list_documents, list_targets, read_markdown_texts
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from course_utils.cli.materials import copy_materials
from course_utils.colab import BADGE_PATTERN, stamp_links
from course_utils.grading.checks.written_answers import digest_line
from course_utils.links import find_links, remove_unavailable_links, restore_relative_links

URL = "https://github.com/school/course"
NOTEBOOK_PATH = "notebooks/a.ipynb"


def test_links_in_the_checkout_resolve():
    assert find_broken_links(ROOT) == []


def test_links_in_a_copy_resolve_and_lessons_keep_all_of_theirs(tmp_path):
    copy_materials(tmp_path)
    assert find_broken_links(tmp_path) == []
    for file in tmp_path.glob("*/*.ipynb"):
        original_texts = read_markdown_texts(ROOT / file.relative_to(tmp_path))
        assert read_markdown_texts(file) == list(map(restore_relative_links, original_texts))
    assert (tmp_path / "course_utils/models/prefix_tree.py").exists()
    omitted = ("course_utils/__init__.py", "solutions", "docs/instructors.md")
    assert not any((tmp_path / name).exists() for name in omitted)


def test_the_checker_reports_missing_files_and_anchors(tmp_path):
    links = "[a](b.md) [b](#two-words) [c](#kept) [d](#missing) [e](#plain) ![f](f.png)"
    headings = '# Two words\n<a id="kept"></a>\n\n# Kept\n# plain'
    (tmp_path / "a.md").write_text(f"{links}\n{headings}\n")
    targets = [error.split()[1] for error in find_broken_links(tmp_path)]
    assert targets == ["b.md", "#two-words", "#missing", "f.png"]


def test_find_links_agrees_with_a_markdown_parser_on_every_document():
    """A link that it misses, such as one in HTML, would be neither stamped nor copied."""
    link_count = 0
    for file in list_documents(ROOT):
        for text in (BADGE_PATTERN.sub("", text) for text in read_markdown_texts(file)):
            assert [link.target for link in find_links(text)] == list_targets(text), file.name
            link_count += len(list_targets(text))
    assert link_count > 100


def test_stamped_notebooks_have_no_relative_link():
    for file in (file for file in list_documents(ROOT) if file.suffix == ".ipynb"):
        for text in read_markdown_texts(file):
            targets = list_targets(stamp_links(text, file.relative_to(ROOT), URL, "v1"))
            assert all(target.startswith(("https://", "#")) for target in targets), file.name


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (
            "[x](b%20c.ipynb)",
            "https://colab.research.google.com/github/school/course/blob/v1/notebooks/b%20c.ipynb",
        ),
        ("[`x[0]`](../docs/a.md#flip)", f"{URL}/blob/v1/docs/a.md#flip"),
        ("[x](../course_utils/a.py)", f"{URL}/blob/v1/course_utils/a.py"),
        ("![x](../docs/a.svg)", "https://raw.githubusercontent.com/school/course/v1/docs/a.svg"),
        ("[x](https://github.com/a/b/blob/v1/c.py)", "https://github.com/a/b/blob/v1/c.py"),
        ("[x](#summary)", "#summary"),
    ],
)
def test_stamping_points_a_link_at_the_service_that_can_show_it(link, expected):
    assert list_targets(stamp_links(link, NOTEBOOK_PATH, URL, "v1")) == [expected]


PIECES = ["[a](b.ipynb)", "![](../docs/c.svg)", '[a](b.md "t")', "[a](../../d.md#e)", "`", "[", " "]


@given(st.lists(st.sampled_from([*PIECES, "\n```\n", "[a](https://example.org)"])).map("".join))
def test_stamping_is_reversible_and_keeps_the_digest_of_a_handouts_line(markdown):
    stamped = stamp_links(markdown, NOTEBOOK_PATH, URL, "release/v1")
    assert stamp_links(stamped, NOTEBOOK_PATH, None, "main") == markdown
    assert digest_line(stamped) == digest_line(markdown)
    other = NOTEBOOK_PATH, "https://github.com/other/name", "v2"
    assert stamp_links(stamped, *other) == stamp_links(markdown, *other)


def test_code_is_not_stamped():
    markdown = "`f[0](x.md)`\n\n```python\nmethods[name](lm)\n```\n"
    assert stamp_links(markdown, NOTEBOOK_PATH, URL, "v1") == markdown


@pytest.mark.parametrize("piece", ["[", "[`", "[`a`", "[a](", '[a](b "', "[`[`", "\n```x", " "])
def test_a_submitted_line_is_digested_in_linear_time(piece):
    start_time = time.process_time()
    digest_line(f"x{piece * 30_000}x")
    assert time.process_time() - start_time < 2  # quadratic time would be over 10 s


def test_unavailable_links_become_text_and_their_rows_are_deleted():
    markdown = "See [A](a.md), [B](b.md).\n| [A](a.md) | x |\n| [B](b.md) | [A](a.md) |\n"
    result = remove_unavailable_links(markdown, "docs/c.md", PurePosixPath("docs/b.md").__eq__)
    assert result == "See A, [B](b.md).\n| [B](b.md) | A |\n"
