"""The one scorer: token sequences in, the log-probabilities of chosen tokens out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float

from course_utils.errors import CourseError
from course_utils.models.forward import compute_logits, translate_oom_errors
from course_utils.models.language_model import LanguageModel
from course_utils.models.tensor_cores import MIN_TENSOR_CORE_ROWS
from course_utils.models.threads import limit_threads
from course_utils.progress import show_progress
from course_utils.scoring.queries import Ids, Positions, Queries, Target, TokenSet

MAX_CACHE_ENTRIES = 500_000  # log-probabilities, about 60 MB
# The most rows and logits (64 and 256 MB). On a CPU, more are no faster, and cost page faults.
CPU_CHUNK, ACCELERATOR_CHUNK = (128, 2**24), (384, 2**26)


def token_log_probs(
    lm: LanguageModel, sequences: Sequence[Ids], positions: Sequence[Positions]
) -> list[Float[np.ndarray, " position"]]:
    """Return log P(sequence[p] | sequence[:p]) for each position p of each sequence.

    No token is scored twice after the same prefix, and no prefix is run twice.

    Args:
        lm: The model that scores.
        sequences: Token ids.
        positions: For each sequence, the ascending indices of the tokens to score.

    Returns:
        For each sequence, an array with one log-probability for each of its positions.

    Raises:
        CourseError: If positions do not ascend from 1, or a sequence exceeds the model's context.
    """
    for sequence, indices in zip(sequences, positions, strict=True):
        if (np.diff([0, *indices, len(sequence)]) <= 0).any():
            raise CourseError("Positions must ascend, from 1 to the sequence's last token.")
    return evaluate_queries(lm, [Queries(*pair) for pair in zip(sequences, positions, strict=True)])


@limit_threads()
def evaluate_queries(
    lm: LanguageModel, groups: Sequence[Queries]
) -> list[Float[np.ndarray, " query"]]:
    """Return the log-probability of each sequence's queries, computing those not in the cache."""
    lm.prepare_run(max((int(g.positions[-1]) + 1 for g in groups if g.cache_keys), default=0))
    cache = lm.log_prob_cache
    if len(cache) > MAX_CACHE_ENTRIES:
        cache.clear()

    scheduled: set[bytes] = set()
    prefixes, pending = [], []
    for group in groups:
        keys = group.cache_keys
        if new := [i for i, key in enumerate(keys) if key not in cache and key not in scheduled]:
            scheduled.update(keys)
            # A token is predicted from the one before, so the last target need not be run.
            prefixes.append(group.ids[: group.positions[new[-1]]].tolist())
            pending.append((group, new))

    with show_progress("Scoring", lm.tree.count_new_tokens(prefixes), "tokens") as progress:
        for paths in lm.tree.run_sequences(prefixes, progress):
            targets_by_slot = defaultdict(list)
            for index, path in paths.items():
                group, new = pending[index]
                for i, slot in zip(new, path[group.positions[new] - 1].tolist(), strict=True):
                    targets_by_slot[slot].append((group.cache_keys[i], group.targets[i]))
            cache_log_probs(lm, targets_by_slot)
    return [np.array([cache[key] for key in group.cache_keys]) for group in groups]


@torch.inference_mode()
@translate_oom_errors()
def cache_log_probs(
    lm: LanguageModel, targets_by_slot: dict[int, list[tuple[bytes, Target]]]
) -> None:
    """Compute logits only at the slots that have a (cache key, target), in bounded chunks."""
    slots, chunk_size = list(targets_by_slot), get_logit_chunk_size(lm)
    head = lm.model.get_output_embeddings()
    kernel = lm.gpu_paths.share_kernel(head) if len(slots) >= MIN_TENSOR_CORE_ROWS else None
    for start in range(0, len(slots), chunk_size):
        chunk = slots[start : start + chunk_size]
        logits = compute_logits(lm.model, lm.tree.hidden[chunk], kernel)
        log_probs = torch.log_softmax(logits, dim=-1, out=logits)  # a new tensor costs page faults
        keys, rows, tokens = [], [], []
        for row, slot in enumerate(chunk):
            for key, target in targets_by_slot[slot]:
                if isinstance(target, TokenSet):
                    members = torch.from_numpy(target.members).to(log_probs.device)
                    total = log_probs[row].where(members, -torch.inf).logsumexp(dim=-1)
                    lm.log_prob_cache[key] = total.item()
                else:
                    keys.append(key)
                    rows.append(row)
                    tokens.append(target)
        lm.log_prob_cache.update(zip(keys, log_probs[rows, tokens].tolist(), strict=True))


def get_logit_chunk_size(lm: LanguageModel) -> int:
    row_count, logit_count = CPU_CHUNK if lm.model.device.type == "cpu" else ACCELERATOR_CHUNK
    return max(1, min(row_count, logit_count // lm.model.config.vocab_size))
