"""One decoding step, for tokens whose keys and values are scattered over shared slots.

Attention takes the tokens in batches. The prefix that a whole batch shares is read once, with no
mask. For the other keys, neighbouring tokens form a *tile*, which reads the union of their
ancestors, and a mask gives each token its own. So no token pays for all sequences' keys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from transformers import PreTrainedModel

from course_utils.models.forward import (
    compute_hidden_states,
    compute_hidden_states_with_attention,
    supports_custom_attention,
)
from course_utils.models.memory import get_kv_bytes_per_token
from course_utils.models.prefix_tree import SlotPath
from course_utils.models.tree_attention import gather_slots

# A larger tile reads shared keys less often, and computes more scores that are then masked.
PADDED_TILE_TOKENS = 8
CPU_BATCH_BYTES = 2**24  # of a batch's keys and values, so that they stay in the CPU's cache
TOKEN_MULTIPLE, SHARED_KEY_MULTIPLE, TILE_KEY_MULTIPLE = 32, 128, 512  # of the padded shapes
PADDING_SLOT = 0  # belongs to no sequence

KVStore = Float[Tensor, "2 kv_head slot head_dim"]  # one layer's keys and values


@dataclass(frozen=True)
class TileBatch:
    """Consecutive tiles that one kernel call attends for."""

    shared_slots: Int[Tensor, " shared_key"]
    key_slots: Int[Tensor, "tile key"]
    mask: Float[Tensor, "tile token key"]  # 0 where the key is visible, and else −∞


@dataclass(frozen=True)
class StepInputs:
    tokens: Int[Tensor, "ids_positions_slots token"]
    tile_batches: list[TileBatch]

    def list_tensors(self) -> list[Tensor]:
        return [self.tokens, *(t for batch in self.tile_batches for t in vars(batch).values())]


def build_step_inputs(
    model: PreTrainedModel, token_ids: Sequence[int], paths: Sequence[SlotPath], padded: bool
) -> StepInputs:
    """`paths` has each token's ancestors and then its own slot, with similar paths adjacent.

    With `padded`, all tokens form one batch of a rounded shape, which suits a GPU.
    """
    tokens = [token_ids, [len(path) - 1 for path in paths], [int(path[-1]) for path in paths]]
    if not supports_custom_attention(model):  # the model's own attention takes one tile
        batches = [build_tile_batch(paths, 0, len(paths), model.device)]
    elif padded:
        padding_count = round_up_size(len(paths), TOKEN_MULTIPLE) - len(paths)
        padding = [0, 0, PADDING_SLOT]  # an id, a position and a slot
        tokens = [[*row, *[x] * padding_count] for row, x in zip(tokens, padding, strict=True)]
        shared_count = count_shared_slots(paths) // SHARED_KEY_MULTIPLE * SHARED_KEY_MULTIPLE
        paths = [*paths, *[paths[-1]] * padding_count]
        batches = [
            build_tile_batch(paths, shared_count, PADDED_TILE_TOKENS, model.device, padded=True)
        ]
    else:
        slot_bytes = get_kv_bytes_per_token(model) // model.config.num_hidden_layers
        batches = list(build_cpu_batches(paths, CPU_BATCH_BYTES // slot_bytes))
    return StepInputs(torch.tensor(tokens, device=model.device), batches)


def build_cpu_batches(paths: Sequence[SlotPath], max_key_count: int) -> Iterator[TileBatch]:
    """Halve the tokens until a part has few keys that it does not share. A tile is one token."""
    shared_count, middle = count_shared_slots(paths), len(paths) // 2
    if len(paths) * (max(map(len, paths)) - shared_count) > max_key_count and middle:
        yield from build_cpu_batches(paths[:middle], max_key_count)
        yield from build_cpu_batches(paths[middle:], max_key_count)
    else:
        yield build_tile_batch(paths, shared_count, 1, torch.device("cpu"))


def count_shared_slots(paths: Sequence[SlotPath]) -> int:
    """Return the length of the common prefix, without any token's own slot."""
    length = min(map(len, paths)) - 1
    prefixes = np.array([path[:length] for path in paths])
    return int((prefixes == prefixes[0]).all(axis=0).sum())  # paths that part never meet again


def build_tile_batch(
    paths: Sequence[SlotPath],
    shared_count: int,
    tile_size: int,
    device: torch.device,
    padded: bool = False,
) -> TileBatch:
    suffixes = [path[shared_count:] for path in paths]
    tiles = [build_tile(suffixes[i : i + tile_size]) for i in range(0, len(paths), tile_size)]
    key_count = max(len(slots) for slots, _ in tiles)
    key_count = round_up_size(key_count, TILE_KEY_MULTIPLE) if padded else key_count
    key_slots = np.full((len(tiles), key_count), PADDING_SLOT)
    visible = np.zeros((len(tiles), tile_size, key_count), dtype=bool)
    for index, (slots, mask) in enumerate(tiles):
        key_slots[index, : len(slots)], visible[index, :, : len(slots)] = slots, mask
    return TileBatch(
        torch.tensor(paths[0][:shared_count], device=device),
        torch.from_numpy(key_slots).to(device),
        torch.where(torch.from_numpy(visible).to(device), 0.0, -torch.inf),
    )


def build_tile(paths: Sequence[SlotPath]) -> tuple[np.ndarray, np.ndarray]:
    """Return the union of the paths' slots, and a mask with a row for each path."""
    visible = np.zeros((len(paths), max(path.max() for path in paths) + 1), dtype=bool)
    for row, path in enumerate(paths):
        visible[row, path] = True
    key_slots = np.flatnonzero(visible.any(axis=0))
    return key_slots, visible.take(key_slots, axis=1)


def round_up_size(size: int, minimum: int) -> int:
    """Round up to a multiple of `minimum`, and to one of two sizes in each doubling."""
    multiple = max(minimum, 2 ** (size - 1).bit_length() // 4)
    return -(-size // multiple) * multiple


def run_step(
    model: PreTrainedModel, stores: dict[int, KVStore], inputs: StepInputs
) -> Float[Tensor, "token width"]:
    """Write the tokens' keys and values to their slots, and return their hidden states."""
    ids, positions, slots = inputs.tokens

    def write_kv(layer: int, keys: Tensor, values: Tensor) -> KVStore:
        # A device_map can put the layers on several devices.
        return stores[layer].index_copy_(2, slots.to(keys.device), torch.cat([keys, values]))

    def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        store, batches = write_kv(layer, keys, values), inputs.tile_batches
        sizes = [batch.mask.shape[:2].numel() for batch in batches]
        by_token = queries[0].transpose(0, 1)  # the order in memory that the model needs back
        outputs = by_token.new_empty(by_token.shape)
        for batch, part, out in zip(
            batches, by_token.split(sizes), outputs.split(sizes), strict=True
        ):
            attend_tiles(part, store, batch, scale, out)
        return outputs.transpose(0, 1)[None]

    if supports_custom_attention(model):
        return compute_hidden_states_with_attention(model, ids[None], positions[None], attend)[0]

    (tile,) = inputs.tile_batches

    def update_cache(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        selected = gather_slots(write_kv(layer, keys, values), tile.key_slots[0])
        return selected[:1], selected[1:]

    return compute_hidden_states(model, ids[None], positions[None], tile.mask == 0, update_cache)[0]


def attend_tiles(
    queries: Float[Tensor, "token head head_dim"],
    store: KVStore,
    batch: TileBatch,
    scale: float,
    out: Float[Tensor, "token head head_dim"],
) -> None:
    """Compute softmax(q·k)·v in float32. The heads that share keys are rows of one product."""
    tile_count, tile_size, key_count = batch.mask.shape
    _, kv_head_count, _, head_dim = store.shape

    def group_heads(tensor: Tensor) -> Float[Tensor, "kv_head tile token head_in_group head_dim"]:
        return tensor.view(tile_count, tile_size, kv_head_count, -1, head_dim).movedim(2, 0)

    keys, values = gather_slots(store, batch.key_slots).float()  # [kv_head, tile, key, head_dim]
    grouped = group_heads(queries).float()
    rows = torch.mul(grouped, scale, out=grouped.new_empty(grouped.shape)).flatten(2, 3)
    scores = rows @ keys.mT
    scores.unflatten(2, (tile_size, -1)).add_(batch.mask[:, :, None].to(store.device))
    shared_keys, shared_values = gather_slots(store, batch.shared_slots).float()
    shared_scores = rows.flatten(1, 2) @ shared_keys.mT
    weights = torch.cat([scores.flatten(1, 2), shared_scores], dim=-1).softmax(dim=-1)
    outputs = weights[..., :key_count].unflatten(1, (tile_count, -1)) @ values
    outputs = outputs.flatten(1, 2).baddbmm_(weights[..., key_count:], shared_values)
    group_heads(out).copy_(outputs.view(grouped.shape))
