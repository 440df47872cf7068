"""Run many token sequences through a model, each distinct prefix once.

A causal model's state at a token depends only on the tokens up to it, so sequences with a common
prefix can share that work exactly. They form a tree. Each node is a token with a *slot* that holds
its keys, values and hidden state. New nodes go through the model in packs: a node's position is
its depth, and it attends only to its ancestors.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from weakref import WeakSet

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import PreTrainedModel

from course_utils.errors import OutOfMemoryError
from course_utils.models.forward import (
    KVCacheUpdate,
    compute_hidden_states,
    compute_hidden_states_with_attention,
    supports_custom_attention,
    translate_oom_errors,
)
from course_utils.models.memory import get_kv_bytes_per_token
from course_utils.models.tree_attention import (
    ROOT,
    attend_to_ancestors,
    build_tiles,
    find_ancestors,
    gather_slots,
)
from course_utils.progress import Progress

SlotPath = Int[np.ndarray, " token"]  # the slots of a sequence's tokens
# On a CPU, larger packs were slower. A GPU finishes a smaller one before Python has launched it.
CPU_PACK_TOKENS, ACCELERATOR_PACK_TOKENS = 512, 4096
# Attention is quadratic within a tile, and each tile costs a kernel call in each layer.
CPU_TILE_TOKENS, ACCELERATOR_TILE_TOKENS = 128, 512
LONG_PREFIX_TOKENS = 512  # beyond this depth a tile's own keys are a small share, so it is doubled
MIN_PACK_TOKENS = 8
MAX_SLOTS = 2**15
CAUSAL_KERNEL_MODELS: WeakSet[PreTrainedModel] = WeakSet()  # see gpu_paths.py


class PrefixTree:
    def __init__(self, model: PreTrainedModel, memory_budget: int) -> None:
        self.model = model
        self.capacity = min(memory_budget // get_kv_bytes_per_token(model), MAX_SLOTS)
        self.tokens_run = 0
        self.halving_count = 0  # the pack size is halved after each out-of-memory error
        self.computed_count = 0  # the slots below this have been computed
        self.clear()

    @property
    def tile_tokens(self) -> int:
        return CPU_TILE_TOKENS if self.model.device.type == "cpu" else ACCELERATOR_TILE_TOKENS

    @property
    def pack_tokens(self) -> int:
        """A model's own attention takes the whole pack as one tile."""
        size = CPU_PACK_TOKENS if self.model.device.type == "cpu" else ACCELERATOR_PACK_TOKENS
        if not supports_custom_attention(self.model):
            size = self.tile_tokens
        return max(1, size >> self.halving_count)

    @property
    def retained_count(self) -> int:
        """The number of most recently used tokens that an eviction keeps."""
        return self.capacity // 2

    def clear(self, keep: Sequence[int] = ()) -> None:
        """Empty the tree, except for as much of the prefix `keep` as it holds."""
        if len(keep) and (path := self.find_computed_prefix(keep)):
            self._evict_all_except(np.array(path))
            return
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self.children: dict[tuple[int, int], int] = {}
        self.last_used = np.zeros(self.capacity, dtype=int)  # by slot, a value of `use_count`
        self.use_count = 0
        self.computed_count = 0
        self.layers: dict[int, Tensor] = {}  # each is [keys and values, head, slot, head width]
        self.hidden = torch.empty(0)  # [slot, width]

    def run_sequences(
        self, sequences: Sequence[Sequence[int]], progress: Progress | None = None
    ) -> Iterator[dict[int, SlotPath]]:
        """Yield the paths of the sequences, by index, in groups that fit in memory together.

        A group's slots stay valid until the next group is requested.
        """
        self._ensure_capacity(max(map(len, sequences), default=0))
        group: dict[int, SlotPath] = {}
        # In sorted order, a finished branch is never needed again.
        for index in sorted(range(len(sequences)), key=lambda i: tuple(sequences[i])):
            sequence = sequences[index]
            path = self._find_longest_prefix(sequence)
            if len(self.tokens) + len(sequence) - len(path) > self.capacity:
                yield self._compute_pending_slots(group, progress)
                group, path = {}, self._free_slots(sequence, path)
            group[index] = np.array(self._append_nodes(path, sequence[len(path) :]))
        yield self._compute_pending_slots(group, progress)

    def count_new_tokens(self, sequences: Sequence[Sequence[int]]) -> int:
        """Return how many tokens `run_sequences` would run."""
        ordered = sorted(map(tuple, sequences))
        return sum(
            len(ids) - max(count_shared_tokens(previous, ids), len(self._find_longest_prefix(ids)))
            for previous, ids in pairwise([(), *ordered])
        )

    def run_sequence(self, ids: Sequence[int]) -> SlotPath:
        """Run one sequence, and return its slots."""
        return next(group[0] for group in self.run_sequences([ids]) if group)

    def find_computed_prefix(self, ids: Sequence[int]) -> list[int]:
        """Return the slots of the longest prefix that needs no forward pass."""
        return [slot for slot in self._find_longest_prefix(ids) if slot < self.computed_count]

    def build_prefix_cache(self, ids: Sequence[int]) -> KVCacheUpdate:
        """Run a prefix, and return its KV cache for a forward pass outside the tree."""
        path = self.run_sequence(ids)
        # Indexing copies the inference-mode tensors, so that autograd can use them.
        layers = {layer: store[:, None, :, path] for layer, store in self.layers.items()}

        def update_cache(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            old_keys, old_values = layers[layer].expand(-1, len(keys), -1, -1, -1)
            return torch.cat([old_keys, keys], dim=2), torch.cat([old_values, values], dim=2)

        return update_cache

    @torch.inference_mode()
    def insert_sequence(
        self,
        ids: Sequence[int],
        layers: dict[int, Tensor],
        hidden: Float[Tensor, "slot width"],
        source_slots: list[int],
    ) -> None:
        """Copy a sequence from another cache's slots, so that scoring does not run it again."""
        self._ensure_capacity(len(ids))
        path = self._find_longest_prefix(ids)
        if len(self.tokens) + len(ids) - len(path) > self.capacity:
            path = self._free_slots(ids, path)
        if len(path) == len(ids):
            return
        new = torch.tensor(source_slots[len(path) :], device=hidden.device)
        self._append_nodes(path, ids[len(path) :])
        slots = slice(self.computed_count, len(self.tokens))
        for layer, store in layers.items():
            self._write_kv(layer, slots, *gather_slots(store, new))
        self._mark_computed(slots, hidden[new])

    def _ensure_capacity(self, max_length: int) -> None:
        if max_length > self.capacity:
            self.capacity = max_length + self.tile_tokens
            self.clear()
        if self.computed_count < len(self.tokens):  # the last call was interrupted
            self.clear()

    def _find_longest_prefix(self, sequence: Sequence[int]) -> list[int]:
        """Return the slots of the longest prefix that is in the tree."""
        path, slot = [], ROOT
        for token in sequence:
            if (slot, token) not in self.children:
                break
            slot = self.children[slot, token]
            path.append(slot)
        return path

    def _append_nodes(self, path: list[int], tokens: Sequence[int]) -> list[int]:
        for token in tokens:
            parent = path[-1] if path else ROOT
            self.children[parent, token] = len(self.tokens)
            self.depths.append(len(path))
            path.append(len(self.tokens))
            self.parents.append(parent)
            self.tokens.append(token)
        self._mark_used(path)
        return path

    def _mark_used(self, path: list[int]) -> None:
        self.use_count += 1
        self.last_used[path] = self.use_count

    def _free_slots(self, sequence: Sequence[int], path: list[int]) -> list[int]:
        """Evict the least recently used nodes so that `sequence` fits, and return its new path."""
        self._mark_used(path)
        max_count = self.capacity - (len(sequence) - len(path))
        keep_count = max(len(path), min(self.retained_count, max_count))
        # A parent is used whenever its child is, and has a lower slot, so it is evicted later.
        by_recency = np.argsort(-self.last_used[: len(self.tokens)], kind="stable")
        self._evict_all_except(np.sort(by_recency[:keep_count]))
        return self._find_longest_prefix(sequence)

    @torch.inference_mode()
    def _evict_all_except(self, kept: Int[np.ndarray, " slot"]) -> None:
        """Move the ascending slots `kept`, which include their ancestors, to the front."""
        self.computed_count = 0  # if the move is interrupted, nothing counts as computed
        for store in self.layers.values():
            store[:, :, : len(kept)] = store[:, :, kept]
        self.hidden[: len(kept)], self.last_used[: len(kept)] = (
            self.hidden[kept],
            self.last_used[kept],
        )
        slots = kept.tolist()
        new_slots = {ROOT: ROOT} | {old: new for new, old in enumerate(slots)}
        self.parents = [new_slots[self.parents[slot]] for slot in slots]
        self.depths = [self.depths[slot] for slot in slots]
        tokens = [self.tokens[slot] for slot in slots]
        self.children = {edge: i for i, edge in enumerate(zip(self.parents, tokens, strict=True))}
        self.tokens, self.computed_count = tokens, len(tokens)

    def _compute_pending_slots(
        self, group: dict[int, SlotPath], progress: Progress | None
    ) -> dict[int, SlotPath]:
        while (pending_count := len(self.tokens) - self.computed_count) > 0:
            pack_size = pending_count // -(-pending_count // self.pack_tokens)
            try:
                self._run_pack(slice(self.computed_count, self.computed_count + pack_size))
            except OutOfMemoryError:
                if self.pack_tokens <= MIN_PACK_TOKENS:
                    raise
                self.halving_count += 1
            else:
                if progress:
                    progress.update(pack_size)
        return group

    @torch.inference_mode()
    @translate_oom_errors()
    def _run_pack(self, pack: slice) -> None:
        model, slots = self.model, range(pack.start, pack.stop)
        ids, positions = torch.tensor([self.tokens[pack]]), torch.tensor([self.depths[pack]])

        def attend(
            layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float
        ) -> Tensor:
            store = self._write_kv(layer, pack, keys[0], values[0])
            return attend_to_ancestors(queries[0], store, tiles, scale)[None]

        def update_cache(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            store = self._write_kv(layer, pack, keys[0], values[0])
            selected = gather_slots(store, key_slots)
            return selected[:1], selected[1:]

        if supports_custom_attention(model):
            is_long = model.device.type == "cpu" and self.depths[pack.start] > LONG_PREFIX_TOKENS
            tile_size = self.tile_tokens * (2 if is_long else 1)
            is_causal = model in CAUSAL_KERNEL_MODELS
            tiles = build_tiles(
                self.parents, slots, tile_size, model.device, model.dtype, is_causal
            )
            hidden = compute_hidden_states_with_attention(model, ids, positions, attend)[0]
        else:
            key_slots, visible = find_ancestors(self.parents, slots)
            hidden = compute_hidden_states(model, ids, positions, visible[None], update_cache)[0]
        self._mark_computed(pack, hidden)
        self.tokens_run += len(hidden)

    def _write_kv(self, layer: int, slots: slice, keys: Tensor, values: Tensor) -> Tensor:
        if layer not in self.layers:
            self.layers[layer] = keys.new_empty(2, len(keys), self.capacity, keys.shape[2])
        store = self.layers[layer]
        store[0, :, slots], store[1, :, slots] = keys, values
        return store

    def _mark_computed(self, slots: slice, hidden: Tensor) -> None:
        if not len(self.hidden):
            self.hidden = hidden.new_empty(self.capacity, hidden.shape[1])
        self.hidden[slots] = hidden
        self.computed_count = slots.stop


def count_shared_tokens(first: ArrayLike, second: ArrayLike) -> int:
    """Return the length of the longest common prefix."""
    first, second = np.asarray(first), np.asarray(second)
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
