"""A real transformer whose next-token probabilities are given by a table."""

import math
from copy import deepcopy
from functools import cache

import torch
from conftest import tiny_model

import course_utils as cu

END = "<|im_end|>"
HIDDEN_SIZE = 32
copy_tokenizer_once = cache(deepcopy)  # a copy takes longer than most tests


def build_bigram_model(tokenizer, table):
    """`table[previous][next]` is P(next | previous), by token text. Other rows are uniform."""

    def get_id(text):
        (token,) = tokenizer.encode(text, add_special_tokens=False)
        return token

    model = tiny_model("llama", tokenizer, tie_word_embeddings=False, rms_norm_eps=1e-12)
    embeddings, head = model.get_input_embeddings().weight, model.lm_head.weight
    with torch.no_grad():
        for layer in model.model.layers:
            layer.self_attn.o_proj.weight.zero_()
            layer.mlp.down_proj.weight.zero_()
        model.model.norm.weight.fill_(HIDDEN_SIZE**-0.5)  # so a one-hot vector passes unchanged
        embeddings.zero_()[:, 0] = 1
        head.zero_()
        for column, (previous, row) in enumerate(table.items(), start=1):
            assert math.isclose(sum(row.values()), 1)
            embeddings[get_id(previous)] = torch.eye(HIDDEN_SIZE)[column]
            head[:, column] = -60
            for text, probability in row.items():
                head[get_id(text), column] = math.log(probability)
    lm = cu.LanguageModel(model, tokenizer)
    lm.private_tokenizer = copy_tokenizer_once(tokenizer)
    return lm
