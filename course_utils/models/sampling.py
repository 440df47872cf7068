"""Choose the next token from its logits."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

TokenBitmask = UInt8[np.ndarray, " byte"]  # one bit for each token of the vocabulary


@dataclass(frozen=True)
class SamplingParams:
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int = 0  # 0 keeps every token
    seed: Sequence[int] = (0,)


@dataclass(frozen=True)
class TokenRequest:
    """All that choosing one token needs but its logits, so the host can prepare it in advance."""

    params: SamplingParams
    noise: Float[np.ndarray, "2 block_size"] | None  # None if the choice is greedy
    bitmask: TokenBitmask | None = None


def draw_noise(
    params: SamplingParams, position: int, vocabulary_size: int
) -> Float[np.ndarray, "2 block_size"] | None:
    """Return the noise for `sample_indices`, which depends only on the seed and the position."""
    if not params.temperature:
        return None
    rng = np.random.default_rng(np.random.SeedSequence(params.seed, spawn_key=(position,)))
    # exp(Gumbel noise) is the reciprocal of an exponential variable.
    return rng.standard_exponential((2, math.isqrt(vocabulary_size - 1) + 1))


class TokenSelector:
    """Chooses from one step's logits, once for each position of the drafts."""

    def __init__(self, logits: Float[Tensor, "row vocabulary"]) -> None:
        self.logits = logits

    @cached_property
    def top_tokens(self) -> list[int]:
        """Computed at first use, since a batch that only samples never needs them."""
        return self.logits.argmax(dim=-1).tolist()

    def select_tokens(
        self, rows: Int[np.ndarray, " sequence"], requests: Sequence[TokenRequest]
    ) -> list[int]:
        """A greedy sequence whose top token is allowed needs no further work on the device."""
        tokens, rest = np.empty(len(rows), dtype=int), []
        for i, (row, request) in enumerate(zip(rows.tolist(), requests, strict=True)):
            is_greedy = not request.params.temperature
            if not (is_greedy and is_token_allowed(self.top_tokens[row], request.bitmask)):
                rest.append(i)
            else:
                tokens[i] = self.top_tokens[row]
        if rest:
            logits = self.logits[rows[rest].tolist()]
            apply_token_bitmasks(logits, [requests[i].bitmask for i in rest])
            tokens[rest] = select_tokens(logits, [requests[i] for i in rest])
        return tokens.tolist()


def select_tokens(
    logits: Float[Tensor, "row vocabulary"], requests: Sequence[TokenRequest]
) -> list[int]:
    """Return each row's next token, from logits that are already masked."""
    tokens, rows_by_settings = logits.argmax(dim=-1), defaultdict(list)
    for row, each in enumerate(request.params for request in requests):
        if each.temperature:
            rows_by_settings[each.temperature, each.top_p, each.top_k].append(row)
    for settings, rows in rows_by_settings.items():
        noise = np.array([requests[row].noise for row in rows])
        tokens[rows] = sample_indices(compute_sampling_weights(logits[rows], *settings), noise)
    return tokens.tolist()


def compute_sampling_weights(
    logits: Float[Tensor, "row vocabulary"], temperature: float, top_p: float, top_k: int
) -> Float[Tensor, "row vocabulary"]:
    """Apply top-k, then the temperature, then top-p."""
    if 0 < top_k < logits.shape[1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[:, -1:], -torch.inf)
    probabilities = ((logits - logits.amax(dim=-1, keepdim=True)) / temperature).softmax(dim=-1)
    if top_p == 1:
        return probabilities
    # Tokens below this threshold sum to less than 1 − top_p, so they need no sorting.
    candidate_counts = (probabilities >= (1 - top_p) / logits.shape[1]).sum(dim=-1)
    descending = probabilities.topk(max(1, int(candidate_counts.max()))).values
    last_kept = (descending[:, :-1].cumsum(dim=-1) < top_p).sum(dim=-1, keepdim=True)
    return probabilities.where(probabilities >= descending.gather(1, last_kept), 0)


def sample_indices(
    weights: Float[Tensor, "row vocabulary"], noise: Float[np.ndarray, "row 2 block_size"]
) -> Int[Tensor, " row"]:
    """Gumbel-max sampling, first of a block of √vocabulary tokens and then of a token in it.

    Each block and token has its own noise, so a rounding error in one weight cannot change the
    order of the others. Two levels need 780 random numbers for Qwen, where one needs 151,936.
    """
    size = noise.shape[-1]
    blocks = torch.nn.functional.pad(weights, (0, size**2 - weights.shape[1])).view(-1, size, size)
    block_noise, token_noise = torch.from_numpy(noise).float().to(weights.device).unbind(dim=1)
    block = (blocks.sum(dim=-1) / block_noise).argmax(dim=-1)
    rows = torch.arange(len(block), device=block.device)
    return block * size + (blocks[rows, block] / token_noise).argmax(dim=-1)


def is_token_allowed(token: int, bitmask: TokenBitmask | None) -> bool:
    return bitmask is None or bool(bitmask[token // 8] >> token % 8 & 1)


def apply_token_bitmasks(
    logits: Float[Tensor, "row vocabulary"], bitmasks: list[TokenBitmask | None]
) -> None:
    """In each row that has a bitmask, set the logits of the tokens outside it to −∞."""
    by_row = {row: bitmask for row, bitmask in enumerate(bitmasks) if bitmask is not None}
    if by_row:
        packed = np.full((len(logits), len(next(iter(by_row.values())))), 255, dtype=np.uint8)
        packed[list(by_row)] = list(by_row.values())
        bit_values = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
        bits = torch.from_numpy(packed).to(logits.device)[:, :, None] & bit_values
        logits.masked_fill_(bits.flatten(1)[:, : logits.shape[1]] == 0, -torch.inf)
