"""The keys and values of the sequences that are being decoded.

As in the prefix tree, each distinct prefix has one slot. The tree can evict a slot at any call,
so decoding has slots of its own, each of which is freed when its last sequence ends.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from course_utils.models.decoding_step import PADDING_SLOT, KVStore, build_step_inputs
from course_utils.models.forward import translate_oom_errors
from course_utils.models.language_model import LanguageModel
from course_utils.models.prefix_tree import SlotPath
from course_utils.models.tree_attention import ROOT, gather_slots


class BatchKVCache:
    def __init__(self, lm: LanguageModel, slot_count: int) -> None:
        self.lm, self.capacity = lm, slot_count + 1  # with the padding slot
        self.free_slots = list(range(slot_count, PADDING_SLOT, -1))  # a stack
        self.reference_counts = np.zeros(self.capacity, dtype=int)
        self.is_from_tree = np.zeros(self.capacity, dtype=bool)
        self.children: dict[tuple[int, int], int] = {}  # (parent slot, token) -> slot
        self.edges: dict[int, tuple[int, int]] = {}  # the inverse
        self.pending: dict[int, SlotPath] = {}  # the path to each slot that is not computed yet
        self.layers: dict[int, KVStore] = {}
        self.hidden = torch.empty(0)  # [slot, width]
        self.run_step = lm.gpu_paths.create_step_function(self.layers)

    def count_missing_slots(self, ids: Sequence[int]) -> int:
        """Return how many free slots a new sequence needs."""
        slot = ROOT
        for position, token in enumerate(ids):
            if (slot, token) not in self.children:
                return len(ids) - position
            slot = self.children[slot, token]
        return 0

    def extend_path(self, path: SlotPath, ids: Sequence[int]) -> SlotPath:
        """Return the path of `ids`, given that of a prefix. Slots that are new become pending."""
        start, parent = len(path), int(path[-1]) if len(path) else ROOT
        path = np.concatenate([path, np.empty(len(ids) - start, dtype=int)])
        for position in range(start, len(ids)):
            edge = parent, ids[position]
            if edge not in self.children:
                slot = self.children[edge] = self.free_slots.pop()
                self.edges[slot], self.pending[slot] = edge, path[: position + 1]
                self.is_from_tree[slot] = False
            path[position] = parent = self.children[edge]
        self.reference_counts[path[start:]] += 1
        return path

    def release_path(self, path: SlotPath, ids: Sequence[int]) -> None:
        """Copy a sequence into the prefix tree, for scoring, and free the slots only it uses."""
        computed = [slot for slot in path.tolist() if slot not in self.pending]
        if computed:
            self.lm.tree.insert_sequence(ids[: len(computed)], self.layers, self.hidden, computed)
        self.release_slots(path)

    def release_slots(self, slots: SlotPath) -> None:
        """Drop one reference to each slot of a path's end, and free those that have none left."""
        self.reference_counts[slots] -= 1
        for slot in slots[self.reference_counts[slots] == 0][::-1].tolist():
            del self.children[self.edges.pop(slot)]
            self.pending.pop(slot, None)
            self.free_slots.append(slot)

    @translate_oom_errors()
    def copy_from_tree(self, sequences: Iterable[tuple[SlotPath, Sequence[int]]]) -> None:
        """Fill those pending slots of each (path, ids) that the prefix tree has computed."""
        tree = self.lm.tree
        sources: dict[int, int] = {}  # the slot in the tree, for each slot here
        for path, ids in sequences:
            tree_path = tree.find_computed_prefix(ids)
            self.is_from_tree[path[: len(tree_path)]] = True
            pairs = zip(path.tolist(), tree_path, strict=False)
            sources |= {slot: tree_slot for slot, tree_slot in pairs if slot in self.pending}
        if not sources:
            return
        if not self.layers:
            self._allocate_like_tree()
        slots, tree_slots = torch.tensor(list(sources.items()), device=self.hidden.device).T
        for layer, store in self.layers.items():
            selected = gather_slots(tree.layers[layer], tree_slots)
            store.index_copy_(2, slots.to(store.device), selected)
        self.hidden[slots] = tree.hidden[tree_slots]
        for slot in sources:
            del self.pending[slot]

    def compute_pending_slots(self) -> None:
        """Run every pending token, in one forward pass."""
        # Sorting the paths makes those with a long common prefix adjacent.
        slots = sorted(self.pending, key=lambda slot: self.pending[slot].tobytes())
        model, paths = self.lm.model, [self.pending[slot] for slot in slots]
        token_ids = [self.edges[slot][1] for slot in slots]
        inputs = build_step_inputs(model, token_ids, paths, padded=model.device.type != "cpu")
        hidden = self.run_step(inputs)
        self.hidden.index_copy_(0, inputs.tokens[2].to(hidden.device), hidden)
        self.lm.tokens_run_outside_tree += len(slots)
        self.pending.clear()

    def _allocate_like_tree(self) -> None:
        tree = self.lm.tree
        self.hidden = tree.hidden.new_empty(self.capacity, tree.hidden.shape[1])
        for layer, tree_store in tree.layers.items():
            _, head_count, _, head_dim = tree_store.shape
            self.layers[layer] = tree_store.new_empty(2, head_count, self.capacity, head_dim)
            # Uninitialised memory can hold NaN, which propagates even with a weight of 0.
            self.layers[layer][:, :, PADDING_SLOT] = 0
