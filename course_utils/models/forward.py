"""One forward pass, with a custom attention mask, positions and KV cache."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, DynamicCache, PreTrainedModel

from course_utils.errors import CourseError, OutOfMemoryError
from course_utils.models.linear_kernels import (
    LinearKernel,
    replace_forward,
    select_linear_kernel,
    use_linear_kernel,
)
from course_utils.models.rms_norm import apply_rms_norm, list_replaceable_norms
from course_utils.models.threads import limit_threads, update_thread_count

# Given a layer's index and its new keys and values, stores them and returns all to attend to.
KVCacheUpdate = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]
# Given a layer's index, the new tokens' queries, keys and values ([row, head, token, head_dim])
# and the scale of q·k, returns the attention's output in the shape of the queries.
AttentionFunction = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
CUSTOM_ATTENTION_NAME = "course_utils"


def compute_hidden_states(
    model: PreTrainedModel,
    inputs: Int[Tensor, "row token"] | Float[Tensor, "row token width"],
    positions: Int[Tensor, "row token"],
    visible: Bool[Tensor, "row token key"],
    update_cache: KVCacheUpdate,
) -> Float[Tensor, "row token width"]:
    """Return the last layer's output for ids or embeddings. `visible` is the attention mask."""
    mask = torch.zeros(visible.shape, dtype=model.dtype, device=model.device)
    mask.masked_fill_(~visible.to(model.device), torch.finfo(model.dtype).min)
    with inference_context(model), select_attention_backends(model):
        return model.base_model(
            **{"input_ids" if inputs.ndim == 2 else "inputs_embeds": inputs.to(model.device)},
            position_ids=positions.to(model.device),
            attention_mask=mask[:, None],
            use_cache=True,
            **{get_cache_argument_name(model.base_model.__class__): CallbackCache(update_cache)},
        ).last_hidden_state


def select_attention_backends(model: PreTrainedModel) -> AbstractContextManager[None]:
    """Avoid the memory-efficient CUDA kernel if all heads read one key head, with a stride of 0.

    In Colab's PyTorch, it then masks the last of 32n + 1 tokens like the first (pytorch#191937).
    """
    if getattr(model.config, "num_key_value_heads", None) == 1:
        return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
    return nullcontext()


def supports_custom_attention(model: PreTrainedModel) -> bool:
    """A model that runs on SDPA has standard attention, with no soft cap or sink."""
    return model.config._attn_implementation == "sdpa" and model.is_backend_compatible()


def compute_hidden_states_with_attention(
    model: PreTrainedModel,
    ids: Int[Tensor, "row token"],
    positions: Int[Tensor, "row token"],
    attend: AttentionFunction,
) -> Float[Tensor, "row token width"]:
    """Return the last layer's output, with `attend` in place of attention, mask and KV cache."""
    implementation = model.config._attn_implementation
    try:
        model.config._attn_implementation = CUSTOM_ATTENTION_NAME
        with inference_context(model):
            return model.base_model(
                input_ids=ids.to(model.device),
                position_ids=positions.to(model.device),
                use_cache=False,
                attend=attend,
            ).last_hidden_state
    finally:
        model.config._attn_implementation = implementation


def call_custom_attention(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, *_: Any, **options: Any
) -> tuple[Tensor, None]:
    update_thread_count()  # the load can rise during a pass
    scale = options.get("scaling") or queries.shape[-1] ** -0.5
    outputs = options["attend"](module.layer_idx, queries, keys, values, scale)
    return outputs.transpose(1, 2).contiguous(), None


AttentionInterface.register(CUSTOM_ATTENTION_NAME, call_custom_attention)


def compute_logits(
    model: PreTrainedModel, hidden: Float[Tensor, "... width"], kernel: LinearKernel | None = None
) -> Float[Tensor, "... vocabulary"]:
    """Return the logits in float32, whatever the model's dtype."""
    head = model.get_output_embeddings()
    with use_linear_kernel(head, kernel), inference_context(head):
        logits = head(hidden).float()
    validate_finite(logits.sum(dim=-1))
    return logits


def validate_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise CourseError(
            "The model gave NaN or infinite scores, which usually means that its dtype "
            'overflowed. Load it with load_model(name, dtype="float32").'
        )


@contextmanager
def inference_context(module: torch.nn.Module) -> Iterator[None]:
    """Disable dropout and enable the faster kernels, and restore both on exit."""
    submodules = list(module.modules())
    norms = [] if torch.is_grad_enabled() else list_replaceable_norms(submodules)
    training_modules = [submodule for submodule in submodules if submodule.training]
    for submodule in training_modules:
        submodule.training = False
    try:
        with (
            translate_oom_errors(),
            limit_threads(),
            use_linear_kernel(module, select_linear_kernel(module)),
            replace_forward(norms, apply_rms_norm),
        ):
            yield
    finally:
        for submodule in training_modules:
            submodule.training = True


@contextmanager
def translate_oom_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # only CUDA has an error class for it
        if not re.search("out ?of ?memory|allocate memory", repr(error), re.IGNORECASE):
            raise
        raise OutOfMemoryError(
            "The device ran out of memory. Free it (in a notebook, restart the kernel so that "
            "only one model is loaded), use shorter chains, or choose a smaller model."
        ) from error


@contextmanager
def capture_attention_weights(model: PreTrainedModel, enabled: bool) -> Iterator[list[Tensor]]:
    """Collect each layer's weights, which only eager attention computes."""
    weights: list[Tensor] = []
    with ExitStack() as cleanup:
        if enabled:
            cleanup.callback(model.set_attn_implementation, model.config._attn_implementation)
            model.set_attn_implementation("eager")
            for submodule in model.modules():
                if type(submodule).__name__.endswith("Attention"):
                    hook = submodule.register_forward_hook(
                        lambda _, __, out: weights.append(out[1])
                    )
                    cleanup.callback(hook.remove)
        yield weights


class CallbackCache(DynamicCache):
    """A KV cache that delegates each update to a callback."""

    def __init__(self, update_cache: KVCacheUpdate) -> None:
        super().__init__()
        self.update_cache = update_cache

    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self.update_cache(layer_idx, keys, values)


@cache
def get_cache_argument_name(model_class: Any) -> str:
    """transformers renamed the argument between Colab's version and the newest."""
    parameters = inspect.signature(model_class.forward).parameters
    return "cache" if "cache" in parameters else "past_key_values"
