import html
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from conftest import QUESTION, RESPONSE, ROOT, SHORT_PROMPT, plain_number_probability
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect, sync_playwright
from rollout_helpers import get_response_prefix, script_rollouts

import course_utils as cu
from course_utils.cli.materials import copy_materials
from course_utils.display import explorer, widget_utilities
from course_utils.display.html.effects import format_probability
from course_utils.generation.continuation import GREEDY
from course_utils.interventions.edits import Edit
from course_utils.interventions.total import measure_total_effects

SCRIPT = "<script>document.title = 'ran'</script>"
MARKUP_QUESTION = "Is $x$ <b>7</b>?"
MARKUP_RESPONSE = (
    f"I saw {SCRIPT} here.\n\nThen $x$ is 3 and $y$ is 4.\n</think>\n\nSo it is 7.\nAnswer: 7"
)
MARKUP_TEXTS = (SCRIPT, "$x$ is 3 and $y$", "</think>", MARKUP_QUESTION)


@pytest.fixture
def markup_trace():
    return cu.Trace.from_text(MARKUP_QUESTION, MARKUP_RESPONSE, "7", **SHORT_PROMPT)


def get_rows_html(view):
    return html.unescape("".join(output.value for output in view.row_outputs))


def test_clearing_checkboxes_matches_remove_steps(llama, trace):
    view = cu.explore(llama, trace, "attricot")
    view.step_checkboxes[0].value = view.step_checkboxes[2].value = False
    expected = cu.remove_steps(llama, trace, [0, 2])
    assert view.effect == expected
    assert format_probability(expected.p_after) in view.effect_output.value
    assert get_rows_html(view).count("line-through") == 2
    view.reset_button.click()
    assert view.effect.steps == () and "line-through" not in get_rows_html(view)


def test_edited_step_matches_a_reference_forward_pass(tiny, trace):
    view = cu.explore(tiny, trace, "recency")
    view.step_checkboxes[0].value = False
    view.step_dropdown.value = 2
    assert view.editor.value == "Step 3: 12 - 5 = 7."
    view.editor.value = new_text = "Step 3: It is 9 <|im_end|> or so."

    response = RESPONSE.replace(trace.steps[2], new_text).replace(f"{trace.steps[0]}\n", "")
    edited_trace = cu.Trace.from_text(QUESTION, response, "7", **SHORT_PROMPT)
    ids = cu.tokenize(tiny, edited_trace).ids.tolist()
    expected = plain_number_probability(tiny, ids[:-2], ids[-2:-1])
    assert view.effect.p_after == pytest.approx(expected, rel=1e-3, abs=0)
    assert view.effect.answer == cu.remove_steps(tiny, edited_trace, []).answer
    assert (
        "Step 1 removed; step 3 edited" in view.effect_output.value
        and new_text in get_rows_html(view)
    )

    view.editor.value = trace.steps[2]
    assert view.effect.p_after == pytest.approx(cu.remove_steps(tiny, trace, [0]).p_after, abs=0)
    view.editor.value = " "
    assert view.effect.steps == (0, 2)


def test_the_dropdowns_choose_what_is_shaded_and_each_choice_runs_once(llama, trace, markup_trace):
    calls = []

    def compute_constant_scores(lm, trace):
        calls.append(trace)
        return [41.0] * len(trace.steps)

    view = cu.explore(llama, [trace, markup_trace], ["attricot", compute_constant_scores])
    view.target_dropdown.value = 1
    scores = cu.attribute(llama, trace).scores_for(1)
    assert [row.score_text for row in view.rows if row.score_text] == [f"{s:+z.2f}" for s in scores]
    view.step_checkboxes[1].value = False
    view.trace_dropdown.value = 1
    assert (view.effect.steps, view.target_dropdown.label) == ((), "Answer")
    for method in (1, 0, 1):
        view.method_dropdown.value = method
    assert calls == [markup_trace] and "+41.00" in get_rows_html(view)
    assert all(text in get_rows_html(view) for text in MARKUP_TEXTS)
    assert not any("<script" in output.value for output in view.row_outputs)


def test_errors_are_displayed_and_replace_stale_values(llama, trace):
    def raise_error(lm, trace):
        raise ZeroDivisionError("<i>oops</i>")

    degenerate = [cu.Trace.from_text(QUESTION, text) for text in ("Step 1: Hmm.", "", "Answer: 7")]
    view = cu.explore(llama, [*degenerate[:2], trace, degenerate[2]], ["recency", raise_error])
    assert view.trace is trace
    view.method_dropdown.value = 1
    assert "&lt;i&gt;oops" in view.caption_output.value and not any(
        row.score_text for row in view.rows
    )
    view.method_dropdown.value = 0
    for index in (0, 1):
        view.trace_dropdown.value = index
        assert view.effect is None and "has no answer" in view.effect_output.value
    view.trace_dropdown.value = 3
    assert view.effect.steps == () and view.editor.disabled
    for traces, methods in (([], "attricot"), (["text"], "attricot"), (trace, "atricot")):
        with pytest.raises(cu.CourseError):
            cu.explore(llama, traces, methods)


def test_continuing_matches_replace_step_and_is_cleared_by_the_next_change(
    llama, trace, monkeypatch
):
    requests = script_rollouts(monkeypatch, lambda *_: "Step 2: 13 - 5 = 8.\nAnswer: 8")
    view = cu.explore(llama, trace, "recency")
    view.continue_button.click()
    assert "Edit or untick a step first" in view.continuation_output.value and not requests

    view.step_dropdown.value = 0
    view.editor.value = "Step 1: 3 * 4 = 13."
    view.continue_button.click()
    assert get_response_prefix(llama, requests[-1]) == "Step 1: 3 * 4 = 13.\n"
    expected = cu.replace_step(llama, trace, 0, "3 * 4 = 13.", regenerate=True, samples=1)
    assert view.total_effect.continuations[0].response == expected.continuations[0].response
    assert view.total_effect.p_after == pytest.approx(expected.p_after, rel=1e-4, abs=0)
    assert re.search(
        r"<del[^>]*>12</del>.*<ins[^>]*>13</ins>", view.continuation_output.value, re.S
    )

    view.step_checkboxes[1].value = False
    assert view.total_effect is None and view.continuation_output.value == ""
    view.continue_button.click()
    assert get_response_prefix(llama, requests[-1]) == "Step 1: 3 * 4 = 13.\nStep 3:"


def test_an_interrupt_replaces_the_stale_result(llama, trace, monkeypatch):
    view = cu.explore(llama, trace, "recency")
    with monkeypatch.context() as patch:
        patch.setattr(explorer, "measure_edit_effects", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            view.editor.value = "Step 3: It is 9."
    assert "Interrupted" in view.effect_output.value and view.effect is None
    assert "Nothing changed" not in view.effect_output.value and "(edited)" in get_rows_html(view)
    view.step_checkboxes[0].value = False
    assert "Step 1 removed; step 3 edited" in view.effect_output.value


NOTEBOOK = f"""\
from conftest import SHORT_PROMPT, SMOL, AutoTokenizer, cu, tiny_model
from course_utils.generation import prefix

prefix.MAX_LENGTH_RATIO, prefix.EXTRA_TOKENS = 0, 4  # as conftest's short_rollouts does
tokenizer = AutoTokenizer.from_pretrained(SMOL)
lm = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer)
trace = cu.Trace.from_text({MARKUP_QUESTION!r}, {MARKUP_RESPONSE!r}, "7", **SHORT_PROMPT)
display(cu.show_chain(cu.attribute(lm, trace)))
cu.explore(lm, trace, ["attricot", "recency"])"""

LINKS = (
    "[The assignment](../assignments/01_structured_cot.ipynb), "
    "[the term](../docs/glossary.md#total-effect) ![The drawing](../docs/figures/pipeline.svg)"
)


def get_make_lab_command():
    """Return the command of `make lab`, for the environment that runs the tests."""
    make = ["make", "--dry-run", "--no-print-directory", "lab", "READY=", "BIN=bin"]
    program, *arguments = shlex.split(subprocess.check_output(make, cwd=ROOT, text=True))
    return [Path(sys.prefix, program), *arguments]


@pytest.fixture
def jupyterlab_page(tmp_path):
    """Yield a headless Chromium page, and a function that opens a notebook in a course's copy."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, token = listener.getsockname()[1], secrets.token_hex()
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"),
        *("--expose-app-in-browser", "--LabApp.extension_manager=readonly", "--LabApp.news_url="),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    directory_variables = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    environment = os.environ | {name: str(tmp_path / name) for name in directory_variables}
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [*get_make_lab_command(), *options]
    copy_materials(tmp_path)
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            deadline = time.monotonic() + 180
            while not list(tmp_path.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            with sync_playwright() as playwright:
                flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
                browser = playwright.chromium.launch(executable_path=chromium, args=flags)
                page = browser.new_page(viewport={"width": 800, "height": 1800})
                page.set_default_timeout(180_000)

                def open_notebook(notebook):
                    nbformat.write(notebook, tmp_path / "notebooks/try.ipynb")
                    page.goto(f"http://127.0.0.1:{port}/lab/tree/notebooks/try.ipynb?token={token}")

                yield page, open_notebook
        finally:
            server.terminate()


def get_saved_outputs(view, monkeypatch):
    """Return the outputs that a notebook file stores for an explorer."""
    from IPython.core.formatters import DisplayFormatter

    displayed = []
    monkeypatch.setattr(widget_utilities, "display", displayed.append)
    view._ipython_display_()
    return [new_output("display_data", DisplayFormatter().format(each)[0]) for each in displayed]


def test_in_jupyterlab_links_open_and_the_explorer_measures_and_continues(
    llama, markup_trace, jupyterlab_page, monkeypatch
):
    page, open_notebook = jupyterlab_page
    cell = new_code_cell(
        NOTEBOOK,
        outputs=get_saved_outputs(cu.explore(llama, markup_trace, "attricot"), monkeypatch),
    )
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    open_notebook(
        new_notebook(cells=[new_markdown_cell(LINKS), cell], metadata={"kernelspec": kernel})
    )
    effect = cu.remove_steps(llama, markup_trace, [1])
    before, after = format_probability(effect.p_before), format_probability(effect.p_after)
    assert before != after

    static = page.locator(".jp-RenderedHTML", has_text="This is a static view")
    static.wait_for()
    assert all(text in static.inner_text() for text in (*MARKUP_TEXTS, before))

    page.wait_for_function(
        "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    live = page.locator(".jp-OutputArea-output > .widget-vbox")
    live.get_by_label("Step 2", exact=True).uncheck()
    live.get_by_text("Step 2 removed").wait_for()
    cells = live.locator("tr", has_text="P(answer)").locator("td").all_inner_texts()
    assert cells == ["P(answer)", before, after]

    live.get_by_role("button", name="Continue from here").click()
    (total,) = measure_total_effects(llama, [Edit(markup_trace, [1])], GREEDY)
    columns = live.locator("details[open] td")
    columns.first.wait_for()
    assert columns.all_text_contents() == [MARKUP_RESPONSE, total.continuations[0].response]
    assert "Then $x$" in "".join(columns.locator("del").all_text_contents())
    for button in live.get_by_role("button").all():
        assert button.evaluate("button => button.scrollWidth <= button.clientWidth")

    editor = live.locator(".widget-text input")
    editor.fill(f"{SCRIPT} $z$")
    editor.press("Enter")
    live.get_by_text(f"{SCRIPT} $z$ (edited)").wait_for()
    chain = page.locator(".jp-RenderedHTML", has_text="attricot, scored by").first
    for view in (live, chain):
        assert all(text in view.inner_text() for text in MARKUP_TEXTS[1:])
    assert SCRIPT in chain.inner_text() and page.title() != "ran"
    assert page.locator("mjx-container").count() == 0
    assert not page.get_by_text("This is a static view").is_visible()

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.get_by_text("This is a static view").wait_for()
    assert not live.is_visible()

    assert page.get_by_alt_text("The drawing").evaluate("image => image.naturalWidth") > 0
    page.get_by_role("link", name="the term").click()
    expect(page.get_by_role("heading", name="total effect")).to_be_in_viewport(timeout=60_000)
    page.get_by_role("tab", name="try.ipynb").click()
    page.get_by_role("link", name="The assignment").click()
    page.get_by_role("heading", name="Assignment 01").wait_for()
