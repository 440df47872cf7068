"""A model and its tokenizer, with a cache of what has been computed."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from course_utils.errors import CourseError
from course_utils.models.chat_template import can_think
from course_utils.models.forward import compute_logits, inference_context
from course_utils.models.gpu_paths import GpuPaths
from course_utils.models.hooks import get_model_state, remove_leaked_hooks
from course_utils.models.memory import get_free_memory, get_kv_bytes_per_token
from course_utils.models.prefix_tree import PrefixTree
from course_utils.models.vocabulary import Vocabulary, get_vocabulary

MIN_MEMORY_BUDGET, TARGET_CACHED_TOKENS = 2**30, 2**14


class LanguageModel:
    """A chat model and its tokenizer, neither of which the kit modifies.

    Args:
        model: A causal language model from transformers.
        tokenizer: Its fast tokenizer, with a chat template.
        memory_budget: The limit, in bytes, on the keys and values that are cached for reuse. One
            whole sequence is always cached, even if it needs more. By default, enough for 16,384
            tokens: at most a quarter of the free memory, but at least 1 GiB.

    Raises:
        CourseError: If the model is a base model.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerFast,
        memory_budget: int | None = None,
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.name: str = model.name_or_path or type(model).__name__
        validate_chat_model(self.name, tokenizer)
        if memory_budget is None:
            memory_budget = choose_memory_budget(model)
        self.tree = PrefixTree(model, memory_budget)
        self.gpu_paths = GpuPaths(model)
        self.log_prob_cache: dict[bytes, float] = {}
        self.tokens_run_outside_tree = 0
        self._model_state: object = None
        self._is_validated = False

    def __repr__(self) -> str:
        return f"LanguageModel({self.name}, {self.dtype}, {self.model.device})"

    @property
    def dtype(self) -> str:
        return str(self.model.dtype).removeprefix("torch.")

    @property
    def thinks(self) -> bool:
        """Whether it is a reasoning model, which takes style="think"."""
        return can_think(self.tokenizer)

    @property
    def tokens_run(self) -> int:
        """The number of tokens that the kit has run through the model."""
        return self.tree.tokens_run + self.tokens_run_outside_tree

    @cached_property
    def private_tokenizer(self) -> PreTrainedTokenizerFast:
        """A copy to encode with, since each call leaves its options set on the backend."""
        return deepcopy(self.tokenizer)

    @cached_property
    def end_ids(self) -> list[int]:
        """The tokens that end a turn. The first is the one that closes a pasted response."""
        configured = self.model.generation_config.eos_token_id
        others = configured if isinstance(configured, list) else [configured]
        ids = dict.fromkeys([self.tokenizer.eos_token_id, *others])
        return [token for token in ids if token is not None and token < len(self.tokenizer)]

    @cached_property
    def context_length(self) -> int:
        """The maximum sequence length. Our masks have no sliding window, so a window limits it."""
        config = self.model.config
        layer_types = getattr(config, "layer_types", None) or ["sliding_attention"]
        window = getattr(config, "sliding_window", None)
        if window and any("sliding" in layer_type for layer_type in layer_types):
            return min(window, config.max_position_embeddings)
        return config.max_position_embeddings

    @cached_property
    def vocabulary(self) -> Vocabulary:
        size = self.model.get_output_embeddings().weight.shape[0]
        backend = self.private_tokenizer.backend_tokenizer
        backend.no_padding()
        backend.no_truncation()
        return get_vocabulary(backend.to_str(), len(self.tokenizer), size, tuple(self.end_ids))

    def text_of(self, ids: Sequence[int]) -> str:
        """Decode a response, without its end token."""
        text_ids = [token for token in ids if token not in self.end_ids]
        return self.tokenizer.backend_tokenizer.decode(text_ids, skip_special_tokens=False)

    def forget(self, keep: Sequence[int] = ()) -> None:
        """Clear the caches, except for the keys and values of the token prefix `keep`."""
        self.tree.clear(keep)
        self.log_prob_cache.clear()

    def validate_context_length(self, token_count: int) -> None:
        if token_count > self.context_length:
            raise CourseError(
                f"The text has {token_count:,} tokens, and {self.name} attends to at most "
                f"{self.context_length:,}. Shorten it, or choose a model with a longer context."
            )

    def prepare_run(self, token_count: int) -> None:
        """Validate the model and `token_count`, and clear the caches if the model has changed."""
        self.validate_context_length(token_count)
        remove_leaked_hooks(self.model)
        # Students fine-tune, cast and hook models, which invalidates cached results.
        state = get_model_state(self.model)
        if state != self._model_state:
            self.forget()
            self.gpu_paths.verify_paths()
            self._model_state = state
        if not self._is_validated:
            validate_prefix_sharing(self.name, self.model)
            self._is_validated = True


def choose_memory_budget(model: PreTrainedModel) -> int:
    """A model whose heads share no keys needs more than 1 GiB to hold a group of problems."""
    target_bytes = TARGET_CACHED_TOKENS * get_kv_bytes_per_token(model)
    return max(MIN_MEMORY_BUDGET, min(target_bytes, get_free_memory(model.device) // 4))


def validate_chat_model(name: str, tokenizer: PreTrainedTokenizerFast) -> None:
    # Qwen's base models ship a chat template, but they were not trained to end a turn with it.
    template = str(tokenizer.chat_template or "")
    if not template or ("<|im_end|>" in template and tokenizer.eos_token == "<|endoftext|>"):
        raise CourseError(
            f"{name} is a base model: it was not tuned to follow a chat template. Choose an "
            "instruction-tuned model, whose name usually ends in -Instruct."
        )


@torch.inference_mode()
def validate_prefix_sharing(name: str, model: PreTrainedModel) -> None:
    """Compare the tree with a plain pass, since some architectures ignore masks or positions."""
    sequences = [[11, 12, 13, 14, 15], [11, 12, 16, 17, 18]]
    with inference_context(model):
        expected = model(torch.tensor(sequences[1:], device=model.device)).logits[0].float()
    mismatch_error = CourseError(
        f"{name} gives other scores when sequences share a prefix, so the kit can't score it "
        'exactly. Use attn_implementation="sdpa", or a Qwen2, Qwen3, Llama or SmolLM2 model.'
    )
    tree = PrefixTree(model, memory_budget=0)
    try:
        paths = [group[1] for group in tree.run_sequences(sequences) if 1 in group]
    except (TypeError, AttributeError, IndexError) as error:
        raise mismatch_error from error
    actual = compute_logits(model, tree.hidden[paths[0]])
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.15
    if (actual - expected).norm() > tolerance * expected.norm():
        raise mismatch_error
