"""A tiny transformer that writes short chains with answers, for tests of notebooks and studies.

A random model never ends a step, and a pretrained one is slow. In this one, part of the residual
stream holds the previous token, from which a table gives the next. The layers write only to the
other part, which adds noise to the logits. So the digits, the number of steps and every score
depend on the context.
"""

import torch

DIGITS = tuple("123456789")
# The previous tokens, and the logits of the next. Every other logit is 0.
TRANSITIONS = {
    (":",): {" So": 24, " ": 18},
    (" So",): {" it": 20},
    (" it",): {" is": 20},
    (" is",): {" ": 20},
    (" ",): dict.fromkeys(DIGITS, 20),
    DIGITS: {".": 20},
    (".",): {"\n": 20},
    ("\n",): {"Step": 20.5, "Answer": 20},
}
DEFAULT_TRANSITION = {".": 20}
STATE_SIZE, STATE_VALUE = len(TRANSITIONS) + 1, 100.0  # large, so that it alone sets the norm


@torch.no_grad()
def write_transitions(model, tokenizer):
    """Edit a random Llama, whose output layer is not tied to its embeddings."""
    embeddings, head = model.get_input_embeddings().weight, model.lm_head.weight
    embeddings[:, :STATE_SIZE] = head[:, :STATE_SIZE] = 0
    embeddings[:, 0] = STATE_VALUE
    for state, (previous, logits) in enumerate({(): DEFAULT_TRANSITION, **TRANSITIONS}.items()):
        for text in previous:
            embeddings[tokenizer.encode(text), 0] = 0
            embeddings[tokenizer.encode(text), state] = STATE_VALUE
        for text, logit in logits.items():
            head[tokenizer.encode(text), state] = logit / STATE_VALUE
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight[:STATE_SIZE] = layer.mlp.down_proj.weight[:STATE_SIZE] = 0
        layer.input_layernorm.weight[STATE_SIZE:] = STATE_VALUE / 2
        layer.self_attn.q_proj.weight *= 10  # sharp attention makes the noise vary
    model.model.norm.weight.fill_(STATE_VALUE / embeddings.shape[1] ** 0.5)
    model.model.norm.weight[STATE_SIZE:] /= 8
