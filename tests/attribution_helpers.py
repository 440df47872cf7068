"""Helpers for the tests of attribution methods and their evaluation."""

import numpy as np
import torch
from conftest import to_device

import course_utils as cu

ROLLOUT_METHODS = ("total-effect", "corruption", "resampling")
FAST_OPTIONS = {name: {"samples": 1} for name in ROLLOUT_METHODS}
FAST_OPTIONS["integrated-gradients"] = {"steps": 4}


def attribute_with_scores(lm, trace, scores):
    return cu.attribute(lm, trace, lambda lm, trace: scores)


def compute_reference_gradient(lm, context, weighted_continuations):
    """Return the context's embeddings, and the gradient of Σ weight · log P(continuation)."""
    embed = lm.model.get_input_embeddings()
    inputs = embed(to_device(context)).detach().requires_grad_()
    total = 0
    for continuation, weight in weighted_continuations:
        embeddings = torch.cat([inputs, embed(to_device(continuation))])[None]
        logits = lm.model(inputs_embeds=embeddings, logits_to_keep=len(continuation) + 1).logits[
            0, :-1
        ]
        total += weight * logits.log_softmax(-1)[range(len(continuation)), continuation].sum()
    return inputs.numpy(force=True), torch.autograd.grad(total, inputs)[0].numpy(force=True)


def split_at_target(lm, trace, target):
    """Return the context's ids, the target's scored ids, and the positions of its sources."""
    tokens = cu.tokenize(lm, trace)
    scored = tokens.scored_in(trace.n_inputs + target)
    sources = np.flatnonzero((tokens.unit >= 0) & (tokens.unit < trace.n_inputs + target))
    return tokens.ids[: scored[0]], tokens.ids[scored], sources
