"""Everything that the rest of the kit knows about each method. It does not import PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

from course_utils.errors import CourseError

Method = str | Callable[..., Any]  # a key of METHODS, or a function of (lm, trace)
INSEQ_PREFIX = "inseq:"
MAX_EXACT_SHAPLEY_STEPS = 10
TYPICAL_PATH_POINTS = 32  # of integrated gradients, when it chooses them


@dataclass(frozen=True)
class Workload:
    """What a method's cost depends on."""

    unit_count: int  # before the last target
    token_count: int  # in those units
    target_weight: float  # the tokens before each target, summed, divided by `token_count`
    options: Mapping[str, Any]
    step_count: int  # before the last target


@dataclass(frozen=True)
class MethodEntry:
    function_path: str  # "module.function" in methods/, imported on first use: Inseq takes seconds
    estimate_passes: Callable[[Workload], float] | None = None  # None if it never runs the model
    options: Mapping[str, Any] = field(default_factory=dict)  # passed to the function
    needs_gradients: bool = False
    is_batched: bool = False  # if so, it takes lists of traces and targets, and returns a list
    is_answer_only: bool = False  # whether the answer is its only possible target
    shares_work_across_targets: bool = False  # whether all targets cost about as much as one
    is_costly_per_target: bool = False  # if so, a trial scores only the answer by default
    control_label: str | None = None  # for a control, the step that it selects

    @property
    def is_control(self) -> bool:
        return self.control_label is not None


def estimate_deletion_passes(work: Workload) -> float:
    """The tokens before a deleted unit are shared, so a deletion costs half a pass on average."""
    return (work.unit_count + 2 * work.options.get("bernoulli", 0)) / 2


def estimate_gradient_passes(work: Workload) -> float:
    point_count = work.options.get("steps", work.options.get("samples", 1)) or TYPICAL_PATH_POINTS
    return 2 * work.target_weight * point_count


def estimate_shapley_passes(work: Workload) -> float:
    """All subsets form a binary tree of steps. Sampled ones hold half the steps, and share few."""
    count = work.step_count
    if count <= MAX_EXACT_SHAPLEY_STEPS:
        return 1 + 1.5 * 2**count / max(work.unit_count, 1)
    return 1 + work.options["samples"] * count**2 / work.unit_count * (1 + work.target_weight) / 5


def estimate_rollout_passes(work: Workload) -> float:
    """A rollout and its control each regenerate half of the chain on average."""
    return work.unit_count * (work.options["samples"] if work.options["temperature"] else 1)


METHODS = {
    "attricot": MethodEntry(
        "attricot.compute_attricot",
        estimate_deletion_passes,
        is_batched=True,
        shares_work_across_targets=True,
    ),
    "attricot-2x": MethodEntry(
        "attricot.compute_attricot",
        lambda work: work.unit_count * 7 / 6,
        options={"pairs": True},
        is_batched=True,
        shares_work_across_targets=True,
    ),
    "attricot-guided": MethodEntry(
        "guided.compute_guided_attricot",
        lambda work: work.unit_count * (1 + work.target_weight) / 2,
    ),
    "attricot-screened": MethodEntry(
        "screened.compute_screened_attricot",
        lambda work: 1 + min(1, work.options["budget"]) * work.unit_count / 2,
        is_answer_only=True,
    ),
    "flow": MethodEntry(
        "flow.compute_flow",
        estimate_deletion_passes,
        is_batched=True,
        shares_work_across_targets=True,
    ),
    "shapley": MethodEntry(
        "shapley.compute_shapley", estimate_shapley_passes, is_costly_per_target=True
    ),
    "total-effect": MethodEntry(
        "counterfactuals.compute_total_effect", estimate_rollout_passes, is_answer_only=True
    ),
    "corruption": MethodEntry(
        "counterfactuals.compute_corruption", estimate_rollout_passes, is_answer_only=True
    ),
    "resampling": MethodEntry(
        "counterfactuals.compute_resampling",
        lambda work: estimate_rollout_passes(work) / 2,
        is_answer_only=True,
    ),
    "early-answering": MethodEntry(
        "counterfactuals.compute_early_answering", lambda work: 2, is_answer_only=True
    ),
    "saliency": MethodEntry(
        "gradients.compute_saliency", estimate_gradient_passes, needs_gradients=True
    ),
    "input-x-gradient": MethodEntry(
        "gradients.compute_input_x_gradient", estimate_gradient_passes, needs_gradients=True
    ),
    "integrated-gradients": MethodEntry(
        "gradients.compute_integrated_gradients",
        estimate_gradient_passes,
        needs_gradients=True,
        is_costly_per_target=True,
    ),
    "attention": MethodEntry("attention.compute_attention", lambda work: 2),
    "occlusion": MethodEntry(
        "occlusion.compute_occlusion",
        lambda work: work.target_weight * work.token_count / 2,
        is_costly_per_target=True,
    ),
    "thought-anchors": MethodEntry(
        "thought_anchors.compute_thought_anchors",
        estimate_deletion_passes,
        shares_work_across_targets=True,
    ),
    "context-cite": MethodEntry(
        "context_cite.compute_context_cite",
        lambda work: work.target_weight * work.options["ablations"] / 2,
    ),
    "prompting": MethodEntry(
        "prompting.ask_model_for_ranking", lambda work: 1 + work.target_weight
    ),
    "random": MethodEntry(
        "controls.draw_random_scores",
        shares_work_across_targets=True,
        control_label="a random step",
    ),
    "recency": MethodEntry(
        "controls.compute_recency", shares_work_across_targets=True, control_label="the last step"
    ),
}
CONTROL_LABELS = {
    name: entry.control_label for name, entry in METHODS.items() if entry.control_label
}

# Inseq's methods, by Inseq's own names.
INSEQ_METHODS = {
    "attention": METHODS["attention"],
    "saliency": METHODS["saliency"],
    "input_x_gradient": METHODS["input-x-gradient"],
    "integrated_gradients": replace(METHODS["integrated-gradients"], options={"steps": 50}),
    "occlusion": replace(
        METHODS["occlusion"],
        estimate_passes=lambda work: work.target_weight * work.token_count,
        options={"engine": "inseq"},
    ),
    "deeplift": replace(METHODS["saliency"], function_path="inseq_methods.compute_deeplift"),
    "gradient_shap": replace(
        METHODS["integrated-gradients"], function_path="inseq_methods.compute_gradient_shap"
    ),
    "sequential_integrated_gradients": replace(
        METHODS["integrated-gradients"],
        function_path="inseq_methods.compute_sequential_gradients",
        estimate_passes=lambda work: estimate_gradient_passes(work) * work.token_count,
    ),
    "layer_deeplift": replace(
        METHODS["saliency"], function_path="inseq_methods.compute_layer_deeplift"
    ),
    "layer_gradient_x_activation": replace(
        METHODS["saliency"], function_path="inseq_methods.compute_layer_activation"
    ),
    "layer_integrated_gradients": replace(
        METHODS["integrated-gradients"],
        function_path="inseq_methods.compute_layer_gradients",
        options={"steps": 50},
    ),
}
INSEQ_REFUSAL_REASONS = {
    "discretized_integrated_gradients": "it builds a nearest-neighbour graph of the whole "
    "vocabulary, and caches it with pickle, which can run code. Use integrated-gradients",
    "dummy": "it is a placeholder that computes no scores. Use random for a control",
    "lime": "it fills a masked token's embedding with the unknown token's id, which Qwen does not "
    "have, and fits a coefficient for every embedding dimension. Use context-cite",
    "reagent": "it downloads NLTK's tagger, and explains only the next token. Use occlusion",
    "value_zeroing": "it compares hidden states, and has no target to attribute. It also edits the "
    "attention's variables through sys.settrace. Use thought-anchors",
}


def get_method_name(method: Method) -> str:
    if isinstance(method, partial):
        return get_method_name(method.func)
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def get_method_entry(method: Method) -> MethodEntry | None:
    """Return a built-in method's entry, or None for a user's function."""
    if not isinstance(method, str):
        return None
    table = INSEQ_METHODS if method.startswith(INSEQ_PREFIX) else METHODS
    return table.get(method.removeprefix(INSEQ_PREFIX))


def describe_unavailable_method(method: object) -> str:
    if not (isinstance(method, str) and method.startswith(INSEQ_PREFIX)):
        return f"Unknown method {method!r}. Choose from {', '.join(METHODS)}, or inseq:NAME."
    if reason := INSEQ_REFUSAL_REASONS.get(method.removeprefix(INSEQ_PREFIX)):
        return f"{method} is not supported: {reason}."
    return f"Unknown method {method!r}. After inseq:, choose from {', '.join(INSEQ_METHODS)}."


def load_method(method: Method) -> Callable[..., Any]:
    """Return the function that computes a method's scores."""
    if callable(method):
        return method
    if (entry := get_method_entry(method)) is None:
        raise CourseError(describe_unavailable_method(method))
    module_name, function_name = entry.function_path.split(".")
    module = import_module(f"{__package__}.methods.{module_name}")
    return partial(getattr(module, function_name), **entry.options)
