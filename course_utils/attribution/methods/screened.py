"""Screened AttriCoT: exact leave-one-out scores, for only the units that an estimate ranks first.

Leave-one-out runs half the trace again for each unit, and in a long trace most units have almost no
effect on the answer. Hiding a unit from the answer alone runs only the answer again, and selects
the units to delete. A unit that it misses has no score, and the result marks it as not measured.
"""

import math

import numpy as np
import torch
from jaxtyping import Float, Int

from course_utils.attribution.result import Details, Scores
from course_utils.errors import CourseError
from course_utils.models.forward import compute_hidden_states, compute_logits
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.scorer import get_logit_chunk_size
from course_utils.scoring.units import build_deletion_masks, get_curve_length, score
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace

FINAL_UNIT_COUNT = 3  # always deleted: few tokens follow them, and the estimate often misses them


def compute_screened_attricot(
    lm: LanguageModel,
    trace: Trace,
    targets: list[int],
    *,
    budget: float = 0.25,
    question: bool = True,
) -> Scores:
    """`budget` is the fraction of the sources that the estimate selects, for the answer only."""
    if not 0 < budget <= 1:
        raise CourseError(f"For attricot-screened, budget must be in (0, 1], got {budget}.")
    sources = np.arange(0 if question else trace.n_inputs, trace.n_units - 1)
    ranked = sources[np.argsort(score_with_hidden_units(lm, trace, sources), kind="stable")]
    # Whatever the budget, a perturbation curve must have measured units to use.
    count = max(math.ceil(round(budget * len(ranked), 9)), get_curve_length(len(ranked)))
    selected = np.union1d(ranked[:count], sources[-FINAL_UNIT_COUNT:])

    masks = build_deletion_masks(trace, [[], *([unit] for unit in selected.tolist())])
    unit_log_probs = score(lm, trace, masks, targets)
    matrix = np.zeros((trace.n_units, 1))
    matrix[selected] = unit_log_probs[0] - unit_log_probs[1:]
    # The answer is not a source, so no score of its row is missing.
    measured = np.isin(np.arange(trace.n_units), [*selected, trace.n_units - 1])
    return Scores(matrix, details=Details(question=question, measured=measured.tolist()))


@torch.inference_mode()
def score_with_hidden_units(
    lm: LanguageModel, trace: Trace, units: Int[np.ndarray, " unit"]
) -> Float[np.ndarray, " unit"]:
    """Return the answer's ℓ_t with each unit hidden from the positions that predict its value.

    The other tokens keep the keys and values that they had with that unit in view.
    """
    if not len(units):
        return np.empty(0)
    tokens = tokenize(lm, trace)
    scored = tokens.scored_in(trace.n_units - 1)
    lm.prepare_run(int(scored[-1]) + 1)
    positions = torch.arange(scored[0] - 1, scored[-1])
    ids, start = torch.from_numpy(tokens.ids), int(positions[0])
    prefix_cache = lm.tree.build_prefix_cache(ids[:start].tolist())
    sees_prefix = torch.from_numpy(tokens.unit[:start] != units[:, None])
    causal = positions <= positions[:, None]
    means = []
    # A pass holds one copy of the value for each of several units, and the copies share the prefix.
    for chunk in sees_prefix.split(max(1, get_logit_chunk_size(lm) // len(positions))):
        repeated = positions.repeat(len(chunk))[None]
        sees_copies = torch.block_diag(*[causal] * len(chunk))
        visible = torch.cat([chunk.repeat_interleave(len(positions), dim=0), sees_copies], dim=1)
        hidden = compute_hidden_states(
            lm.model, ids[repeated], repeated, visible[None], prefix_cache
        )
        lm.tokens_run_outside_tree += repeated.numel()
        logits = compute_logits(
            lm.model, hidden[0].unflatten(0, (len(chunk), -1))[:, scored - 1 - start]
        )
        means.append(logits.log_softmax(dim=-1)[:, range(len(scored)), ids[scored]].mean(dim=1))
    return torch.cat(means).cpu().numpy()
