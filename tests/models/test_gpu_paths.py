"""The GPU paths. Without a GPU, the float16 product and the capture of a graph are emulated."""

import re
from copy import deepcopy
from weakref import WeakSet

import numpy as np
import pytest
import torch
from conftest import DEVICE, compute_reference_log_prob, tiny_model
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention.bias import causal_upper_left

import course_utils as cu
from course_utils.cli.gpu_report import print_gpu_paths
from course_utils.generation.decoding import Request, decode, decode_all
from course_utils.models import (
    batch_cache,
    cuda_graphs,
    gpu_paths,
    linear_kernels,
    tensor_cores,
    tree_attention,
)
from course_utils.models.decoding_step import build_step_inputs, run_step
from course_utils.models.gpu_paths import CAUSAL_KERNEL, CUDA_GRAPHS, TENSOR_CORES
from course_utils.models.linear_kernels import group_layers_by_input, use_linear_kernel
from course_utils.models.tensor_cores import TensorCoreKernel
from course_utils.scoring import scorer

REQUESTS = [Request([*range(100, 120), i % 3], None, 8 + i, 0.5, seed=(i,)) for i in range(10)]
needs_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a CUDA GPU")


class EmulatedRecorder:
    """Like a graph, it reads the tensors that it was captured with, and reuses its output."""

    def __init__(self, device):
        pass

    def capture_function(self, function):
        output = function()
        return lambda: output.copy_(function())


@pytest.fixture
def build_model(tokenizer, monkeypatch):
    """Return a function that builds a tiny model to which all paths apply."""
    monkeypatch.setattr(linear_kernels, "MIN_WEIGHT_SIZE", 1)
    for module in (tensor_cores, scorer):
        monkeypatch.setattr(module, "MIN_TENSOR_CORE_ROWS", 30)
    monkeypatch.setattr(gpu_paths, "MIN_FREE_BYTES", 0)
    monkeypatch.setattr(gpu_paths, "has_tensor_cores", lambda _: True)  # tests share the GPU
    if DEVICE.type != "cuda":
        paths = [TENSOR_CORES, CUDA_GRAPHS, CAUSAL_KERNEL]
        monkeypatch.setattr(gpu_paths, "list_applicable_paths", lambda _: paths)
        monkeypatch.setattr(cuda_graphs, "GraphRecorder", EmulatedRecorder)
        monkeypatch.setattr(
            batch_cache, "build_step_inputs", lambda *a, **_: build_step_inputs(*a, padded=True)
        )

    def build(published_dtype=torch.bfloat16, **overrides):
        model = tiny_model("qwen2", tokenizer, **overrides)
        for weight in model.parameters():
            weight.data = weight.data.to(published_dtype).float()
        return cu.LanguageModel(model, tokenizer)

    return build


def record_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


def decode_with_plain_paths(lm):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_paths, "list_applicable_paths", lambda _: [])
        return decode_all(cu.LanguageModel(deepcopy(lm.model), lm.tokenizer), REQUESTS)


@pytest.mark.parametrize(
    "multiply", [tensor_cores.multiply_terms_separately, tensor_cores.multiply_terms_together]
)
@given(seed=st.integers(0, 999), exponent=st.integers(-20, 20), has_bias=st.booleans())
def test_split_linear_has_float32_accuracy_at_any_scale(multiply, seed, exponent, has_bias):
    torch.manual_seed(seed)
    inputs = torch.randn(2, 3, 256, device=DEVICE) * 10.0**exponent
    inputs[0, 0, 0] *= 3000  # as in a real model's outlier channels
    inputs[1, 2] = 0
    weight = torch.randn(16, 256, device=DEVICE).bfloat16()
    bias = inputs[0, 1, :16] if has_bias else None
    expected = inputs.cpu().double() @ weight.cpu().double().T + (bias.cpu() if has_bias else 0)
    split = tensor_cores.split_rows(inputs)
    actual = tensor_cores.scale_products(split, multiply(split, weight.float()), bias).cpu()
    assert ((actual - expected).norm(dim=-1) <= 5e-6 * expected.norm(dim=-1)).all()


def test_scores_on_tensor_cores_equal_the_reference(build_model, trace, monkeypatch):
    lm, masks = build_model(), np.random.default_rng(0).random((6, trace.n_units)) < 0.7
    weights = deepcopy(lm.model.state_dict())
    lm.prepare_run(1)
    calls = record_calls(monkeypatch, tensor_cores, "multiply_to_float32")
    expected = cu.reference_score(lm, trace, masks)
    assert not calls
    np.testing.assert_allclose(cu.score(lm, trace, masks), expected, atol=2e-5)
    assert {weight.shape[1] for _, weight in calls} == {16, 32, 64, lm.model.config.vocab_size}
    torch.testing.assert_close(lm.model.state_dict(), weights, rtol=0, atol=0)
    assert not any("forward" in vars(module) for module in lm.model.modules())


def test_layers_with_the_same_input_share_its_split(build_model, trace, monkeypatch):
    lm = build_model()
    lm.prepare_run(1)
    splits = record_calls(monkeypatch, tensor_cores, "split_rows")
    products = record_calls(monkeypatch, tensor_cores, "multiply_to_float32")
    lm.tree.run_sequence(range(100, 160))
    assert (len(splits), len(products)) == (2 * 4, 2 * 7)


@pytest.mark.parametrize("register", ["register_forward_pre_hook", "register_forward_hook"])
def test_a_hook_can_edit_a_shared_input_in_place(build_model, trace, register):
    def halve_input(_, inputs, *__):
        inputs[0].mul_(0.5)

    lm, masks = build_model(), np.ones((1, trace.n_units), dtype=bool)
    getattr(lm.model.model.layers[0].self_attn.k_proj, register)(halve_input)
    actual = cu.score(lm, trace, masks)
    assert lm.gpu_paths.is_enabled(TENSOR_CORES)
    np.testing.assert_allclose(actual, cu.reference_score(lm, trace, masks), atol=2e-5)


def test_graphs_give_the_plain_paths_tokens(build_model, monkeypatch):
    monkeypatch.setattr("course_utils.models.decoding_step.TOKEN_MULTIPLE", 8)
    lm = build_model()
    lm.prepare_run(1)
    captures = record_calls(monkeypatch, cuda_graphs.GraphRecorder, "capture_function")
    products = record_calls(monkeypatch, tensor_cores, "multiply_to_float32")
    assert decode_all(lm, REQUESTS) == decode_with_plain_paths(lm)
    assert len(captures) == 2  # for 16 tokens and for 8
    output_sizes = {32 + 16 + 16, 32, 64 + 64, lm.model.config.vocab_size}  # of the merged layers
    assert {weight.shape[1] for _, weight in products} == output_sizes


@pytest.mark.parametrize("order", ["qkv", "vq", "qq", "kQv"])
def test_merged_layers_equal_plain_ones_in_any_order(tokenizer, order):
    """A capital letter is a layer that gets another input."""
    attention = tiny_model("qwen2", tokenizer).model.layers[0].self_attn.requires_grad_(False)
    layers = {name: getattr(attention, f"{name}_proj") for name in "qkv"}
    for layer in layers.values():
        layer.weight.copy_(layer.weight.bfloat16())
        layer.bias.normal_()
    kernel = TensorCoreKernel([list(layers.values())])
    shared, other = torch.randn(2, 1, 5, 32, device=DEVICE)
    for name in order:
        layer, inputs = layers[name.lower()], shared if name.islower() else other
        outputs = kernel(layer, inputs)
        torch.testing.assert_close(outputs, layer(inputs))
        outputs.zero_()  # as an in-place activation would


def test_batches_share_float16_weights_and_free_them_for_gradients(build_model, trace, monkeypatch):
    lm, copies = build_model(), WeakSet()

    def create_kernel(*layers):
        copies.add(kernel := TensorCoreKernel(*layers))
        return kernel

    monkeypatch.setattr(gpu_paths, "TensorCoreKernel", create_kernel)
    first, second = decode(lm, REQUESTS), decode(lm, REQUESTS[::-1])
    results = [next(first)]
    lm.forget()
    next(second)
    assert len(copies) == 1
    cu.attribute(lm, trace, "saliency", "answer")
    assert len(copies) == 0
    results += first
    assert dict(results) == dict(enumerate(decode_with_plain_paths(lm)))
    assert len(copies) == 0


def test_a_hook_runs_at_every_step(build_model, monkeypatch):
    lm = build_model()
    lm.model.model.layers[0].register_forward_hook(lambda *_: None)
    lm.prepare_run(1)
    captures = record_calls(monkeypatch, cuda_graphs.GraphRecorder, "capture_function")
    decode_all(lm, REQUESTS)
    assert not captures


@pytest.mark.parametrize("layer", ["model.layers.1.mlp.up_proj", "lm_head"])
def test_fine_tuned_weights_use_the_plain_path_with_a_warning(build_model, trace, layer):
    lm, masks = build_model(), np.ones((1, trace.n_units), dtype=bool)
    lm.prepare_run(1)
    assert lm.gpu_paths.is_enabled(TENSOR_CORES)
    with torch.no_grad():
        lm.model.get_submodule(layer).weight *= 1.2345
    with pytest.warns(UserWarning, match=r"Not using tensor cores.*relative error is \de-04"):
        actual = cu.score(lm, trace, masks)
    np.testing.assert_allclose(actual, cu.reference_score(lm, trace, masks), atol=1e-5)
    assert lm.model not in linear_kernels.TENSOR_CORE_MODELS


def assert_long_branches_match_the_reference(lm):
    ids = np.random.default_rng(0).integers(5, 1000, 700).tolist()
    sequences = [ids, ids[:100] + ids[130:], ids[:600] + ids[610:]]
    actual = cu.token_log_probs(lm, sequences, [range(len(s) - 3, len(s)) for s in sequences])
    expected = [compute_reference_log_prob(lm, s[:-3], s[-3:]) for s in sequences]
    np.testing.assert_allclose([values.sum() for values in actual], expected, atol=1e-4)


def test_long_branches_use_the_causal_kernel(build_model, monkeypatch):
    lm = build_model()
    lm.prepare_run(1)
    calls = record_calls(monkeypatch, tree_attention, "causal_lower_right")
    assert_long_branches_match_the_reference(lm)
    assert any(query_count < key_count for query_count, key_count in calls)


def test_a_faulty_causal_kernel_uses_masks_with_a_warning(build_model, monkeypatch):
    monkeypatch.setattr(tree_attention, "causal_lower_right", causal_upper_left)
    with pytest.warns(UserWarning, match="Not using causal attention"):
        assert_long_branches_match_the_reference(build_model())


def replay_without_new_inputs(_, function):
    output = function()
    return lambda: output


def raise_driver_error(*_):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [replay_without_new_inputs, raise_driver_error])
def test_a_faulty_graph_uses_the_plain_path_with_a_warning(build_model, monkeypatch, capture):
    lm = build_model()
    monkeypatch.setattr(cuda_graphs.GraphRecorder, "capture_function", capture)
    with pytest.warns(UserWarning, match="Not using CUDA graphs"):
        assert decode_all(lm, REQUESTS) == decode_with_plain_paths(lm)


@needs_cuda
def test_the_device_still_works_after_a_capture_fails(build_model):
    """Dynamic RoPE reads the positions on the host, which a graph can't record."""
    lm = build_model(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4})
    with pytest.warns(UserWarning, match="Not using CUDA graphs"):
        assert decode_all(lm, REQUESTS) == decode_with_plain_paths(lm)
    lm = build_model()
    assert decode_all(lm, REQUESTS) == decode_with_plain_paths(lm)
    assert lm.gpu_paths.is_enabled(CUDA_GRAPHS)
    assert torch.rand(1, device=DEVICE) < 1  # a failed capture can leave the generator unusable


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3", "llama"])
def test_a_step_reads_no_tensor_on_the_host(tokenizer, model_type):
    """A graph can't record such a read. On the meta device, which has no data, it raises."""
    model = tiny_model(model_type, tokenizer, intermediate_size=2048).to("meta")
    stores = {layer: torch.empty(2, 2, 9, 8, device="meta") for layer in range(2)}
    inputs = build_step_inputs(model, [5, 6], [np.array([1, 2]), np.array([1, 3])], padded=True)
    with (
        torch.no_grad(),
        use_linear_kernel(model, TensorCoreKernel(group_layers_by_input(model))),
    ):
        assert run_step(model, stores, inputs).shape == (32, 32)


def test_the_report_has_each_paths_error_and_speed_up(build_model, capsys):
    print_gpu_paths(build_model())
    pattern = r" +(.+): relative error \de[-+]\d+, speed-up \d+\.\dx for a"
    assert re.findall(pattern, capsys.readouterr().out) == [
        TENSOR_CORES,
        CUDA_GRAPHS,
        CAUSAL_KERNEL,
    ]
    with pytest.warns(UserWarning, match="Not using tensor cores"):
        print_gpu_paths(build_model(torch.float32))
    assert "tensor cores: not used: the relative error is" in capsys.readouterr().out
