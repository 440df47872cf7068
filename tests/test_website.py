"""`make site` builds the real course in CI. These tests build a small one, with no API pages."""

import html
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import course_utils as cu
from course_utils.colab import stamp_course
from website import api_reference, sources
from website.link_check import find_broken_links

pytest.importorskip("myst_nb", reason="`make site` installs the site extra")
from website.build import build_site

MODEL_TEXT = "<script>alert(1)</script> $2 and $3 {doc}`x` ![](https://example.org/a.png) </think>"
LESSON_MARKDOWN = """# Aardvark lesson

$x_1^2$, [term](../docs/new.md#two-words), [code](../course_utils/a.py), [key](../solutions/s.md)"""


def write_course(root, lesson_markdown=LESSON_MARKDOWN):
    outputs = [
        new_output("stream", text=MODEL_TEXT),
        new_output("display_data", {"text/plain": MODEL_TEXT}),
        new_output("display_data", {"text/html": f"<code>{html.escape(MODEL_TEXT)}</code>"}),
        new_output("display_data", {"text/html": MODEL_TEXT + '<img src="x" onerror="alert(1)">'}),
        new_output("display_data", {"text/markdown": MODEL_TEXT}),
    ]
    cells = [new_markdown_cell(lesson_markdown), new_code_cell("1 / 0", outputs=outputs)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    texts = {
        "README.md": "# Course\n\n| [Lesson](notebooks/10_new.ipynb) |\n|---|\n",
        "docs/new.md": '# New doc\n\n<a id="two-words"></a>\n\n## Two words\n',
        "course_utils/a.py": '"""```"""\nlinked_name = 1\n',
        "solutions/s.md": "# The secret solution",
        "notebooks/10_new.ipynb": nbformat.writes(
            new_notebook(cells=cells, metadata={"kernelspec": kernel})
        ),
    }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    stamp_course(root, "https://github.com/school/course", "v1")
    return root


@pytest.fixture(scope="module", autouse=True)
def omit_api_pages():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(sources, "build_api_pages", dict)
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory, omit_api_pages):
    root = write_course(tmp_path_factory.mktemp("course"))
    (root / "site").mkdir()
    for name in (".buildinfo", "stale.html"):
        (root / "site" / name).touch()
    build_site(root, root / "site")
    return root / "site"


@pytest.fixture
def lesson_html(site):
    return (site / "notebooks/10_new.html").read_text("utf-8")


def test_new_documents_are_listed_and_searchable(site):
    assert 'href="docs/new.html"' in (site / "index.html").read_text("utf-8")
    assert '"aardvark"' in (site / "searchindex.js").read_text("utf-8")
    assert not (site / "stale.html").exists()


def test_stamped_links_lead_to_pages_of_the_site(site, lesson_html):
    assert 'href="../docs/new.html#two-words"' in lesson_html
    assert 'href="../course_utils/a.py.html"' in lesson_html
    assert "linked_name" in (site / "course_utils/a.py.html").read_text("utf-8")
    assert "<msubsup>" in lesson_html and "Installing the course" not in lesson_html


def test_saved_outputs_stay_text(lesson_html):
    assert "<script>alert" not in lesson_html and "onerror" not in lesson_html
    assert html.unescape(re.sub("<[^>]*>", "", lesson_html)).count(MODEL_TEXT) == 3
    assert lesson_html.count("<math") == 1


def test_a_linked_solution_is_not_in_the_site(site):
    files = [file for file in site.rglob("*") if file.is_file()]
    assert not any(b"secret" in file.read_bytes() for file in files)


@pytest.mark.parametrize("link", ["[a](missing.ipynb)", "![a](https://example.org/a.png)"])
def test_a_broken_link_or_a_remote_image_fails_the_build(tmp_path, link):
    with pytest.raises(cu.CourseError, match="The site was not written"):
        build_site(write_course(tmp_path, f"# Title\n\n{link}"), tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_a_directory_that_is_not_a_site_is_kept(tmp_path):
    with pytest.raises(cu.CourseError, match="is not a site"):
        build_site(write_course(tmp_path), tmp_path / "docs")
    assert (tmp_path / "docs/new.md").exists()


def test_link_check_reports_files_anchors_and_remote_resources(tmp_path):
    broken = ["#missing", "/a.html", "b.html"]
    links = "".join(f'<a href="{url}"></a>' for url in [*broken, "a.html#top", "https://a.org"])
    (tmp_path / "a.html").write_text(f'<p id="top">{links}<script src="//a.org/b.js"></script>')
    reported = {error.split()[1] for error in find_broken_links(tmp_path)}
    assert reported == {*broken, "//a.org/b.js"}


def test_api_reference_has_every_public_name():
    pages = "".join(api_reference.build_api_pages().values())
    assert sorted(re.findall(r":: course_utils\.(\w+)", pages)) == sorted(cu.__all__)
