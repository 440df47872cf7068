"""Thought Anchors' attention suppression (Bogdan et al. 2025).

Every token keeps its position, but none may attend to the source unit. The score is the mean, over
the target's tokens, of KL(next-token distribution unchanged ‖ with the source masked).
"""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from course_utils.attribution.result import Scores
from course_utils.models.forward import compute_hidden_states, compute_logits
from course_utils.models.language_model import LanguageModel
from course_utils.scoring.scorer import get_logit_chunk_size
from course_utils.scoring.units import count_scored_tokens
from course_utils.traces.tokens import tokenize
from course_utils.traces.trace import Trace


@torch.inference_mode()
def compute_thought_anchors(lm: LanguageModel, trace: Trace, targets: list[int]) -> Scores:
    tokens = tokenize(lm, trace)
    units = trace.n_inputs + np.array(targets)
    scored = np.flatnonzero(tokens.scored & np.isin(tokens.unit, units))
    matrix = np.zeros((trace.n_units, trace.n_units))
    end = int(scored.max(initial=1))
    ids = tokens.ids[:end].tolist()
    lm.prepare_run(end + 1)
    path = lm.tree.run_sequence(ids)
    original = lm.tree.hidden[path]

    for source in range(units.max()):
        is_suppressed = torch.from_numpy(tokens.unit[:end] == source)
        later_positions = scored[tokens.unit[scored] > source]
        if not (is_suppressed.any() and len(later_positions)):
            continue
        start = int(is_suppressed.nonzero()[0])  # what comes before the source can't change
        positions = torch.arange(start, end)
        visible = (torch.arange(end) <= positions[:, None]) & ~is_suppressed
        inputs, prefix_cache = torch.tensor([ids[start:]]), lm.tree.build_prefix_cache(ids[:start])
        suppressed = compute_hidden_states(
            lm.model, inputs, positions[None], visible[None], prefix_cache
        )[0]
        lm.tokens_run_outside_tree += len(suppressed)
        divergences = compute_kl_divergence(
            lm, original[later_positions - 1], suppressed[later_positions - 1 - start]
        )
        matrix[source] = np.bincount(tokens.unit[later_positions], divergences, trace.n_units)
    return Scores((matrix / count_scored_tokens(tokens, trace.n_units))[:, units])


def compute_kl_divergence(
    lm: LanguageModel,
    original: Float[Tensor, "token width"],
    suppressed: Float[Tensor, "token width"],
) -> Float[np.ndarray, " token"]:
    parts = []
    for pair in torch.stack([original, suppressed]).split(get_logit_chunk_size(lm) // 2, dim=1):
        log_p, log_q = compute_logits(lm.model, pair).log_softmax(dim=-1)
        parts.append((log_p.exp() * (log_p - log_q)).sum(dim=-1))
    return torch.cat(parts).cpu().numpy()
