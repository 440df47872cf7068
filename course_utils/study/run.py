"""Run a study, or resume one."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from course_utils.analysis.records import FORMAT_VERSION, Record, Settings
from course_utils.analysis.store import StudyStore
from course_utils.errors import CourseError, reject_unknown_options
from course_utils.generation.continuation import SAMPLES, RolloutOptions
from course_utils.generation.options import GenerationOptions
from course_utils.models.engine import BATCH_SIZE
from course_utils.models.language_model import LanguageModel
from course_utils.problems import ProblemSource, coerce_problems
from course_utils.problems.problem import Problem
from course_utils.progress import show_progress
from course_utils.prompts import Default, Example, Instructions
from course_utils.study.chain_tests.case import ChainTestOptions
from course_utils.study.chain_tests.registry import DEFAULT_TESTS, resolve_tests
from course_utils.study.chain_tests.resumable import ChainTestPlan, add_tests
from course_utils.study.chains import (
    get_chain_source,
    get_studied_problem,
    restore_trace,
    stream_chains,
)
from course_utils.study.drive import flush_drive_on_exit
from course_utils.study.identity import describe_generation, describe_model, fingerprint_problem
from course_utils.study.measure import create_record, evaluate_problems, find_missing_methods
from course_utils.study.methods import MethodArgument, MethodSpec, resolve_methods
from course_utils.study.migration import read_version_1_records
from course_utils.study.results import Study
from course_utils.study.resume import open_study
from course_utils.study.workers import Worker
from course_utils.traces.trace import MAX_UNITS


@reject_unknown_options
def run_study(
    lm: LanguageModel,
    problems: ProblemSource,
    out: str | Path,
    methods: Sequence[MethodArgument] | None = None,
    *,
    tests: Sequence[str] = DEFAULT_TESTS,
    samples: int | None = None,
    written: bool = False,
    style: str | None = None,
    instructions: Instructions = Default.COURSE,
    example: Example = Default.COURSE,
    chain_language: str = "en",
    constrained: bool = True,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    top_k: int | None = None,
    seed: int = 0,
    max_units: int = MAX_UNITS,
    batch_size: int = BATCH_SIZE,
) -> Study:
    """Run the core task on each problem, saving each record, and write the summary and the report.

    Work that is already in `out` is not repeated. A problem that fails is saved with its error.

    Args:
        lm: The model that generates and scores the chains.
        problems: A list of problems or of dicts, a DataFrame, or a `datasets.Dataset`.
        out: The study's directory. It is created if it does not exist.
        methods: Attribution methods to compare with AttriCoT and the controls. Each is a name, a
            function of `(lm, trace)`, or a pair of either and a dict of its options.
        tests: The tests to add to the core task, or [] for none: "corruption", "early-answering",
            "filler", "resampling", "hint", "step-values", "signals", "error-location" and
            "value-drop". docs/counterfactuals.md defines them.
        samples: The number of rollouts, for a test that samples. By default the test's own.
        written: True uses the practice problems' written chains, and generates none.
        style: "steps" or "think". By default "think" for a reasoning model, and else "steps".
        instructions: Replaces the course's instructions. None omits them.
        example: A `(question, response)` pair that replaces the worked example. None omits it.
        chain_language: A language code, or "question" for the language of each question.
        constrained: False generates the chains without a grammar.
        max_new_tokens: The length limit of a chain. The default is as in `generate`.
        temperature: The sampling temperature. The default is as in `generate`.
        top_p: The nucleus size. The default is as in `generate`.
        top_k: The number of tokens that sampling keeps. The default is as in `generate`.
        seed: The sampling seed, which is combined with each problem's id.
        max_units: Adjacent sentences are merged until a chain has at most this many units.
        batch_size: The maximum number of chains that are decoded at once. It changes no result.

    Returns:
        The results for exactly `problems`. Other records in `out` are kept, but not counted.

    Raises:
        CourseError: If an argument is invalid, every problem fails, or `out` can't be written, is
            in use, or holds results from another model, other options or other problems.
    """
    problems = coerce_problems(problems)
    if not problems or len({problem.id for problem in problems}) < len(problems):
        raise CourseError("A study needs at least one problem, and a different id for each.")
    if style == "direct":
        raise CourseError('style must be "steps" or "think". A study always asks directly too.')
    options = GenerationOptions(
        style or ("think" if lm.thinks else "steps"),
        instructions=instructions,
        example=example,
        chain_language=chain_language,
        constrained=constrained,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_p=top_p,
        top_k=top_k,
        seed=seed,
        max_units=max_units,
        batch_size=batch_size,
    )
    source, specs = get_chain_source(problems, written), resolve_methods(methods)
    rollouts = RolloutOptions(SAMPLES if samples is None else samples, seed=seed)
    plan = ChainTestPlan(resolve_tests(tests), ChainTestOptions(rollouts, options), samples)
    settings: Settings = {
        "version": FORMAT_VERSION,
        **describe_model(lm),
        "chains": source,
        **describe_generation(lm, problems[0], options),
        "methods": {name: spec.compute_fingerprint() for name, spec in specs.items()},
    }
    store, worker, is_trial = StudyStore(out), Worker.from_environment(), methods is not None

    with (
        flush_drive_on_exit(store.path),
        open_study(store, worker.rank, lm, problems, options, settings),
    ):
        try:
            shard = {index: problems[index] for index in worker.get_shard(len(problems))}
            evaluate_shard(lm, store, shard, source, options, specs, is_trial)
            records = store.read_records()
            finished = [
                (records[problem.id], get_studied_problem(problem, source))
                for problem in shard.values()
                if is_record_complete(records.get(problem.id), specs, is_trial)
            ]
            add_tests(lm, store, finished, plan)
        except KeyboardInterrupt:
            with store.lock_for_writing():
                Study(store).save()
            raise
        with store.lock_for_writing():
            store.compact_records()
            study = Study(store)
            is_done = (
                r["error"] or (is_record_complete(r, specs, is_trial) and not plan.find_missing(r))
                for r in study.records
            )
            if not study.pending_count and all(is_done):
                study.save()  # so only the last worker to finish waits for the report
    if study.saved and all(r["error"] and not r.get("methods") for r in study.records):
        raise CourseError(f"Every problem failed. The first: {study.records[0]['error']}")
    return study


def is_record_complete(record: Record | None, specs: dict[str, MethodSpec], is_trial: bool) -> bool:
    return (
        record is not None
        and "trace" in record
        and not find_missing_methods(record, specs, is_trial)
    )


def evaluate_shard(
    lm: LanguageModel,
    store: StudyStore,
    shard: dict[int, Problem],
    source: str,
    options: GenerationOptions,
    specs: dict[str, MethodSpec],
    is_trial: bool,
) -> None:
    """Evaluate and save each unfinished problem of `shard`, which maps indices to problems."""
    records, version_1_records = store.compact_records(), read_version_1_records(store)
    pending = {
        index: problem
        for index, problem in shard.items()
        if not is_record_complete(records.get(problem.id), specs, is_trial)
    }
    without_chain = {
        i: problem for i, problem in pending.items() if "trace" not in records.get(problem.id, {})
    }
    version_1_traces = {
        index: restore_trace(lm, version_1_records[problem.id])
        for index, problem in without_chain.items()
        if problem.id in version_1_records
    }
    if version_1_traces:
        print(
            f"Measuring the stored chains again ({len(version_1_traces)}), with the current "
            "definition of the answer's probability. "
            f"The earlier results are in {store.archive_directory}."
        )
    pending_records = chain(
        ((records[p.id], p, None) for index, p in pending.items() if index not in without_chain),
        (
            (create_record(lm, i, shard[i], fingerprint_problem(shard[i], options)), shard[i], new)
            for i, new in stream_chains(lm, without_chain, source, options, version_1_traces)
        ),
    )
    finished_count = len(shard) - len(pending)
    with show_progress("Study", len(shard), "problems", initial=finished_count) as progress:
        for record in evaluate_problems(lm, pending_records, specs, is_trial):
            store.append_record(record)
            progress.update()
