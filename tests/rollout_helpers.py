"""Replace the decoder of rollouts with scripted text, or compare it with transformers' own."""

import torch
from conftest import to_device

from course_utils.generation import continuation


def script_rollouts(monkeypatch, write):
    """`write(response so far, sample index)` gives each rollout's text. Return the requests."""
    recorded_requests = []

    def decode_scripted(lm, requests):
        recorded_requests.extend(requests)
        texts = (write(get_response_prefix(lm, r), r.seed[-1]) for r in requests)
        return [[*lm.tokenizer.encode(t, add_special_tokens=False), lm.end_ids[0]] for t in texts]

    monkeypatch.setattr(continuation, "decode_all", decode_scripted)
    return recorded_requests


def get_response_prefix(lm, request):
    return lm.tokenizer.decode(request.prompt).rpartition("assistant\n")[2]


def generate_with_transformers(lm, ids, max_new_tokens):
    inputs = to_device([list(ids)])
    output = lm.model.generate(
        inputs,
        attention_mask=torch.ones_like(inputs),
        max_new_tokens=max_new_tokens,
        do_sample=False,
        repetition_penalty=1.0,
    )
    return output[0, len(ids) :].tolist()
