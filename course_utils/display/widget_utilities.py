"""The ipywidgets parts that the explorer is built from, in the API that 7.7 and 8 share."""

from collections.abc import Iterator
from contextlib import contextmanager

import ipywidgets as widgets
from IPython.display import display

from course_utils.display.html.cards import render_card
from course_utils.display.html.view import HtmlView
from course_utils.errors import CourseError

STATIC_NOTICE = "This is a static view. Run this cell to use the explorer."
# The stylesheet is in the widget, so it applies only where the widget is rendered. JupyterLab
# keeps a widget on screen after its kernel stops, with the class jupyter-widgets-disconnected.
FALLBACK_STYLESHEET = """<style>
.static-{id}, .live-{id}.jupyter-widgets-disconnected {{ display: none }}
body:has(.live-{id}.jupyter-widgets-disconnected) .static-{id} {{ display: block }}
</style>"""


class ReprlessBox(widgets.VBox):
    """A viewer that can't render a widget shows its repr, which would list every child's state."""

    def __repr__(self) -> str:
        return ""


def display_with_fallback(widget: widgets.Widget, static_html: str) -> None:
    """Display `widget`, and `static_html` wherever the widget is not connected to a kernel."""
    box = ReprlessBox()
    box.children = [widget, widgets.HTML(FALLBACK_STYLESHEET.format(id=box.model_id))]
    box.add_class(f"live-{box.model_id}")
    display(box)
    html = f'<div class="static-{box.model_id}">{static_html}{render_card(STATIC_NOTICE)}</div>'
    display(HtmlView(html, STATIC_NOTICE))


@contextmanager
def show_progress_and_errors(output: widgets.HTML, retry_advice: str) -> Iterator[None]:
    """Dim `output` during the block, and replace it with the message of any exception.

    ipywidgets only logs a callback's exceptions, which would leave a stale value on screen.
    """
    dimmed_html = f'<div style="opacity:.3">{output.value}</div>'
    output.value = dimmed_html if output.value else render_card("Working…")
    try:
        yield
    except KeyboardInterrupt:
        output.value = render_card(f"Interrupted, so there is no result. {retry_advice}")
        raise
    except Exception as error:
        output.value = render_card(str(error) if isinstance(error, CourseError) else repr(error))


def create_dropdown(description: str, labels: list[str], width: str = "300px") -> widgets.Dropdown:
    """Return a dropdown whose value is the index of the selected label."""
    options = [(label, index) for index, label in enumerate(labels)]
    layout = {"width": width, "max_width": "95%"}
    return widgets.Dropdown(options=options, description=description, layout=layout)


def create_button(description: str) -> widgets.Button:
    return widgets.Button(description=description, layout={"width": "auto"})


def create_wrapping_row(*children: widgets.Widget) -> widgets.HBox:
    """In a narrow window, children move to the next line and do not shrink."""
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})
