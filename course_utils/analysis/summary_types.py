"""The structure of `study.summary` and of summary.json."""

from typing import NotRequired, TypedDict

from course_utils.analysis.chain_tests.records import EstimateGrid
from course_utils.analysis.records import Settings
from course_utils.evaluation.statistics import Estimate

# "p_modified_cot", "drop", "flip_rate", "share_before" and "share_after", and for each control
# the paired differences "drop_over_CONTROL" and "flipped_over_CONTROL".
RemovalSummary = dict[str, Estimate]


class Counts(TypedDict):
    """Numbers of problems. Format version 1 has no `pending` or `unselected`."""

    problems: int
    pending: int
    unselected: int
    right: int
    wrong: int
    ungraded: int
    no_answer: int
    no_chain: int
    failed: int
    cut_off: int
    forced: int
    no_steps: int


class AccuracySummary(TypedDict):
    cot: Estimate
    direct: Estimate
    gain: Estimate


class GroupSummary(TypedDict):
    """The right, the wrong or the ungraded chains."""

    steps: Estimate
    p_cot: Estimate
    p_no_cot: Estimate
    top_is_last: Estimate
    top_share: Estimate
    entropy: Estimate
    removal: dict[str, RemovalSummary]  # by method


class CurvePoint(Estimate):
    x: float


class StructureSummary(TypedDict):
    by_distance: list[CurvePoint]
    by_normalised_distance: list[CurvePoint]
    by_position: list[CurvePoint]
    by_position_weighted: list[CurvePoint]
    entropy: Estimate
    input_fraction: Estimate
    input_ratio: Estimate


class TopKSummary(TypedDict):
    k: int
    drop: Estimate
    flip_rate: Estimate


class CurveSummary(TypedDict):
    aupc: Estimate
    aupc_ratio: Estimate
    curve: list[Estimate]


class MethodSummary(CurveSummary):
    """The inherited fields are for the answer."""

    all_targets: CurveSummary  # n is 0 if the method scored only the answer
    target_count: Estimate  # the targets that `tokens_run` and `seconds` are for
    remove_top: list[TopKSummary]
    keep_top: list[TopKSummary]
    tokens_run: Estimate
    seconds: Estimate
    auroc: Estimate
    answer_auroc: Estimate
    irrelevant_above_needed: Estimate
    found_error: Estimate
    found_error_chance: Estimate
    unexplained: Estimate
    convergence_error: Estimate
    return_rate: Estimate


class AgreementSummary(TypedDict):
    methods: list[str]
    same_top: Estimate
    same_top_chance: Estimate
    overlap: Estimate
    overlap_chance: Estimate
    rank_correlation: Estimate


class TrialSummary(TypedDict):
    methods: dict[str, MethodSummary]
    agreement: list[AgreementSummary]


class Summary(TypedDict):
    version: int
    settings: Settings
    counts: Counts
    accuracy: AccuracySummary
    right: GroupSummary
    wrong: GroupSummary
    ungraded: GroupSummary
    labels: dict[str, dict[str, Estimate]]  # by step label: "attricot", "share" and "position"
    structure: StructureSummary
    trial: TrialSummary | None  # None if the study compared no methods
    tests: NotRequired[dict[str, EstimateGrid]]  # by test; only if a test was run
