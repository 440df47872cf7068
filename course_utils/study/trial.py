"""A study's trial of methods on one chain: each method's cost, curves and diagnostics."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import cast

import numpy as np

from course_utils.analysis.records import (
    TOP_K,
    EffectRecord,
    MethodRecord,
    Record,
    TrialRecord,
    read_attributions,
    select_trial_targets,
)
from course_utils.attribution.registry import get_method_entry
from course_utils.attribution.result import Attribution
from course_utils.evaluation.curves import compute_curves
from course_utils.evaluation.fit import fit_quality
from course_utils.evaluation.truth import against_truth
from course_utils.models.hooks import get_model_state
from course_utils.models.language_model import LanguageModel
from course_utils.problems.practice import make_trial_problem
from course_utils.problems.problem import Problem
from course_utils.scoring.units import Targets
from course_utils.study.methods import MethodSpec
from course_utils.traces.tokens import FIXED, tokenize
from course_utils.traces.trace import Trace

HELD_OUT_MASK_COUNT = 4  # for each problem; the report pools them
DIAGNOSTIC_KEYS = ("convergence_error", "difference", "return_rates")


def is_trial_complete(entry: MethodRecord, spec: MethodSpec) -> bool:
    """An entry from before all targets were evaluated has a trial without `curves`."""
    return "trial" in entry and (spec.targets == "answer" or "curves" in entry["trial"])


def attribute_with_cold_cache(lm: LanguageModel, trace: Trace, spec: MethodSpec) -> Attribution:
    """Run a method with only the fixed prompt cached, so that the methods' costs are comparable.

    The earlier log-probabilities are restored afterwards, since the curves need many of them.
    """
    entry = get_method_entry(spec.method)
    targets: Targets = spec.targets
    if targets == "all" and not (entry and entry.shares_work_across_targets):
        targets = select_trial_targets(trace.n_outputs)
    if entry and entry.is_control:
        return spec.run_attribution(lm, trace, targets)

    tokens = tokenize(lm, trace)
    prompt = tokens.ids[: np.argmax(tokens.unit != FIXED)].tolist()
    lm.prepare_run(len(tokens))
    earlier_log_probs, model_state = dict(lm.log_prob_cache), get_model_state(lm.model)
    lm.tree.run_sequence(prompt)
    lm.forget(keep=prompt)
    result = spec.run_attribution(lm, trace, targets)
    lm.prepare_run(len(tokens))  # a user's method may have scored a modified model
    if get_model_state(lm.model) == model_state:
        lm.log_prob_cache.update(earlier_log_probs)
    return result


def list_trial_removals(result: Attribution) -> list[list[int]]:
    """Return the sets of steps whose removal `build_trial_records` reports."""
    return [select(k) for select in (result.get_top_steps, result.get_other_steps) for k in TOP_K]


def build_trial_records(
    lm: LanguageModel,
    trace: Trace,
    problem: Problem,
    results: Mapping[str, Attribution],
    specs: Mapping[str, MethodSpec],
    get_effect: Callable[[list[int]], EffectRecord],
) -> dict[str, TrialRecord]:
    """`results` and `specs` are by method name. `get_effect` looks up a removal's effect."""
    trials: dict[str, TrialRecord] = {}
    for name, curves in compute_trial_curves(lm, trace, results).items():
        result = results[name]
        trials[name] = {
            "curve": curves[-1],
            "curves": curves,
            "remove_top": [get_effect(result.get_top_steps(k)) for k in TOP_K],
            "keep_top": [get_effect(result.get_other_steps(k)) for k in TOP_K],
        }
        diagnostics = {k: v for k, v in result.details.items() if k in DIAGNOSTIC_KEYS}
        trials[name].update(cast(TrialRecord, diagnostics))
        if "intercepts" in result.details:
            trials[name]["held_out"] = asdict(fit_quality(lm, result, masks=HELD_OUT_MASK_COUNT))
    if written_problem := make_trial_problem(problem):
        written = Trace.from_written_chain(written_problem)
        for name, result in results.items():
            if trace != written:
                result = attribute_with_cold_cache(lm, written, specs[name])
            trials[name]["truth"] = asdict(against_truth(result, written_problem))
    return trials


def compute_trial_curves(
    lm: LanguageModel, trace: Trace, results: Mapping[str, Attribution]
) -> dict[str, list[list[float]]]:
    """Return each result's drops for every trial target, or else for the answer alone."""
    targets = select_trial_targets(trace.n_outputs)
    requests = [
        (result, targets if set(targets) <= set(result.targets) else targets[-1:])
        for result in results.values()
    ]
    curves = compute_curves(lm, trace, requests)
    return {name: list(curve.drops.values()) for name, curve in zip(results, curves, strict=True)}


def complete_stored_trials(
    lm: LanguageModel, trace: Trace, record: Record, specs: Mapping[str, MethodSpec]
) -> dict[str, MethodSpec]:
    """Add `curves` to each stored trial that scored every target. Return the other methods."""
    reusable = {
        name: result
        for name, result in read_attributions(record).items()
        if name in specs
        and "trial" in record["methods"][name]
        and len(result.targets) == trace.n_outputs
    }
    for name, curves in compute_trial_curves(lm, trace, reusable).items():
        record["methods"][name]["trial"]["curves"] = curves
    return {name: spec for name, spec in specs.items() if name not in reusable}
