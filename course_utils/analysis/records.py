"""The stored form of a study's settings and records. docs/studies.md describes each field."""

from typing import Any, NotRequired, TypedDict

import numpy as np

from course_utils.attribution.registry import CONTROL_LABELS
from course_utils.attribution.result import Attribution, Details
from course_utils.traces.trace import Trace

FORMAT_VERSION = 2
PRIMARY_METHOD = "attricot"  # the core task removes the top step by this method
CORE_METHODS = (PRIMARY_METHOD, *CONTROL_LABELS)  # every study runs these
TOP_K = (1, 2, 3)  # the k of each item in `remove_top` and `keep_top`
MAX_TRIAL_TARGETS = 16  # the curves of T targets cost about T² passes
VERSION_1_NOTICE = (
    "This study has format version 1, so its probabilities use the earlier definition: the answer "
    "together with the one token that followed it. That can be much lower than the current one. "
    "Its generated answers may also have extra digits, such as 400000000000 for 4."
)

Fingerprint = dict[str, str]  # a digest for each named part, so that an error can name the part


class ModelSettings(TypedDict):
    """Format version 1 has no `digests` or `config`."""

    model: str
    dtype: str
    digests: Fingerprint
    config: dict[str, Any]


class GenerationSettings(TypedDict):
    """The generation options, as they apply to the first problem."""

    first_problem: str
    answer_type: str  # not in format version 1
    style: str
    language: str
    chain_language: str
    instructions: str | None
    example: list[str] | None
    constrained: bool
    max_new_tokens: int
    max_units: int
    temperature: float
    top_p: float
    top_k: int
    seed: int


class Settings(ModelSettings, GenerationSettings):
    version: int
    chains: str  # "generated", "written" or "given"
    methods: dict[str, Fingerprint]


class EffectRecord(TypedDict):
    """The direct effect of deleting `steps`."""

    steps: list[int]
    p_after: float
    drop: float
    answer_before: str | None
    answer: str | None
    flipped: bool
    share_before: float | None
    share_after: float | None


class TrialRecord(TypedDict):
    """A method's evaluation on one problem, in a study that compares methods."""

    curve: list[float]  # for the answer
    curves: NotRequired[list[list[float]]]  # for `select_trial_targets`, or the answer alone
    remove_top: list[EffectRecord]
    keep_top: list[EffectRecord]
    truth: NotRequired[dict[str, Any]]  # the fields of TruthScores
    held_out: NotRequired[dict[str, Any]]  # the fields of HeldOutFit
    convergence_error: NotRequired[list[float]]
    difference: NotRequired[list[float]]
    return_rates: NotRequired[list[float]]


class MethodRecord(TypedDict):
    targets: list[int]
    matrix: list[list[float]]
    covers_question: bool
    measured: NotRequired[list[bool]]  # for each unit, if the method scores only some
    tokens_run: int
    seconds: float
    top_step: int
    removal: EffectRecord
    trial: NotRequired[TrialRecord]


class DirectAnswer(TypedDict):
    response: str
    answer: str | None
    correct: bool | None


class ChainFields(TypedDict, total=False):
    """The fields that a record has once its problem has a chain."""

    answer: str | None
    no_answer_reason: str | None
    correct: bool | None
    cut_off: bool
    forced: bool
    n_steps: int
    n_tokens: int
    direct: DirectAnswer | None
    p_cot: float | None
    p_no_cot: float | None
    methods: dict[str, MethodRecord]
    tests: dict[str, Any]  # by test: a row of chain_tests/records.py, or None
    trace: dict[str, Any]  # the result of `Trace.to_dict`


class Record(ChainFields):
    """One line of records.jsonl. Format version 1 has no `version` or `digests`."""

    version: int
    id: str
    index: int
    model: str
    question: str
    gold: str | None
    digests: Fingerprint
    error: str | None


def read_coverage(entry: MethodRecord) -> Details:
    coverage = Details(question=entry["covers_question"])
    if "measured" in entry:
        coverage["measured"] = entry["measured"]
    return coverage


def read_attributions(record: Record) -> dict[str, Attribution]:
    """Return the attribution of each method in `record`, by the method's name."""
    trace = Trace.from_dict(record["trace"])
    return {
        name: Attribution(
            name,
            record["model"],
            trace,
            entry["targets"],
            np.array(entry["matrix"]),
            entry["tokens_run"],
            entry["seconds"],
            details=read_coverage(entry),
        )
        for name, entry in record["methods"].items()
    }


def select_trial_targets(output_count: int) -> list[int]:
    """Return every output unit, or an evenly spaced subset that ends with the answer."""
    count = min(output_count, MAX_TRIAL_TARGETS)
    return np.linspace(0, output_count - 1, count).round().astype(int).tolist()


def get_all_target_curves(entry: MethodRecord) -> list[list[float]] | None:
    """Return None unless a trial evaluated the method on the steps too."""
    curves = entry["trial"].get("curves", []) if "trial" in entry else []
    return curves if len(curves) > 1 else None


def compute_all_target_aupc(entry: MethodRecord) -> float | None:
    curves = get_all_target_curves(entry)
    return float(np.mean([np.mean(drops) for drops in curves])) if curves else None


def get_definition_notice(settings: Settings) -> str | None:
    """For format version 1, return how its probabilities differ from the current definition."""
    return VERSION_1_NOTICE if settings["version"] == 1 else None
