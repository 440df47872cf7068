"""The explorer: a widget that removes or edits steps, and measures or regenerates what follows.

It uses only the API that ipywidgets 7.7 (Colab's version) and 8 share. A widget's `description` is
parsed as HTML or LaTeX, so text from users and models goes only into escaped templates, dropdown
options and text values.
"""

from collections.abc import Callable, Sequence

import ipywidgets as widgets

from course_utils.attribution.attribute import attribute
from course_utils.attribution.registry import METHODS, Method, get_method_name, load_method
from course_utils.attribution.result import Attribution
from course_utils.display.graphemes import truncate_text
from course_utils.display.html.cards import render_card
from course_utils.display.html.chain import render_chain_rows
from course_utils.display.html.effects import render_effect
from course_utils.display.shading import (
    ChainRow,
    build_scored_rows,
    build_unscored_rows,
    describe_color_scale,
)
from course_utils.display.widget_utilities import (
    create_button,
    create_dropdown,
    create_wrapping_row,
    display_with_fallback,
    show_progress_and_errors,
)
from course_utils.errors import CourseError
from course_utils.generation.continuation import GREEDY
from course_utils.interventions.edits import Edit, measure_edit_effects
from course_utils.interventions.effect import Effect
from course_utils.interventions.total import measure_total_effects
from course_utils.models.language_model import LanguageModel
from course_utils.templating import render_template
from course_utils.traces.trace import Trace


def explore(
    lm: LanguageModel,
    traces: Trace | Sequence[Trace],
    methods: Method | Sequence[Method] = ("attricot", "saliency", "attention"),
) -> "Explorer":
    """Create a widget for removing and editing steps. Make this call a cell's last line.

    Its button "Continue from here" lets the model write the rest of the changed chain.

    Args:
        lm: The model that scores.
        traces: The trace, or the traces to choose from.
        methods: The attribution methods to choose from, as names or functions. Each runs when it
            is first selected.

    Returns:
        The explorer, which a notebook displays.

    Raises:
        CourseError: If `traces` or `methods` is empty, or has a value that is not a trace or a
            known method.
    """
    traces = [traces] if isinstance(traces, Trace) else list(traces)
    methods = [methods] if isinstance(methods, str) or callable(methods) else list(methods)
    if not traces or not all(isinstance(trace, Trace) for trace in traces):
        raise CourseError("traces must be one or more traces, such as cu.generate returns.")
    if not methods:
        raise CourseError('methods is empty. Pass at least one, such as "attricot".')
    for method in methods:
        if method not in METHODS:
            load_method(method)  # raises for an unknown name
    return Explorer(lm, traces, methods)


class Explorer:
    """The widget that `explore` returns.

    Attributes:
        effect: The direct effect of the current removals and edits, or None if measuring failed.
        total_effect: The result of "Continue from here", with the new chain in `continuations`,
            or None if that has not run since the last change.
        widget: The root ipywidgets container.
    """

    def __init__(self, lm: LanguageModel, traces: list[Trace], methods: list[Method]) -> None:
        self.lm, self.traces, self.methods = lm, traces, methods
        # By the indices of the trace, the method and the target.
        self.attribution_cache: dict[tuple[int, int, int], Attribution] = {}
        self.effect: Effect | None = None
        self.total_effect: Effect | None = None
        self.edits: dict[int, str] = {}
        self.step_checkboxes: list[widgets.Checkbox] = []
        self.row_outputs: list[widgets.HTML] = []
        self.rows: list[ChainRow] = []
        self.is_updating = False

        trace_labels = [format_trace_label(index, trace) for index, trace in enumerate(traces)]
        self.trace_dropdown = create_dropdown("Trace", trace_labels, width="95%")
        self.trace_dropdown.value = next(
            (index for index, trace in enumerate(traces) if trace.answer is not None), 0
        )
        self.method_dropdown = create_dropdown("Method", list(map(get_method_name, methods)))
        self.target_dropdown = create_dropdown("Target", [])
        self.step_dropdown = create_dropdown("Edit", [], width="190px")
        self.editor = widgets.Text(
            continuous_update=False, layout={"flex": "1 1 240px", "width": "auto"}
        )
        self.reset_button = create_button("Restore all")
        self.continue_button = create_button("Continue from here")
        self.continuation_output = widgets.HTML()
        self.effect_output, self.caption_output = widgets.HTML(), widgets.HTML()
        self.chain_grid = widgets.GridBox(
            layout={
                "grid_template_columns": "90px 1fr",
                "grid_auto_rows": "max-content",
                "max_height": "460px",
                "overflow": "auto",
            }
        )
        children = [
            self.trace_dropdown,
            create_wrapping_row(self.method_dropdown, self.target_dropdown, self.reset_button),
            self.chain_grid,
            self.caption_output,
            create_wrapping_row(self.step_dropdown, self.editor, self.continue_button),
            self.effect_output,
            self.continuation_output,
        ]
        self.widget = widgets.VBox(children, layout={"max_width": "900px"})

        self._observe_value(self.trace_dropdown, self._load_trace)
        self._observe_value(self.method_dropdown, self._update_attribution)
        self._observe_value(self.target_dropdown, self._update_attribution)
        self._observe_value(self.step_dropdown, self._update_editor)
        self._observe_value(self.editor, self._apply_edit)
        self.reset_button.on_click(lambda _: self._run_handler_and_redraw(self._reset_steps))
        self.continue_button.on_click(lambda _: self._run_handler_and_redraw(self._continue_chain))
        self._run_handler_and_redraw(self._load_trace)

    @property
    def trace(self) -> Trace:
        """The selected trace, without edits."""
        return self.traces[self.trace_dropdown.value]

    @property
    def removed_steps(self) -> list[int]:
        """The indices of the steps whose checkbox is cleared."""
        return [index for index, checkbox in enumerate(self.step_checkboxes) if not checkbox.value]

    def _build_edit(self) -> Edit:
        return Edit(self.trace, self.removed_steps, dict(self.edits), keep_labels=False)

    def _observe_value(self, widget: widgets.Widget, handler: Callable[[], None]) -> None:
        widget.observe(lambda _: self._run_handler_and_redraw(handler), "value")

    def _run_handler_and_redraw(self, handler: Callable[[], None]) -> None:
        """Run `handler` and redraw, ignoring the change events that it causes itself."""
        if self.is_updating:
            return
        self.is_updating = True
        try:
            handler()
        finally:
            self.is_updating = False
            self._render_rows()

    def _load_trace(self) -> None:
        step_names = [f"Step {index + 1}" for index in range(len(self.trace.steps))]
        target_names = step_names + ["Answer"] * (self.trace.answer is not None)
        for dropdown, names in (
            (self.target_dropdown, target_names),
            (self.step_dropdown, step_names),
        ):
            dropdown.options = [(name, index) for index, name in enumerate(names)]
            dropdown.value = len(names) - 1 if names else None
        self.editor.disabled = self.continue_button.disabled = not step_names
        self.caption_output.value = ""
        self._rebuild_chain_grid(step_names)
        self._reset_steps()
        self._update_attribution()

    def _rebuild_chain_grid(self, step_names: list[str]) -> None:
        for child in self.chain_grid.children:
            child.close()
        layout = widgets.Layout(margin="0", width="auto", min_width="0")
        self.step_checkboxes = [
            widgets.Checkbox(True, description=name, indent=False, layout=layout)
            for name in step_names
        ]
        self.rows = build_unscored_rows(self.trace)
        self.row_outputs = [widgets.HTML(layout=layout) for _ in self.rows]
        cells = []
        for row, output in zip(self.rows, self.row_outputs, strict=True):
            if row.step_index is None:
                cells += [widgets.Label(row.name, layout=layout), output]
            else:
                cells += [self.step_checkboxes[row.step_index], output]
        self.chain_grid.children = cells
        for checkbox in self.step_checkboxes:
            self._observe_value(checkbox, self._update_effect)

    def _reset_steps(self) -> None:
        self.edits = {}
        for checkbox in self.step_checkboxes:
            checkbox.value = True
        self._update_editor()
        self._update_effect()

    def _update_editor(self) -> None:
        if (index := self.step_dropdown.value) is None:
            self.editor.value = ""
        else:
            self.editor.value = self.edits.get(index, self._get_original_text(index))

    def _apply_edit(self) -> None:
        index, text = self.step_dropdown.value, self.editor.value.strip()
        self.edits.pop(index, None)
        if not text:
            self.step_checkboxes[index].value = False
        elif text != self._get_original_text(index):
            self.edits[index], self.step_checkboxes[index].value = text, True
        self._update_editor()
        self._update_effect()

    def _update_effect(self) -> None:
        self.effect = self.total_effect = None
        self.continuation_output.value = ""
        with show_progress_and_errors(self.effect_output, "Change a step to measure again."):
            (self.effect,) = measure_edit_effects(self.lm, [self._build_edit()])
            self.effect_output.value = render_effect(self.effect)

    def _continue_chain(self) -> None:
        self.total_effect = None
        with show_progress_and_errors(self.continuation_output, "Press the button to try again."):
            if not (edit := self._build_edit()).steps:
                raise CourseError("Edit or untick a step first. The model then writes the rest.")
            (self.total_effect,) = measure_total_effects(self.lm, [edit], GREEDY)
            self.continuation_output.value = render_card(
                f"The model wrote everything after step {edit.steps[-1] + 1} again, with greedy "
                "decoding. This is the total effect. The table above is the direct effect."
            ) + render_effect(self.total_effect)

    def _update_attribution(self) -> None:
        self.rows = build_unscored_rows(self.trace)
        with show_progress_and_errors(self.caption_output, "Choose a method or a target."):
            method_index, target_index = self.method_dropdown.value, self.target_dropdown.value or 0
            cache_key = self.trace_dropdown.value, method_index, target_index
            if cache_key not in self.attribution_cache:
                self.attribution_cache[cache_key] = attribute(
                    self.lm, self.trace, self.methods[method_index], [target_index]
                )
            self.rows = build_scored_rows(self.attribution_cache[cache_key], target_index)
            self.caption_output.value = render_card(
                f"Shaded by {self.method_dropdown.label}, for the chain as it was written. "
                f"{describe_color_scale(self.rows)} "
                "Untick a step to remove it, or edit it and press Enter."
            )

    def _render_rows(self) -> None:
        removed_steps = self.removed_steps
        for row, output in zip(self.rows, self.row_outputs, strict=True):
            output.value = render_template(
                "display/html/templates/explorer_row.html",
                row=row,
                is_removed=row.step_index in removed_steps,
                edited_text=None if row.step_index is None else self.edits.get(row.step_index),
            )

    def _get_original_text(self, step_index: int) -> str:
        """Return the unedited step on one line, as the editor shows it."""
        return " ".join(self.trace.steps[step_index].splitlines())

    def _ipython_display_(self) -> None:
        caption = f"{self.method_dropdown.label}. {describe_color_scale(self.rows)}"
        static_html = render_chain_rows(self.rows, caption) + self.effect_output.value
        display_with_fallback(self.widget, static_html)


def format_trace_label(index: int, trace: Trace) -> str:
    outcome = {True: " (right)", False: " (wrong)", None: ""}[trace.correct]
    if trace.answer is None:
        outcome = " (no answer)"
    return f"{index}{outcome}: {truncate_text(trace.question, 90)}"
