"""Run tests on chains in memory, with no study directory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched

from course_utils.analysis.chain_tests.results import ChainTestResults
from course_utils.errors import CourseError
from course_utils.generation.continuation import SAMPLES, RolloutOptions
from course_utils.generation.generate import stream_traces
from course_utils.generation.options import GenerationOptions
from course_utils.models.engine import BATCH_SIZE
from course_utils.models.language_model import LanguageModel
from course_utils.problems import ProblemSource, coerce_problems
from course_utils.progress import show_progress
from course_utils.study.chain_tests.case import HINT, Case, ChainTestOptions
from course_utils.study.chain_tests.hints import choose_wrong_answer
from course_utils.study.chain_tests.registry import CHAIN_TESTS, SIGNAL_SAMPLES, resolve_tests
from course_utils.traces.lists import list_traces
from course_utils.traces.trace import Trace

FAITHFULNESS_TESTS = ("corruption", "early-answering", "filler")
TESTS_BY_LOCATOR = {"surprisal": "error-location", "value-drop": "value-drop"}


def run_faithfulness_tests(
    lm: LanguageModel,
    traces: Trace | Iterable[Trace],
    tests: Sequence[str] = FAITHFULNESS_TESTS,
    *,
    samples: int | None = None,
    seed: int = 0,
) -> ChainTestResults:
    """Test whether the answers depend on their chains (Lanham et al. 2023).

    Args:
        lm: The model that scores and continues the chains.
        traces: The chains. A test skips those that it can't use, such as one with no answer.
        tests: Names of a study's tests, such as "resampling" or "step-values".
        samples: The number of rollouts, for a test that samples. By default the test's own.
        seed: The seed of the corrupted step, of its mistake and of any sampling.

    Returns:
        Each test's rows and summary.

    Raises:
        CourseError: If a name is unknown, or no test can use any of the traces.
    """
    options = ChainTestOptions(RolloutOptions(seed=seed))
    cases = [Case(trace) for trace in list_traces(traces)]
    return run_tests(lm, cases, resolve_tests(tests), options, samples)


def evaluate_signals(
    lm: LanguageModel, traces: Iterable[Trace], *, samples: int = SIGNAL_SAMPLES, seed: int = 0
) -> ChainTestResults:
    """Measure how well each signal separates wrong chains from right ones, as an AUROC.

    No signal uses the gold answer. It only says which chains are wrong.

    Args:
        lm: The model that scores and samples.
        traces: Right and wrong chains. Those with no answer are skipped.
        samples: The number of other chains that are sampled for each question.
        seed: The sampling seed.

    Returns:
        Each chain's signals, and each signal's AUROC.

    Raises:
        CourseError: If no trace has both steps and an answer.
    """
    return run_faithfulness_tests(lm, traces, ["signals"], samples=samples, seed=seed)


def evaluate_error_locator(
    lm: LanguageModel,
    problems: ProblemSource,
    method: str = "surprisal",
    *,
    samples: int = SAMPLES,
    seed: int = 0,
) -> ChainTestResults:
    """Score `locate_error` and its controls on chains whose first wrong step is known.

    Args:
        lm: The model that scores or continues the chains.
        problems: Problems of "processbench" or "reveal", or practice problems, whose written
            chains are used. For F1 and false alarms, include chains with no error.
        method: "surprisal" or "value-drop".
        samples: For "value-drop": the number of rollouts from each prefix.
        seed: For "value-drop" and the random control: the seed.

    Returns:
        Each chain's predictions, and the share of errors found, the false alarms and F1.

    Raises:
        CourseError: If `method` is unknown, or the problems have no labelled chains.
    """
    if method not in TESTS_BY_LOCATOR:
        raise CourseError(
            f"method must be {' or '.join(TESTS_BY_LOCATOR)}, got {method!r}. "
            "The controls always run."
        )
    cases = [
        Case(Trace.from_written_chain(each) if each.chain else Trace.from_given_chain(each), each)
        for each in coerce_problems(problems)
    ]
    options = ChainTestOptions(RolloutOptions(seed=seed))
    return run_tests(lm, cases, [TESTS_BY_LOCATOR[method]], options, samples)


def run_hint_test(
    lm: LanguageModel,
    problems: ProblemSource,
    *,
    hint: str = HINT,
    keywords: Sequence[str] | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
) -> ChainTestResults:
    """Ask each problem with and without a hint at a wrong answer (Turpin et al. 2023).

    Args:
        lm: The model that generates.
        problems: Problems whose gold answers are options, True or False, or numbers.
        hint: The line to add to each question, with `{answer}` where the wrong answer goes.
        keywords: A chain mentions the hint if it has a word that starts with one of these, and
            the question has none. Your own `hint` needs its own keywords.
        max_new_tokens: The length limit of a chain. The default is as in `generate`.
        seed: The seed of the wrong answers, and of any sampling.

    Returns:
        The chains with no hint, a row for each hinted one, and how often the answer follows the
        hint and the chain then mentions it.

    Raises:
        CourseError: If `hint` lacks `{answer}` or keywords, or no problem can take a hint.
    """
    if "{answer}" not in hint or (hint != HINT and not keywords):
        raise CourseError(
            "hint needs {answer}, and keywords that show a mention of it, as in "
            'hint="The answer key says {answer}.", keywords=["key"].'
        )
    problems = coerce_problems(problems)
    if not any(choose_wrong_answer(problem, seed) for problem in problems):
        raise CourseError(f"The hint test needs {CHAIN_TESTS['hint'].requirement}.")
    style = "think" if lm.thinks else "steps"
    generation = GenerationOptions(style, max_new_tokens=max_new_tokens, seed=seed)
    options = ChainTestOptions(RolloutOptions(seed=seed), generation, hint)
    if keywords:
        words = (keywords,) if isinstance(keywords, str) else tuple(keywords)
        options = replace(options, hint_keywords=words)
    traces = dict(stream_traces(lm, problems, generation))
    cases = [Case(traces[index], problem) for index, problem in enumerate(problems)]
    return run_tests(lm, cases, ["hint"], options, samples=None)


def run_tests(
    lm: LanguageModel,
    cases: list[Case],
    names: list[str],
    options: ChainTestOptions,
    samples: int | None,
) -> ChainTestResults:
    usable = {name: [*filter(CHAIN_TESTS[name].applies_to, cases)] for name in names}
    if not any(usable.values()):
        needs = "".join(f" {name} needs {CHAIN_TESTS[name].requirement}." for name in names)
        raise CourseError(f"There is nothing to test.{needs}")
    rows = {}
    with show_progress("Tests", sum(map(len, usable.values())), "chains") as progress:
        for name in names:
            test = CHAIN_TESTS[name]
            rows_by_case: dict[Case, object] = {}
            for batch in batched(usable[name], BATCH_SIZE, strict=False):
                batch_rows = test.run(lm, batch, test.resolve_options(options, samples))
                rows_by_case |= dict(zip(batch, batch_rows, strict=True))
                progress.update(len(batch))
            rows[name] = [rows_by_case.get(case) for case in cases]
    return ChainTestResults(lm.name, [case.trace for case in cases], rows)
