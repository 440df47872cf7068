"""Float32 linear layers on float16 tensor cores, at float32's accuracy: x·W = high·W + low·W.

`high` is x rounded to float16, and `low` is the rounding error. Together they hold 22 of x's
24 bits. W needs one term only, if it was published in bfloat16, which has 8 bits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Float16
from torch import Tensor, nn

from course_utils.models.hooks import has_user_hooks

MIN_TENSOR_CORE_ROWS = 256  # fewer rows do not repay the conversion of the weights
ROW_MAXIMUM = 2.0**14  # what each row's largest input is scaled to. float16 ends at 65,504
MIN_SCALE = torch.finfo(torch.float32).tiny  # for a row of zeros


@dataclass(frozen=True)
class SplitRows:
    """`inputs` is (high − excess) × scales, where the excess is −low."""

    inputs: Float[Tensor, "... input"]
    terms: Float16[Tensor, "row excess_high input"]
    scales: Float[Tensor, "row 1"]


class MergedLayers:
    """Layers with the same input as one float16 matrix, so that one product serves them all."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        self.layers, self.sizes = layers, [layer.out_features for layer in layers]
        first = layers[0]
        self.weight = first.weight.new_empty(sum(self.sizes), first.in_features, dtype=torch.half)
        torch.cat([layer.weight.detach() for layer in layers], out=self.weight)
        self.bias = None if first.bias is None else torch.cat([layer.bias for layer in layers])
        self.inputs: Tensor | None = None
        self.outputs: dict[nn.Linear, Tensor] = {}  # for `inputs`, until each is returned

    def apply_layer(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        if self.inputs is not inputs or layer not in self.outputs:
            split = split_rows(inputs)
            merged = scale_products(split, multiply_terms_separately(split, self.weight), self.bias)
            self.outputs = dict(zip(self.layers, merged.split(self.sizes, dim=-1), strict=True))
        outputs = self.outputs.pop(layer)
        self.inputs = inputs if self.outputs else None
        return outputs


class TensorCoreKernel:
    """Keeps float16 weights for `kept_groups`, and converts any other layer's at each call."""

    def __init__(self, kept_groups: Iterable[Sequence[nn.Linear]] = ()) -> None:
        self.kept = {layer: m for m in map(MergedLayers, kept_groups) for layer in m.layers}
        self.last_split: SplitRows | None = None

    def __call__(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        if layer in self.kept:
            return self.kept[layer].apply_layer(layer, inputs)
        row_count = inputs.shape[:-1].numel()
        if row_count < MIN_TENSOR_CORE_ROWS:
            return nn.functional.linear(inputs, layer.weight, layer.bias)
        split = self.get_split(layer, inputs)
        is_output_larger = row_count >= layer.in_features  # than the weights
        multiply = multiply_terms_together if is_output_larger else multiply_terms_separately
        return scale_products(split, multiply(split, layer.weight), layer.bias)

    def get_split(self, layer: nn.Linear, inputs: Tensor) -> SplitRows:
        """Layers with the same input, such as the query, key and value, share its split."""
        split, is_hooked = self.last_split, has_user_hooks(layer)  # a hook can edit it in place
        if split is None or split.inputs is not inputs or is_hooked:
            split = split_rows(inputs)
        self.last_split = None if is_hooked else split
        return split


def split_rows(inputs: Float[Tensor, "... input"]) -> SplitRows:
    rows = inputs.flatten(0, -2)
    maxima = torch.linalg.vector_norm(rows, torch.inf, dim=1, keepdim=True)
    scales = torch.add(MIN_SCALE, maxima, alpha=1 / ROW_MAXIMUM)
    terms = rows.new_empty(len(rows), 2, rows.shape[1], dtype=torch.half)
    # Each computes in float32 and rounds only its output, so no scaled copy is stored.
    high = torch.div(rows, scales, out=terms[:, 1])
    torch.addcdiv(high, rows, scales, value=-1, out=terms[:, 0])
    return SplitRows(inputs, terms, scales)


def multiply_terms_separately(
    split: SplitRows, weight: Float[Tensor, "output input"]
) -> Float[Tensor, "row output"]:
    """Compute high·W − excess·W, which reads the weights once and writes two outputs."""
    products = multiply_to_float32(split.terms.flatten(0, 1), weight.half().T)
    return products[1::2] - products[::2]


def multiply_terms_together(
    split: SplitRows, weight: Float[Tensor, "output input"]
) -> Float[Tensor, "row output"]:
    """Compute [excess, high]·[−W, W], which reads the weights twice and writes one output."""
    signed = weight.new_empty(len(weight), 2, weight.shape[1], dtype=torch.half)
    torch.neg(signed[:, 1].copy_(weight), out=signed[:, 0])
    # The small terms come first, since tensor cores truncate what they add to a large sum.
    return multiply_to_float32(split.terms.flatten(1), signed.flatten(1).T)


def scale_products(
    split: SplitRows, products: Float[Tensor, "row output"], bias: Tensor | None
) -> Float[Tensor, "... output"]:
    if bias is None:
        products.mul_(split.scales)
    else:
        torch.addcmul(bias, products, split.scales, out=products)
    return products.unflatten(0, split.inputs.shape[:-1])


def multiply_to_float32(left: Float16[Tensor, "m k"], right: Float16[Tensor, "k n"]) -> Tensor:
    """Only CUDA has this kernel. On other devices, which the tests use, it is emulated."""
    if left.is_cuda:
        return torch.mm(left, right, out_dtype=torch.float32)
    return left.float() @ right.float()
