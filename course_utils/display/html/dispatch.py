"""Select the HTML renderer for each type of result."""

from pkgutil import resolve_name

# Classes and renderers are named, not imported: importing Curve loads PyTorch, and importing the
# study tables loads SciPy. Displaying a trace needs neither.
RENDERERS_BY_CLASS_NAME = {
    "Trace": "chain:render_trace",
    "Attribution": "chain:render_attribution",
    "Effect": "effects:render_effect",
    "EarlyAnswers": "effects:render_early_answers",
    "StepValues": "wrong_steps:render_step_values",
    "ErrorLocation": "wrong_steps:render_error_location",
    "ChainTestResults": "cards:render_test_results",
    "Curve": "cards:render_curve",
    "Regeneration": "cards:render_regeneration",
    "Results": "cards:render_study",
    "ComparisonResults": "cards:render_comparison",
}


def render_html(result: object) -> str:
    """Render `result` with the renderer of its class, or of its nearest base class that has one."""
    for result_class in type(result).__mro__:
        if renderer_path := RENDERERS_BY_CLASS_NAME.get(result_class.__name__):
            return resolve_name(f"{__package__}.{renderer_path}")(result)
    raise TypeError(f"{type(result).__name__} has no entry in RENDERERS_BY_CLASS_NAME.")
