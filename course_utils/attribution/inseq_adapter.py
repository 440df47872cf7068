"""Run Inseq on exactly the trace's tokens, without modifying the model.

By default, Inseq tokenises strings again, edits the tokenizer and the config, clears the
model's gradients, and runs once for each target token over the whole prompt. Here it gets ids, a
copy to modify, and one step for the whole target. The text before the tokens that it attributes
comes from the prefix tree.
"""

import warnings
from copy import copy, deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from inseq.attr import FeatureAttribution
from inseq.data import BatchEmbedding, BatchEncoding, DecoderOnlyBatch
from inseq.models.huggingface_model import HuggingfaceDecoderOnlyModel
from jaxtyping import Float
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutput

from course_utils.attribution.token_targets import TokenTarget
from course_utils.models.forward import (
    capture_attention_weights,
    compute_hidden_states,
    compute_logits,
)
from course_utils.models.language_model import LanguageModel
from course_utils.progress import Progress, show_progress
from course_utils.scoring.queries import Ids

MAX_TOKENS_PER_BATCH = 512  # bounds the activations that a gradient method holds


def get_batch_size(target: TokenTarget) -> int:
    length = len(target.context) - target.first_source + len(target.continuations[0].ids)
    return max(1, MAX_TOKENS_PER_BATCH // length)


def run_inseq(
    lm: LanguageModel,
    method: str,
    target: TokenTarget,
    start: int,
    baseline: Ids | None = None,
    **arguments: Any,
) -> Any:
    """Return Inseq's step output for the context's tokens from `start` on."""
    with show_progress("Inseq", None, "passes") as progress, warnings.catch_warnings():
        adapter = InseqModelAdapter(lm, target, start, progress)
        batch = adapter.build_batch(
            target.context, target.context if baseline is None else baseline
        )
        batch.input_embeds.requires_grad_(method != "occlusion")
        warnings.filterwarnings(
            "ignore", "Setting forward, backward hooks"
        )  # DeepLIFT removes them
        return FeatureAttribution.load(method, attribution_model=adapter).filtered_attribute_step(
            batch,
            target_ids=adapter.continuation_ids[None, :1],
            attributed_fn=adapter.compute_target,
            attribution_args=arguments,
        )


@lru_cache(maxsize=2)
def copy_tokenizer(tokenizer: Any) -> Any:
    return deepcopy(tokenizer)


class InseqModelAdapter(HuggingfaceDecoderOnlyModel):
    """The model as Inseq sees it: embeddings in, the logits that predict the target out."""

    def __init__(
        self, lm: LanguageModel, target: TokenTarget, start: int, progress: Progress
    ) -> None:
        shallow_copy = copy(lm.model)  # the same weights, under a config of its own
        shallow_copy.config = copy(lm.model.config)
        super().__init__(shallow_copy, tokenizer=copy_tokenizer(lm.tokenizer), model_kwargs={})
        self.lm, self.start, self.progress = lm, start, progress
        self.prefix_cache = lm.tree.build_prefix_cache(target.context[:start].tolist())

        # The continuations are branches after the context, and neither attends to the other.
        n_context = len(target.context)
        positions, branches, predictors = list(range(n_context)), [0] * n_context, []
        for branch, continuation in enumerate(target.continuations, start=1):
            input_count = len(continuation.ids) - 1  # nothing is predicted from its last token
            predictors += [n_context - 1, *range(len(positions), len(positions) + input_count)]
            positions += range(n_context, n_context + input_count)
            branches += [branch] * input_count
        position_of, branch_of = torch.tensor(positions), torch.tensor(branches)
        same_branch = (branch_of == 0) | (branch_of == branch_of[start:, None])
        self.visible = ((position_of <= position_of[start:, None]) & same_branch)[None]
        self.positions, self.predictors = (
            position_of[None, start:],
            torch.tensor(predictors) - start,
        )

        def concatenate_on_device(parts: list[np.ndarray]) -> Tensor:
            return torch.tensor(np.concatenate(parts), device=lm.model.device)

        continuation_inputs = concatenate_on_device(
            [continuation.ids[:-1] for continuation in target.continuations]
        )
        # Embedded once, since a layer method's hook expects one call of the layer in each pass.
        self.continuation_embeddings = self.embed_ids(continuation_inputs).detach()
        self.continuation_ids = concatenate_on_device(
            [continuation.ids for continuation in target.continuations]
        )
        self.weights = concatenate_on_device(
            [continuation.weights.astype(np.float32) for continuation in target.continuations]
        )

    def setup(self, *args: Any, **kwargs: Any) -> None:
        """Inseq's implementation would move the model and clear its gradients."""
        self._device = str(self.model.device)

    def configure_interpretable_embeddings(self, **kwargs: Any) -> None:
        """We pass embeddings in, so the embedding layer need not be swapped out."""

    @torch.no_grad()
    def build_batch(self, context: Ids, baseline: Ids) -> DecoderOnlyBatch:
        ids, baseline_ids = (
            torch.tensor(full_ids[None, self.start :], device=self.lm.model.device)
            for full_ids in (context, baseline)
        )
        encoding = BatchEncoding(ids, torch.ones_like(ids), baseline_ids=baseline_ids)
        embeddings = BatchEmbedding(self.embed_ids(ids), self.embed_ids(baseline_ids))
        return DecoderOnlyBatch(encoding, embeddings)

    def forward(self, inputs: Tensor, input_ids: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Inseq ignores `inputs` if they are ids, so a layer method would not see its baseline."""
        ids = input_ids if inputs.is_floating_point() else inputs
        return super().forward(inputs, ids, *args, **kwargs)

    def get_forward_output(
        self,
        batch: DecoderOnlyBatch,
        use_embeddings: bool = True,
        output_attentions: bool = False,
        **kwargs: Any,
    ) -> CausalLMOutput:
        embeddings = batch.input_embeds if use_embeddings else self.embed_ids(batch.input_ids)
        return self.run_embeddings(embeddings, output_attentions)

    def run_embeddings(
        self, embeddings: Float[Tensor, "row token width"], output_attentions: bool = False
    ) -> CausalLMOutput:
        model, rows = self.lm.model, len(embeddings)
        inputs = torch.cat([embeddings, self.continuation_embeddings.expand(rows, -1, -1)], dim=1)
        with capture_attention_weights(model, output_attentions) as attentions:
            hidden = compute_hidden_states(
                model, inputs, self.positions, self.visible, self.prefix_cache
            )
        backward = torch.is_grad_enabled() and inputs.requires_grad
        self.lm.tokens_run_outside_tree += rows * inputs.shape[1] * (2 if backward else 1)
        self.progress.update(rows)
        logits = compute_logits(model, hidden[:, self.predictors])
        return CausalLMOutput(logits=logits, attentions=tuple(attentions))

    def compute_target(self, step: Any) -> Float[Tensor, " row"]:
        return self.sum_log_probs(step.forward_output)

    def sum_log_probs(self, output: CausalLMOutput) -> Float[Tensor, " row"]:
        log_probs, ids = output.logits.log_softmax(dim=-1), self.continuation_ids
        return log_probs[:, torch.arange(len(ids)), ids] @ self.weights
