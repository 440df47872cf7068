"""Sphinx's configuration."""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

from course_utils.grading.marking.rendering import render_formula
from website.notebooks import DOWNLOAD_DIRECTORY

project = html_title = "Chain-of-thought attribution"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = [DOWNLOAD_DIRECTORY]
smartquotes_action = "D"  # only dashes, since readers copy quoted values into code

nb_execution_mode = "off"
nb_merge_streams = True
myst_enable_extensions = ["dollarmath", "strikethrough"]
myst_heading_anchors = 4
myst_dmath_allow_digits = False  # "$5 and $10" is not a formula
# Only HTML supports strikethrough, and code in an unknown language is shown as plain text.
suppress_warnings = ["myst.strikethrough", "misc.highlighting_failure"]

default_role = "code"  # docstrings put code in single backticks
autodoc_member_order = "bysource"
napoleon_use_ivar = True
python_maximum_signature_line_length = 80
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
html_math_renderer = "mathml"  # the default loads MathJax from the network


def visit_inline_math(translator: HTML5Translator, node: nodes.math) -> None:
    translator.body.append(render_formula(node.astext(), is_block=False))
    raise nodes.SkipNode


def visit_block_math(translator: HTML5Translator, node: nodes.math_block) -> None:
    translator.body.append(render_formula(node.astext(), is_block=True))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (visit_inline_math, None), (visit_block_math, None))
