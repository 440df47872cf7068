"""Attention for a pack of the prefix tree's nodes, each of which attends only to its ancestors.

The linear layers are fastest on a large pack, but one mask over it would make every token pay for
the keys of all branches. So attention runs in *tiles* of consecutive tokens. A tile reads only the
slots that one of its tokens sees: on a long branch, the shared prefix and the branch so far.
A GPU takes a long branch as one tile, with the causal kernel and no mask.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

ROOT = -1  # the parent of a sequence's first token
MIN_CAUSAL_TOKENS = 256  # shorter branches share a tile, to save kernel calls


@dataclass(frozen=True)
class Tile:
    token_count: int
    key_slots: Int[Tensor, " key"]
    # 0 where the key is visible, and else −∞. None if each token sees every key up to its own.
    mask: Float[Tensor, "token key"] | None

    def get_mask(self, device: torch.device) -> Tensor:
        if self.mask is None:
            return causal_lower_right(self.token_count, len(self.key_slots))
        return self.mask.to(device)


def find_ancestors(
    parents: Sequence[int], slots: range
) -> tuple[Int[Tensor, " key"], Bool[Tensor, "token key"]]:
    """Return the slots that any of `slots` attends to, and which of them each one attends to."""
    outer_parents = {parents[slot] for slot in slots if parents[slot] < slots.start}
    paths = {parent: trace_path(parents, parent) for parent in outer_parents}
    key_slots = np.unique(np.concatenate([*paths.values(), slots]))
    visible = np.zeros((len(slots), len(key_slots)), dtype=bool)
    for row, slot in enumerate(slots):
        if (parent := parents[slot]) in paths:
            visible[row, key_slots.searchsorted(paths[parent])] = True
        else:
            visible[row] = visible[parent - slots.start]
        visible[row, row - len(slots)] = True  # itself: `slots` are the last keys
    return torch.from_numpy(key_slots), torch.from_numpy(visible)


def trace_path(parents: Sequence[int], slot: int) -> Int[np.ndarray, " slot"]:
    """Return `slot` and its ancestors."""
    path = []
    while slot != ROOT:
        path.append(slot)
        slot = parents[slot]
    return np.array(path, dtype=int)


def find_long_branches(parents: Sequence[int], pack: range) -> Iterator[range]:
    """Yield the long runs of slots in which each slot is the parent of the next."""
    starts = [slot for slot in pack[1:] if parents[slot] != slot - 1]
    for start, stop in pairwise([pack.start, *starts, pack.stop]):
        if stop - start >= MIN_CAUSAL_TOKENS:
            yield range(start, stop)


def build_tiles(
    parents: Sequence[int],
    pack: range,
    tile_size: int,
    device: torch.device,
    dtype: torch.dtype,
    use_causal_kernel: bool = False,
) -> list[Tile]:
    branches = find_long_branches(parents, pack) if use_causal_kernel else []
    found: list[tuple[int, Tensor, Tensor | None]] = []
    start = pack.start
    for branch in (*branches, pack[len(pack) :]):
        for first in range(start, branch.start, tile_size):
            slots = range(first, min(first + tile_size, branch.start))
            found.append((len(slots), *find_ancestors(parents, slots)))
        if branch:
            found.append(
                (len(branch), torch.from_numpy(trace_path(parents, branch[-1])).flip(0), None)
            )
        start = branch.stop

    def build_mask(visible: Tensor) -> Tensor:
        return torch.where(visible.to(device), 0.0, -torch.inf).to(dtype)

    # A copy to a GPU waits for the previous pack, so all the host's work comes first.
    return [
        Tile(token_count, key_slots.to(device), None if visible is None else build_mask(visible))
        for token_count, key_slots, visible in found
    ]


def gather_slots(
    store: Float[Tensor, "2 kv_head slot head_dim"], slots: Int[Tensor, "*shape"]
) -> Float[Tensor, "2 kv_head *shape head_dim"]:
    """Return `store[:, :, slots]`. It is several times faster to select the rows of a matrix."""
    matrix, slot_count = store.flatten(0, 2), store.shape[2]
    offsets = torch.arange(0, len(matrix), slot_count, device=store.device)
    # A device_map can put the layers on several devices.
    rows = offsets[:, None] + slots.flatten().to(store.device)
    selected = matrix.index_select(0, rows.flatten())
    return selected.view(2, store.shape[1], *slots.shape, matrix.shape[1])


def attend_to_ancestors(
    queries: Float[Tensor, "head token head_dim"],
    store: Float[Tensor, "2 kv_head slot head_dim"],
    tiles: list[Tile],
    scale: float,
) -> Float[Tensor, "head token head_dim"]:
    # The heads that share keys and values read them through a view, without a copy for each.
    # It repeats the batch, since repeated heads have a CUDA bug: see `select_attention_backends`.
    grouped = queries.unflatten(0, (store.shape[1], -1)).transpose(0, 1)  # [in group, kv_head, ...]
    outputs = []
    for tile, part in zip(tiles, grouped.split([t.token_count for t in tiles], dim=2), strict=True):
        selected, mask = gather_slots(store, tile.key_slots), tile.get_mask(store.device)
        keys, values = selected[:, None].expand(-1, len(grouped), -1, -1, -1)
        output = scaled_dot_product_attention(part, keys, values, mask, scale=scale)
        outputs.append(output.permute(2, 1, 0, 3))  # the model needs the tokens first in memory
    return torch.cat(outputs).flatten(1, 2).transpose(0, 1)
