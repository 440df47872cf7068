"""Requests for log-probabilities, with the keys under which the scorer caches them."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
from jaxtyping import Bool, Int

Ids = Int[np.ndarray, " token"]
Positions = Int[np.ndarray, " position"]


@dataclass(frozen=True, eq=False)
class TokenSet:
    """Alternative next tokens, whose probabilities are summed."""

    members: Bool[np.ndarray, " vocabulary"]

    @cached_property
    def digest(self) -> bytes:
        return blake2b(np.packbits(self.members), digest_size=16).digest()


type Target = int | TokenSet


class Queries:
    """Requests log P(ids[p] | ids[:p]) at each position p, and then log P(`next_tokens` | ids).

    A query's cache key is a digest of its context and its target.
    """

    def __init__(self, ids: Ids, positions: Positions, next_tokens: TokenSet | None = None) -> None:
        self.ids = np.asarray(ids, dtype=np.int64)
        self.positions = np.asarray(positions, dtype=int)
        self.targets: list[Target] = self.ids[self.positions].tolist()
        digests = hash_prefixes(self.ids)
        self.cache_keys: list[bytes] = digests[self.positions].tolist()
        if next_tokens is not None:
            self.positions = np.append(self.positions, len(self.ids))
            self.targets.append(next_tokens)
            self.cache_keys.append(digests[-1].tobytes() + next_tokens.digest)


def hash_prefixes(ids: Ids) -> np.ndarray:
    """Return 16 bytes for each prefix: the sum of its tokens, each times its position's factor.

    The factors are random, so two different prefixes collide with a probability below 2⁻⁸⁰.
    """
    factors = np.random.PCG64(0).random_raw((len(ids), 2))
    return (factors * (ids[:, None] + 1).astype(np.uint64)).cumsum(axis=0).view("V16")[:, 0]
