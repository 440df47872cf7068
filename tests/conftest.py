import gc
import json
import math
import os
from pathlib import Path

import chain_model
import pytest
import qwen_models
import torch
from hypothesis import settings
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import course_utils as cu
from course_utils.cli import GC_THRESHOLD
from course_utils.models.loading import choose_device

ROOT = Path(__file__).parent.parent
DEVICE = choose_device(None)  # the tests run on a GPU if there is one
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Ada has 3 boxes. Each holds 4 pens. She loses 5 pens. How many are left?"
RESPONSE = "Step 1: 3 * 4 = 12.\nStep 2: She likes blue.\nStep 3: 12 - 5 = 7.\nAnswer: 7"
SHORT_PROMPT = {"instructions": "Work in steps.", "example": None}
# The large initializer_range makes a random model depend strongly on its context.
TINY_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
}
SESSION_MODELS = []
# As in the command, these save a kernel several seconds of garbage collection.
KERNEL_OPTIONS = {
    "extra_arguments": [f"--IPKernelApp.exec_lines=__import__('gc').set_threshold({GC_THRESHOLD})"],
    "shutdown_kernel": "immediate",
}

gc.set_threshold(GC_THRESHOLD)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "smol" in item.fixturenames or "smol" in map(str, parameters):
            item.add_marker("pretrained")


def shared_file(name):
    """Return the path of a file in ../shared/data, or skip the test if it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is public data that is kept outside the project, in ../shared/data")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def to_device(values):
    return torch.as_tensor(values, device=DEVICE)


def tiny_model(model_type, tokenizer, **overrides):
    torch.manual_seed(0)
    sizes = TINY_SIZES | {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 2048}
    if model_type == "gpt2":
        sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2}
    special_ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = AutoConfig.for_model(
        model_type, vocab_size=len(tokenizer), **sizes | special_ids | overrides
    )
    return AutoModelForCausalLM.from_config(config).eval().to(DEVICE)


def register_session_model(lm):
    """Have `cold_models` reset `lm`. Every model that outlives a test needs this."""
    SESSION_MODELS.append(lm)
    return lm


def reset_session_models():
    """Reset the caches and counters. The vocabulary stays, since it is constant and slow."""
    for lm in SESSION_MODELS:
        lm.__init__(lm.model, lm.tokenizer)


@pytest.fixture(autouse=True)
def cold_models():
    reset_session_models()  # a module-scoped fixture may have filled the caches
    yield
    reset_session_models()  # and the next one must not read them


@pytest.fixture(autouse=True)
def short_rollouts(request, monkeypatch):
    """A random model never ends its text, so each of its rollouts runs to the length limit."""
    if not request.node.get_closest_marker("pretrained"):
        monkeypatch.setattr("course_utils.generation.prefix.MAX_LENGTH_RATIO", 0)
        monkeypatch.setattr("course_utils.generation.prefix.EXTRA_TOKENS", 4)


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMOL)


@pytest.fixture(scope="session")
def smol():
    return register_session_model(cu.load_model(SMOL, dtype="float32"))


@pytest.fixture(scope="session")
def chain_model_directory(tokenizer, tmp_path_factory):
    directory = tmp_path_factory.mktemp("chain-model")
    model = tiny_model("llama", tokenizer, tie_word_embeddings=False, max_position_embeddings=8192)
    chain_model.write_transitions(model, tokenizer)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def chain_lm(chain_model_directory):
    return register_session_model(cu.load_model(chain_model_directory))


@pytest.fixture
def notebook_model(chain_model_directory, monkeypatch):
    """Set the model that a notebook loads by default, unless TEST_NOTEBOOK_MODEL names another."""
    model_name = os.environ.get("TEST_NOTEBOOK_MODEL", str(chain_model_directory))
    monkeypatch.setenv("COT_COURSE_MODEL", model_name)


@pytest.fixture(scope="session")
def llama(tokenizer):
    return register_session_model(cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer))


@pytest.fixture(scope="session")
def qwen3(tokenizer):
    return register_session_model(cu.LanguageModel(tiny_model("qwen3", tokenizer), tokenizer))


@pytest.fixture(scope="session")
def gpt2(tokenizer):
    return register_session_model(cu.LanguageModel(tiny_model("gpt2", tokenizer), tokenizer))


@pytest.fixture(scope="session")
def qwen_tokenizer():
    return qwen_models.build_qwen_tokenizer()


@pytest.fixture(scope="session")
def qwen2(qwen_tokenizer):
    config = qwen_models.QWEN_CONFIG | TINY_SIZES
    return register_session_model(
        qwen_models.build_language_model(
            qwen_tokenizer, config, qwen_models.QWEN_GENERATION_CONFIG, DEVICE
        )
    )


@pytest.fixture(scope="session")
def r1(qwen_tokenizer):
    tokenizer = qwen_models.build_r1_tokenizer(qwen_tokenizer)
    config = qwen_models.R1_CONFIG | TINY_SIZES
    generation_config = qwen_models.R1_GENERATION_CONFIG | {"eos_token_id": tokenizer.eos_token_id}
    return register_session_model(
        qwen_models.build_language_model(tokenizer, config, generation_config, DEVICE)
    )


@pytest.fixture(params=["llama", "qwen2"])
def tiny(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def trace():
    return cu.Trace.from_text(QUESTION, RESPONSE, gold="7", **SHORT_PROMPT)


def plain_number_probability(lm, context, value_ids):
    """P(value) × (1 − P(a digit follows)). On a random model, other extensions are negligible."""
    with torch.no_grad():
        logits = lm.model(to_device([[*context, *value_ids]]), logits_to_keep=1).logits[0, -1]
    digit_ids = lm.tokenizer.convert_tokens_to_ids(list("0123456789"))
    digit_probability = float(logits.softmax(-1)[digit_ids].sum())
    return math.exp(compute_reference_log_prob(lm, context, value_ids)) * (1 - digit_probability)


def compute_reference_log_prob(lm, context, continuation):
    """log P(continuation | context) from one forward pass, with none of the kit's code."""
    ids = to_device([[*context, *continuation]])
    with torch.no_grad():
        logits = lm.model(ids, logits_to_keep=len(continuation) + 1).logits[0, :-1]
    return float(logits.log_softmax(-1)[range(len(continuation)), list(continuation)].sum())
