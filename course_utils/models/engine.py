"""The decoding engine: continuous batching of token sequences, with optional constraints."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import Protocol

import numpy as np
import torch

from course_utils.errors import CourseError, OutOfMemoryError
from course_utils.models.batch_cache import BatchKVCache
from course_utils.models.drafts import build_draft
from course_utils.models.forward import compute_logits, translate_oom_errors
from course_utils.models.language_model import LanguageModel
from course_utils.models.memory import get_free_memory, get_kv_bytes_per_token
from course_utils.models.prefix_tree import SlotPath
from course_utils.models.sampling import (
    SamplingParams,
    TokenBitmask,
    TokenRequest,
    TokenSelector,
    draw_noise,
)
from course_utils.models.threads import limit_threads
from course_utils.progress import show_progress

BATCH_SIZE = 32
KV_MEMORY_FRACTION = 0.4  # of the free memory. The rest is for the tree, float16 weights and logits
RESERVED_SLOTS = 32  # for each active sequence to grow into, before another is admitted
# Prompt tokens that may join a step. More go through the prefix tree, which suits long text.
STEP_PROMPT_TOKENS_PER_ROW, MAX_STEP_PROMPT_TOKENS = 3, 128
EMPTY_PATH: SlotPath = np.empty(0, dtype=int)


class TokenConstraint(Protocol):
    """Restricts one sequence. If it rejects a token, the sequence ends at `match_length`."""

    rejected: bool
    match_length: int | None

    def compute_bitmask(self) -> TokenBitmask | None: ...

    def find_forced_token(self) -> int | None: ...

    def consume_token(self, token: int) -> None: ...


@dataclass(frozen=True)
class EngineRequest:
    prompt: Sequence[int]
    max_new_tokens: int
    sampling: SamplingParams
    create_constraint: Callable[[], TokenConstraint] | None = None
    should_stop: Callable[[Sequence[int]], bool] | None = None  # called with the new tokens


class SequenceState:
    """One request in progress. It has its own constraint and seed, so the batch can't affect it."""

    def __init__(self, index: int, request: EngineRequest, end_ids: list[int]) -> None:
        self.index, self.request, self.end_ids = index, request, end_ids
        self.tokens: list[int] = []  # the new ones
        self.ids = list(request.prompt)  # the prompt, and then the new tokens
        self.draft: list[int] = []  # during a step, the predicted tokens that are not yet accepted
        self.path = EMPTY_PATH  # the slots that it holds in the cache, with those of the draft
        self.is_finished = False

    @cached_property
    def constraint(self) -> TokenConstraint | None:
        return self.request.create_constraint() if self.request.create_constraint else None

    @property
    def output_ids(self) -> list[int]:
        """The new tokens or, if the constraint rejected one, its longest match and an end token."""
        if self.constraint and self.constraint.rejected:
            return [*self.tokens[: self.constraint.match_length], self.end_ids[0]]
        return self.tokens

    @property
    def has_logits(self) -> bool:
        """Whether every token has a slot: since the step, each new one was in the draft."""
        return len(self.path) - len(self.draft) == len(self.ids)

    def build_token_request(self, vocabulary_size: int) -> TokenRequest:
        params = self.request.sampling
        bitmask = self.constraint.compute_bitmask() if self.constraint else None
        return TokenRequest(params, draw_noise(params, len(self.tokens), vocabulary_size), bitmask)

    def discard_draft(self) -> SlotPath:
        """Remove the rest of the draft from the path, and return its slots."""
        self.path, slots = np.split(self.path, [len(self.path) - len(self.draft)])
        self.draft = []
        return slots

    def append_token(self, token: int) -> None:
        if self.has_logits and self.draft[:1] == [token]:
            del self.draft[0]
        self.tokens.append(token)
        self.ids.append(token)
        if self.constraint:
            self.constraint.consume_token(token)
        request, tokens = self.request, self.output_ids
        self.is_finished = (
            tokens[-1] in self.end_ids
            or len(tokens) == request.max_new_tokens
            or bool(request.should_stop and request.should_stop(tokens))
        )

    def append_forced_tokens(self) -> None:
        """A token that is the only one allowed needs no logits, so it needs no step of its own."""
        while self.constraint and not self.is_finished:
            if (token := self.constraint.find_forced_token()) is None:
                break
            self.append_token(token)


def run_requests(
    lm: LanguageModel, requests: Sequence[EngineRequest], batch_size: int = BATCH_SIZE
) -> Iterator[tuple[int, list[int]]]:
    """Yield each request's index and new tokens when it finishes.

    If memory runs out, the unfinished requests restart with half the batch size.
    """
    if batch_size < 1:
        raise CourseError(f"batch_size must be at least 1, not {batch_size}.")
    pending = dict(enumerate(requests))
    while pending:
        batch_size = min(batch_size, len(pending))
        lengths = nlargest(batch_size, (len(r.prompt) + r.max_new_tokens for r in pending.values()))
        lm.prepare_run(lengths[0])
        available_bytes = get_free_memory(lm.model.device) * KV_MEMORY_FRACTION
        slots_that_fit = int(available_bytes // get_kv_bytes_per_token(lm.model))
        cache = BatchKVCache(lm, max(lengths[0], min(sum(lengths), slots_that_fit)))
        queue = deque(SequenceState(*item, lm.end_ids) for item in pending.items())
        try:
            for sequence in Scheduler(cache, queue, batch_size).run_sequences():
                del pending[sequence.index]
                yield sequence.index, sequence.output_ids
        except OutOfMemoryError:
            if batch_size == 1:
                raise
            batch_size //= 2
        del cache  # so that its memory counts as free


class Scheduler:
    """Moves sequences from the queue to the batch, and decodes until both are empty."""

    def __init__(self, cache: BatchKVCache, queue: deque[SequenceState], batch_size: int) -> None:
        self.lm, self.cache, self.queue, self.batch_size = cache.lm, cache, queue, batch_size
        self.active: list[SequenceState] = []  # oldest first

    @torch.inference_mode()
    def run_sequences(self) -> Iterator[SequenceState]:
        """Yield each sequence when it finishes."""
        with show_progress("Decoding", unit="tokens") as progress:
            while self.active or self.queue:
                with translate_oom_errors(), limit_threads():
                    self.admit_sequences()
                    progress.update(self.append_next_tokens())
                    finished = [sequence for sequence in self.active if sequence.is_finished]
                    for sequence in finished:
                        self.remove_sequence(sequence)
                    self.extend_paths()
                yield from finished

    def admit_sequences(self) -> None:
        cache, admitted, pending_count = self.cache, [], len(self.cache.pending)
        while self.queue and len(self.active) < self.batch_size:
            sequence = self.queue[0]
            sequence.append_forced_tokens()
            spare_count = len(cache.free_slots) - RESERVED_SLOTS * len(self.active)
            if cache.count_missing_slots(sequence.ids) > spare_count:
                break
            self.active.append(self.queue.popleft())
            if not sequence.is_finished:
                sequence.path = cache.extend_path(EMPTY_PATH, sequence.ids)
                admitted.append((sequence.path, sequence.ids))
        cache.copy_from_tree(admitted)
        token_limit = min(STEP_PROMPT_TOKENS_PER_ROW * self.batch_size, MAX_STEP_PROMPT_TOKENS)
        # The first prompt always goes through the tree, whose stores give the cache its shapes.
        if len(cache.pending) - pending_count > (token_limit if cache.layers else 0):
            uncomputed = [(path, ids) for path, ids in admitted if path[-1] in cache.pending]
            for group in self.lm.tree.run_sequences([ids for _, ids in uncomputed]):
                cache.copy_from_tree(uncomputed[index] for index in group)

    def append_next_tokens(self) -> int:
        """Extend the sequences whose last token is computed, and return the number of new tokens.

        The model runs only if there are none, so text that is cached costs no forward pass.
        """
        unfinished = [sequence for sequence in self.active if not sequence.is_finished]
        if not unfinished:
            return 0
        ready = [s for s in unfinished if s.path[-1] not in self.cache.pending]
        if not ready:
            self.add_drafts(unfinished)
            self.cache.compute_pending_slots()
            ready = unfinished
        previous_count = sum(len(sequence.tokens) for sequence in ready)
        self.choose_tokens(ready)
        for sequence in ready:
            self.cache.release_slots(sequence.discard_draft())
        return sum(len(sequence.tokens) for sequence in ready) - previous_count

    def add_drafts(self, sequences: list[SequenceState]) -> None:
        cache, on_cpu = self.cache, self.lm.model.device.type == "cpu"
        for sequence in sequences:
            remaining_count = sequence.request.max_new_tokens - len(sequence.tokens) - 1
            draft = build_draft(sequence.ids, len(sequences), on_cpu)
            sequence.draft = draft[: min(remaining_count, len(cache.free_slots))]
            sequence.path = cache.extend_path(sequence.path, [*sequence.ids, *sequence.draft])

    def choose_tokens(self, sequences: list[SequenceState]) -> None:
        """Append a token to each sequence, and then more while they equal its draft."""
        vocabulary_size = len(self.lm.model.get_output_embeddings().weight)
        # The masks and the noise are computed first, while a GPU is still running the step.
        requests = [s.build_token_request(vocabulary_size) for s in sequences]
        slots = np.unique(np.concatenate([s.path[len(s.ids) - 1 :] for s in sequences]))
        kernel = self.lm.gpu_paths.get_shared_kernel()
        slot_logits = compute_logits(self.lm.model, self.cache.hidden[slots.tolist()], kernel)
        selector = TokenSelector(slot_logits)
        while sequences:
            rows = slots.searchsorted([s.path[len(s.ids) - 1] for s in sequences])
            tokens = selector.select_tokens(rows, requests)
            for sequence, token in zip(sequences, tokens, strict=True):
                sequence.append_token(token)
                sequence.append_forced_tokens()
            sequences = [s for s in sequences if s.has_logits and not s.is_finished]
            requests = [s.build_token_request(vocabulary_size) for s in sequences]

    def extend_paths(self) -> None:
        """Give the new tokens slots. If too few are free, the newest sequences wait again."""
        cache = self.cache
        while sum(len(s.ids) - len(s.path) for s in self.active) > len(cache.free_slots):
            self.queue.appendleft(self.active[-1])
            self.remove_sequence(self.active[-1])
        extended = [s for s in self.active if len(s.ids) > len(s.path)]
        following_tree = [s for s in extended if cache.is_from_tree[s.path[-1]]]
        for sequence in extended:
            sequence.path = cache.extend_path(sequence.path, sequence.ids)
        cache.copy_from_tree((sequence.path, sequence.ids) for sequence in following_tree)

    def remove_sequence(self, sequence: SequenceState) -> None:
        self.cache.release_path(sequence.path, sequence.ids)
        self.active.remove(sequence)
        sequence.path = EMPTY_PATH
