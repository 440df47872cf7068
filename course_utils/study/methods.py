"""A study's attribution methods, their options, and the names that their results are stored by."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from course_utils.analysis.records import CORE_METHODS, Fingerprint
from course_utils.attribution.attribute import ATTRIBUTE_OPTIONS, attribute, validate_method_options
from course_utils.attribution.contrast import is_contrastive
from course_utils.attribution.registry import (
    METHODS,
    Method,
    get_method_entry,
    get_method_name,
    load_method,
)
from course_utils.attribution.result import Attribution
from course_utils.errors import CourseError
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.units import Targets
from course_utils.study.fingerprint import (
    PRIMITIVES,
    fingerprint_callable,
    hash_value,
)
from course_utils.traces.trace import Trace

MethodArgument = Method | tuple[Method, Mapping[str, Any]]


@dataclass(frozen=True)
class MethodSpec:
    method: Method
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The key in a record, such as "saliency" or "saliency(pool='max')"."""
        options = ", ".join(
            f"{key}={repr(value) if type(value) in PRIMITIVES else hash_value(value)[:8]}"
            for key, value in sorted(self.options.items())
        )
        return get_method_name(self.method) + (f"({options})" if options else "")

    @property
    def targets(self) -> Literal["all", "answer"]:
        """The targets that a trial evaluates."""
        entry = get_method_entry(self.method)
        is_costly = entry and entry.is_costly_per_target
        default = "answer" if is_costly or self.is_answer_only else "all"
        return self.options.get("targets", default)

    @property
    def is_answer_only(self) -> bool:
        entry = get_method_entry(self.method)
        return is_contrastive(self.options.get("contrast")) or bool(entry and entry.is_answer_only)

    def run_attribution(
        self, lm: LanguageModel, trace: Trace, targets: Targets | None = None
    ) -> Attribution:
        """Options that `attribute` does not have are bound to the user's function."""
        common = {key: value for key, value in self.options.items() if key in ATTRIBUTE_OPTIONS}
        custom = {
            key: value for key, value in self.options.items() if key not in (*common, "targets")
        }
        method = partial(load_method(self.method), **custom) if custom else self.method
        return attribute(lm, trace, method, targets, **common)

    def compute_fingerprint(self) -> Fingerprint:
        return {} if isinstance(self.method, str) else fingerprint_callable(self.method)


def resolve_methods(methods: Sequence[MethodArgument] | None) -> dict[str, MethodSpec]:
    """Return the core methods and `methods` by name, or raise if one is invalid."""
    if isinstance(methods, Mapping):
        raise CourseError("methods must be a list, such as [('saliency', {'pool': 'max'})].")
    is_single = (
        isinstance(methods, str)
        or is_method_with_options(methods)
        or not isinstance(methods, Iterable)
    )
    arguments: Any = () if methods is None else [methods] if is_single else methods
    specs = {name: MethodSpec(name) for name in CORE_METHODS}
    for argument in arguments:
        spec = parse_method_argument(argument)
        is_reserved = get_method_name(spec.method) in (*METHODS, "<lambda>")
        if callable(spec.method) and (is_reserved or spec.name in specs):
            raise CourseError(
                f"Results are stored by name. Define {spec.name} with def and a unique name."
            )
        specs[spec.name] = spec
    return specs


def is_method_with_options(argument: Any) -> bool:
    is_sequence = isinstance(argument, tuple | list)
    return is_sequence and len(argument) == 2 and isinstance(argument[1], Mapping)


def parse_method_argument(argument: Any) -> MethodSpec:
    pair: Any = argument if is_method_with_options(argument) else (argument, {})
    method, options = pair
    if not (isinstance(method, str) or callable(method)):
        raise CourseError(
            "Each item of methods must be a name, a function, or a pair such as "
            f"('saliency', {{'pool': 'max'}}), got {argument!r}."
        )
    spec = MethodSpec(method, {key: options[key] for key in options if key != "targets"})
    validate_method_options(method, spec.options)
    targets = options.get("targets", spec.targets)
    valid_targets = ["answer"] if spec.is_answer_only else ["all", "answer"]
    if not isinstance(targets, str) or targets not in valid_targets:
        raise CourseError(
            f"In a study, targets for {spec.name} must be one of {valid_targets}, got {targets!r}."
        )
    # The default is left out of the name, so that a method is not stored under two names.
    return spec if targets == spec.targets else MethodSpec(method, dict(options))
