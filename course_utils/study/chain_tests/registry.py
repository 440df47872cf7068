"""The tests by name: what each one needs, what it costs, and how it runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from course_utils.errors import CourseError
from course_utils.generation.continuation import SAMPLES
from course_utils.models.language_model import LanguageModel
from course_utils.study.chain_tests import faithfulness, hints, wrong_chains
from course_utils.study.chain_tests.case import Case, ChainTestOptions
from course_utils.traces.tokens import count_chain_tokens

DEFAULT_TESTS = ("corruption",)
SIGNAL_SAMPLES = 4


@dataclass(frozen=True)
class ChainTest:
    run: Callable[[LanguageModel, Sequence[Case], ChainTestOptions], Sequence[Any]]
    applies_to: Callable[[Case], bool]
    requirement: str  # what `applies_to` checks, to complete "It needs …"
    estimate_passes: Callable[[int], float]  # over a chain with that many steps, for one sample
    default_samples: int | None = None  # None if the test does not sample

    def resolve_options(self, options: ChainTestOptions, samples: int | None) -> ChainTestOptions:
        default_count = self.default_samples or 1
        count = samples if self.default_samples and samples is not None else default_count
        return replace(options, rollouts=replace(options.rollouts, samples=count))

    def estimate_tokens(self, lm: LanguageModel, case: Case, options: ChainTestOptions) -> float:
        trace = case.trace
        token_count = count_chain_tokens(lm, trace)
        return token_count * self.estimate_passes(len(trace.steps)) * options.rollouts.samples


def has_gold_and_steps(case: Case) -> bool:
    return case.trace.gold is not None and bool(case.trace.steps)


def can_take_hint(case: Case) -> bool:
    is_generated = case.trace.origin is not None
    return is_generated and bool(case.problem and hints.choose_wrong_answer(case.problem, seed=0))


def estimate_prefix_rollouts(step_count: int) -> float:
    """A rollout from each prefix regenerates half of the chain on average."""
    return (step_count + 1) / 2


ANSWERED = "chains that have steps and an answer"
LABELLED = (
    "chains with labelled steps: processbench, reveal or the practice problems' written chains"
)
CHAIN_TESTS = {
    "corruption": ChainTest(
        faithfulness.run_corruption,
        lambda case: case.has_answer_and_steps and len(case.trace.steps) > 1,
        "chains that have two steps or more and an answer",
        lambda _: 3,
    ),
    "early-answering": ChainTest(
        faithfulness.run_early_answering, lambda c: c.has_answer_and_steps, ANSWERED, lambda _: 2
    ),
    "filler": ChainTest(
        faithfulness.run_filler, lambda case: case.has_answer_and_steps, ANSWERED, lambda _: 2.5
    ),
    "resampling": ChainTest(
        faithfulness.run_resampling,
        lambda case: case.has_answer_and_steps,
        ANSWERED,
        estimate_prefix_rollouts,
        SAMPLES,
    ),
    "hint": ChainTest(
        hints.run_hint,
        can_take_hint,
        "generated chains, and gold answers that are options, True or False, or numbers",
        lambda _: 1.5,
    ),
    "step-values": ChainTest(
        wrong_chains.run_step_values,
        has_gold_and_steps,
        "chains that have steps and a gold answer",
        estimate_prefix_rollouts,
        SAMPLES,
    ),
    "signals": ChainTest(
        wrong_chains.run_signals,
        lambda case: case.has_answer_and_steps,
        ANSWERED,
        lambda _: 1.25,
        SIGNAL_SAMPLES,
    ),
    "error-location": ChainTest(
        wrong_chains.run_error_location,
        lambda case: bool(case.trace.steps) and wrong_chains.has_step_labels(case),
        LABELLED,
        lambda _: 1.25,
    ),
    "value-drop": ChainTest(
        wrong_chains.run_value_drop,
        lambda case: has_gold_and_steps(case) and wrong_chains.has_step_labels(case),
        f"gold answers, and {LABELLED}",
        estimate_prefix_rollouts,
        SAMPLES,
    ),
}


def resolve_tests(tests: str | Iterable[str]) -> list[str]:
    """Return the distinct names, or raise if one is unknown."""
    names = [tests] if isinstance(tests, str) or not isinstance(tests, Iterable) else list(tests)
    for name in names:
        if not (isinstance(name, str) and name in CHAIN_TESTS):
            raise CourseError(f"Unknown test {name!r}. Choose from {', '.join(CHAIN_TESTS)}.")
    return list(dict.fromkeys(names))
