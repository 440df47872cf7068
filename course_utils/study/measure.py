"""Evaluate a study's problems, a group at a time. docs/studies.md describes the record."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

from course_utils.analysis.records import (
    CORE_METHODS,
    FORMAT_VERSION,
    PRIMARY_METHOD,
    ChainFields,
    EffectRecord,
    Fingerprint,
    MethodRecord,
    Record,
)
from course_utils.attribution.attribute import attribute
from course_utils.attribution.result import Attribution
from course_utils.interventions.direct import build_contexts, measure_direct_effects_batch
from course_utils.interventions.effect import Effect
from course_utils.models.language_model import LanguageModel
from course_utils.problems.problem import Problem
from course_utils.scoring.answer import AnswerSlot, build_direct_request
from course_utils.scoring.grouping import split_into_groups
from course_utils.scoring.queries import Ids
from course_utils.scoring.value_probability import compute_value_probabilities
from course_utils.study.chains import Chain, restore_trace
from course_utils.study.isolation import format_error, isolate_errors
from course_utils.study.methods import MethodSpec
from course_utils.study.trial import (
    attribute_with_cold_cache,
    build_trial_records,
    complete_stored_trials,
    is_trial_complete,
    list_trial_removals,
)
from course_utils.traces.tokens import count_chain_tokens
from course_utils.traces.trace import Trace

MAX_GROUP_SIZE = 16  # enough problems to fill the passes, and few to repeat after an interrupt
Results = dict[str, Attribution]  # by method name


def create_record(lm: LanguageModel, index: int, problem: Problem, digests: Fingerprint) -> Record:
    return {
        "version": FORMAT_VERSION,
        "id": problem.id,
        "index": index,
        "model": lm.name,
        "question": problem.question,
        "gold": problem.answer,
        "digests": digests,
        "error": None,
    }


@dataclass(eq=False)
class Task:
    """A problem's record, and the methods that it lacks."""

    record: Record
    problem: Problem
    trace: Trace
    methods: dict[str, MethodSpec]
    contexts: list[Ids]  # those that leave-one-out runs, and the flips reuse


def evaluate_problems(
    lm: LanguageModel,
    pending: Iterable[tuple[Record, Problem, Chain | Exception | None]],
    methods: dict[str, MethodSpec],
    is_trial: bool,
) -> Iterator[Record]:
    """Yield each record with its new chain, if it has one, and the missing methods.

    A trial takes one problem at a time, since it measures each method's cost from a cold cache.
    """
    prepared = (prepare_task(lm, *item, methods, is_trial) for item in pending)
    for group in split_into_groups(
        lm,
        prepared,
        get_sequences=lambda item: item.contexts if isinstance(item, Task) else [],
        max_size=1 if is_trial else MAX_GROUP_SIZE,
    ):
        tasks = [item for item in group if isinstance(item, Task)]
        for task, error in isolate_errors(partial(run_tasks, lm, is_trial=is_trial), tasks):
            if error:
                task.record["error"] = format_error(error)
        yield from (item.record if isinstance(item, Task) else item for item in group)


def prepare_task(
    lm: LanguageModel,
    record: Record,
    problem: Problem,
    chain: Chain | Exception | None,
    methods: dict[str, MethodSpec],
    is_trial: bool,
) -> Task | Record:
    """Add the chain to the record. Return the record itself if there is nothing to measure."""
    record["error"] = None
    try:
        if isinstance(chain, Exception):
            raise chain
        if chain:
            record = {**record, **build_chain_fields(lm, chain)}
        if missing := find_missing_methods(record, methods, is_trial):
            trace = restore_trace(lm, record)
            removals = [[], *([step] for step in range(len(trace.steps)))]
            contexts = build_contexts(AnswerSlot.from_trace(lm, trace), removals)
            return Task(record, problem, trace, missing, contexts)
    except Exception as error:  # one problem must not stop the rest
        record["error"] = format_error(error)
    return record


def run_tasks(lm: LanguageModel, tasks: list[Task], is_trial: bool) -> list[tuple[Task, None]]:
    """The results go into each task's record."""
    results = [attribute_for_trial(lm, tasks[0])] if is_trial else attribute_core(lm, tasks)
    if any(results):
        add_method_records(lm, tasks, results, is_trial)
    return [(task, None) for task in tasks]


def build_chain_fields(lm: LanguageModel, chain: Chain) -> ChainFields:
    trace, direct = chain.trace, chain.direct
    return {
        "answer": trace.answer,
        "no_answer_reason": trace.no_answer_reason,
        "correct": trace.correct,
        "cut_off": trace.cut_off,
        "forced": trace.forced,
        "n_steps": len(trace.steps),
        "n_tokens": count_chain_tokens(lm, trace),
        "direct": None
        if direct is None
        else {"response": direct.response, "answer": direct.answer, "correct": direct.correct},
        "p_cot": None,
        "p_no_cot": None,
        "methods": {},
        "trace": trace.to_dict(),
    }


def find_missing_methods(
    record: Record, methods: dict[str, MethodSpec], is_trial: bool
) -> dict[str, MethodSpec]:
    if record["answer"] is None or not record["n_steps"]:
        return {}
    stored = record["methods"]
    return {
        name: method
        for name, method in methods.items()
        if name not in stored or (is_trial and not is_trial_complete(stored[name], method))
    }


def attribute_core(lm: LanguageModel, tasks: list[Task]) -> list[Results]:
    """The core task removes only steps, and the question's sentences cost the most to delete."""
    results: list[Results] = [{} for _ in tasks]
    for name in CORE_METHODS:
        indices = [index for index, task in enumerate(tasks) if name in task.methods]
        traces = [tasks[index].trace for index in indices]
        batch = attribute(lm, traces, name, question=False if name == PRIMARY_METHOD else None)
        for index, result in zip(indices, batch, strict=True):
            results[index][name] = result
    return results


def attribute_for_trial(lm: LanguageModel, task: Task) -> Results:
    """A method that fails is named in the record's error, and the others are kept."""
    methods = complete_stored_trials(lm, task.trace, task.record, task.methods)
    results, errors = {}, []
    # The primary method runs last, since the evaluation reuses its entries in the scorer's cache.
    for name in sorted(methods, key=lambda name: name == PRIMARY_METHOD):
        try:
            results[name] = attribute_with_cold_cache(lm, task.trace, methods[name])
        except Exception as error:
            if name in CORE_METHODS:
                raise
            errors.append(f"{name}: {format_error(error)}")
    task.record["error"] = " ".join(errors) or None
    return results


def add_method_records(
    lm: LanguageModel, tasks: list[Task], all_results: list[Results], is_trial: bool
) -> None:
    """Remove each method's top step, and store the results. A trial adds its evaluation."""
    items = []
    for task, results in zip(tasks, all_results, strict=True):
        removals = [[result.top_step] for result in results.values()]
        if is_trial:
            removals += [steps for each in results.values() for steps in list_trial_removals(each)]
        items.append((task.trace, removals))
    all_effects = measure_direct_effects_batch(lm, items)
    direct = compute_value_probabilities(lm, [build_direct_request(lm, t.trace) for t in tasks])

    for task, results, effects, p_no_cot in zip(
        tasks, all_results, all_effects, direct, strict=True
    ):
        get_effect = partial(get_effect_record, effects)
        entries = {name: build_method_record(each, get_effect) for name, each in results.items()}
        if is_trial:
            trials = build_trial_records(
                lm, task.trace, task.problem, results, task.methods, get_effect
            )
            for name, trial in trials.items():
                entries[name]["trial"] = trial
        task.record["p_no_cot"], task.record["p_cot"] = float(p_no_cot[0]), effects[0].p_before
        task.record["methods"] |= entries


def build_method_record(
    result: Attribution, get_effect: Callable[[list[int]], EffectRecord]
) -> MethodRecord:
    entry: MethodRecord = {
        "targets": result.targets,
        "matrix": result.matrix.tolist(),
        "covers_question": result.covers_question,
        "tokens_run": result.tokens_run,
        "seconds": result.seconds,
        "top_step": result.top_step,
        "removal": get_effect([result.top_step]),
    }
    if "measured" in result.details:
        entry["measured"] = result.details["measured"]
    return entry


def get_effect_record(effects: list[Effect], steps: list[int]) -> EffectRecord:
    return serialize_effect(next(each for each in effects if each.steps == tuple(sorted(steps))))


def serialize_effect(effect: Effect) -> EffectRecord:
    return cast(EffectRecord, {key: getattr(effect, key) for key in EffectRecord.__annotations__})
