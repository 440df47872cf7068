"""`attribute`, the entry point for every method."""

import inspect
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from course_utils.attribution.contrast import is_contrastive
from course_utils.attribution.cost import MAX_TOKENS, compute_workload_size, validate_cost
from course_utils.attribution.registry import Method, get_method_entry, get_method_name, load_method
from course_utils.attribution.result import Attribution, Scores, build_causal_mask
from course_utils.errors import CourseError, reject_unknown_options
from course_utils.models.language_model import LanguageModel
from course_utils.models.threads import limit_threads
from course_utils.progress import track_progress
from course_utils.scoring.units import Targets, resolve_targets
from course_utils.traces.lists import list_traces, name_trace_in_errors
from course_utils.traces.tokens import Tokens, tokenize
from course_utils.traces.trace import Trace


class Options(TypedDict, total=False):
    """The keywords of `attribute`, for its overloads."""

    max_tokens: int | None
    seed: int | None
    pairs: bool | None
    bernoulli: int | None
    keep: float | None
    l1: float | None
    blank: bool | None
    question: bool | None
    budget: float | None
    ablations: int | None
    samples: int | None
    temperature: float | None
    pool: Literal["sum", "mean", "max"] | None
    contrast: str | bool | None
    baseline: str | None
    steps: int | None
    engine: Literal["scorer", "inseq"] | None


@overload
def attribute(
    lm: LanguageModel,
    trace: Trace,
    method: Method = ...,
    targets: Targets | None = ...,
    **options: Unpack[Options],
) -> Attribution: ...
@overload
def attribute(
    lm: LanguageModel,
    trace: Sequence[Trace],
    method: Method = ...,
    targets: Targets | None = ...,
    **options: Unpack[Options],
) -> list[Attribution]: ...
@reject_unknown_options
def attribute(
    lm: LanguageModel,
    trace: Trace | Sequence[Trace],
    method: Method = "attricot",
    targets: Targets | None = None,
    *,
    max_tokens: int | None = MAX_TOKENS,
    seed: int | None = None,
    pairs: bool | None = None,
    bernoulli: int | None = None,
    keep: float | None = None,
    l1: float | None = None,
    blank: bool | None = None,
    question: bool | None = None,
    budget: float | None = None,
    ablations: int | None = None,
    samples: int | None = None,
    temperature: float | None = None,
    pool: Literal["sum", "mean", "max"] | None = None,
    contrast: str | bool | None = None,
    baseline: str | None = None,
    steps: int | None = None,
    engine: Literal["scorer", "inseq"] | None = None,
) -> Attribution | list[Attribution]:
    """Score the effect of every unit on each target.

    Each option from `seed` on belongs to some methods only. None selects the method's default.

    Args:
        lm: The model to attribute.
        trace: The trace to attribute, or a list of traces. AttriCoT runs a list in shared passes.
        method: A name in `METHODS`, "inseq:NAME", or a function of `(lm, trace)`. The function
            returns a score for the answer from each step or each of the S+T units, an [S+T, T]
            matrix, or an `Attribution`.
        targets: "all", "answer", or indices among the T output units. By default, all that the
            method can score.
        max_tokens: A method that would run more tokens is rejected. None removes the limit.
        seed: The seed of a method that draws masks, samples or scores (0).
        pairs: AttriCoT: add as many leave-two-out masks as there are leave-one-out masks.
        bernoulli: AttriCoT: the number of random masks to add (0).
        keep: AttriCoT: the probability that a random mask keeps a unit (0.8).
        l1: AttriCoT (0) and context-cite (0.01): the Lasso penalty.
        blank: AttriCoT: replace a unit with underscores instead of deleting it.
        question: AttriCoT and attricot-screened: False scores only the steps, for less than half
            the work.
        budget: attricot-guided (2) and attricot-screened (0.25): the evaluations for each target,
            per source unit.
        ablations: context-cite: the number of random masks (32).
        samples: total-effect, corruption and resampling: the continuations for each step (8).
            shapley: the random orders, above 10 steps (32). inseq:gradient_shap: the points (32).
        temperature: total-effect, corruption and resampling: the sampling temperature (0.7).
        pool: Token methods: how token scores combine into a unit's score ("sum").
        contrast: Methods that delete units, gradients and occlusion: another answer, or True for
            the other of two options. The target becomes log P(answer) − log P(other answer).
        baseline: integrated-gradients and occlusion: the replacement token ("_").
        steps: integrated-gradients: a fixed number of points on the path. By default, points are
            added until the scores converge.
        engine: occlusion: "scorer" (the default), or "inseq", which is slower and unsigned.

    Returns:
        The matrix of scores, with its cost, or a list of them. The cost of shared passes is divided
        among the traces in proportion to their estimated work.

    Raises:
        CourseError: If the method, a target or an option is invalid, the trace lacks a required
            answer, or the cost exceeds `max_tokens`, the memory or the model's context.
    """
    arguments = dict(locals())
    options = {key: arguments[key] for key in METHOD_OPTIONS if arguments[key] is not None}
    validate_method_options(method, options)
    traces, jobs = list_traces(trace), []
    for index, each in enumerate(traces):  # all are validated before the first forward pass
        with name_trace_in_errors(index, len(traces)):
            jobs.append(plan_job(lm, each, method, targets, options, max_tokens))
    entry = get_method_entry(method)
    results: list[Attribution] = []
    batches = [jobs] if jobs and entry and entry.is_batched else [[job] for job in jobs]
    with limit_threads():
        for batch in track_progress(batches, "Attributing", len(batches), "traces"):
            results += run_jobs(lm, batch, method, options)
    return results[0] if isinstance(trace, Trace) else results


@dataclass(frozen=True)
class Job:
    """A validated request to attribute one trace."""

    trace: Trace
    columns: list[int]
    tokens: Tokens
    estimated_tokens: float


def plan_job(
    lm: LanguageModel,
    trace: Trace,
    method: Method,
    targets: Targets | None,
    options: dict[str, Any],
    max_tokens: int | None,
) -> Job:
    name, entry = get_method_name(method), get_method_entry(method)
    has_contrast = is_contrastive(options.get("contrast"))
    is_answer_only = has_contrast or bool(entry and entry.is_answer_only)
    default_targets: Targets = "answer" if is_answer_only else "all"
    columns = resolve_targets(trace, default_targets if targets is None else targets)
    if is_answer_only and columns != resolve_targets(trace, "answer"):
        subject = "contrast" if has_contrast else name
        raise CourseError(f'{subject} supports only targets="answer", got {targets!r}.')

    tokens, estimated_tokens = tokenize(lm, trace), 0.0
    if entry and entry.estimate_passes:
        lm.validate_context_length(len(tokens))
        parameters = inspect.signature(load_method(method)).parameters
        defaults = {key: parameters[key].default for key in parameters if key in METHOD_OPTIONS}
        target_units = [trace.n_inputs + column for column in columns]
        work = compute_workload_size(tokens, target_units, defaults | options)
        validate_cost(lm, name, work, max_tokens)
        estimated_tokens = entry.estimate_passes(work) * work.token_count
    return Job(trace, columns, tokens, estimated_tokens)


def run_jobs(
    lm: LanguageModel, jobs: list[Job], method: Method, options: dict[str, Any]
) -> Iterator[Attribution]:
    """Call the method once: on all `jobs` if it is batched, and else on the only one."""
    name, function, entry = get_method_name(method), load_method(method), get_method_entry(method)
    tokens_before, start_time = lm.tokens_run, time.perf_counter()
    if entry and entry.is_batched:
        outputs = function(lm, [j.trace for j in jobs], [j.columns for j in jobs], **options)
    elif "targets" in inspect.signature(function).parameters:
        outputs = [function(lm, jobs[0].trace, targets=jobs[0].columns, **options)]
    else:
        outputs = [function(lm, jobs[0].trace, **options)]
    seconds, tokens_run = time.perf_counter() - start_time, lm.tokens_run - tokens_before

    # Rounding the running total keeps the sum of the token counts exact.
    cumulative_work = np.cumsum([0, *(max(1, job.estimated_tokens) for job in jobs)])
    cost_bounds = pairwise((cumulative_work / cumulative_work[-1]).tolist())
    for job, output, (low, high) in zip(jobs, outputs, cost_bounds, strict=True):
        scores, columns = convert_method_output(name, job.trace, output, job.columns)
        matrix = np.where(build_causal_mask(job.trace, columns), scores.matrix, 0.0)
        if not np.isfinite(matrix).all():
            raise CourseError(f"{name} returned a score that is NaN or infinite.")
        yield Attribution(
            method=name,
            model=lm.name,
            trace=job.trace,
            targets=columns,
            matrix=matrix,
            tokens_run=round(high * tokens_run) - round(low * tokens_run),
            seconds=(high - low) * seconds,
            token_scores=scores.token_scores,
            details=scores.details,
            tokens=job.tokens,
        )


ATTRIBUTE_OPTIONS = [
    name
    for name, parameter in inspect.signature(attribute).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
]
METHOD_OPTIONS = [name for name in ATTRIBUTE_OPTIONS if name != "max_tokens"]
RESERVED_PARAMETERS = ("lm", "trace", "traces", "targets")  # `attribute` supplies these


def validate_method_options(method: Method, option_names: Iterable[str]) -> None:
    """Raise CourseError unless `method` exists and accepts every option in `option_names`."""
    parameters = inspect.signature(load_method(method)).parameters
    valid_names = [key for key in (*parameters, "max_tokens") if key not in RESERVED_PARAMETERS]
    takes_any_option = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for key in option_names:
        if key in RESERVED_PARAMETERS or not (takes_any_option or key in valid_names):
            raise CourseError(
                f"{get_method_name(method)} has no option {key!r}. Its options are {valid_names}."
            )


def convert_method_output(
    name: str, trace: Trace, output: Any, columns: list[int]
) -> tuple[Scores, list[int]]:
    """Return a method's output as `Scores`, and the targets that its columns are for."""
    if isinstance(output, Scores):
        return output, columns
    if isinstance(output, Attribution):
        columns = [target for target in columns if target in output.targets] or output.targets
        matrix = output.matrix[:, [output.targets.index(target) for target in columns]]
        return Scores(matrix, details=output.coverage), columns
    scores = np.asarray(output.tolist() if hasattr(output, "tolist") else output, dtype=float)
    if scores.shape == (trace.n_units, trace.n_outputs):
        return Scores(scores[:, columns]), columns
    if scores.shape == (trace.n_units, len(columns)):
        return Scores(scores), columns
    if scores.shape == (len(trace.steps),):
        padded = np.pad(scores, (trace.n_inputs, 1))[:, None]
        return Scores(padded, details={"question": False}), resolve_targets(trace, "answer")
    if scores.shape == (trace.n_units,):
        return Scores(scores[:, None]), resolve_targets(trace, "answer")
    raise CourseError(
        f"{name} returned the shape {scores.shape}. Return a score for each of the "
        f"{len(trace.steps)} steps or {trace.n_units} units, or a matrix of "
        f"[{trace.n_units}, {trace.n_outputs}]."
    )
