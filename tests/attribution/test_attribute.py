"""The properties that every attribution method has."""

import copy

import inseq
import numpy as np
import pytest
import torch
from attribution_helpers import (
    FAST_OPTIONS,
    ROLLOUT_METHODS,
)
from conftest import (
    DEVICE,
    tiny_model,
)

import course_utils as cu


def get_model_snapshot(lm):
    modules = [
        (type(m), m.training, len(m._forward_hooks), len(m._forward_pre_hooks))
        for m in lm.model.modules()
    ]
    weights = [(p.sum().item(), p.requires_grad, p.grad is None) for p in lm.model.parameters()]
    config, tokenizer = lm.model.config, lm.tokenizer
    tokenizer_settings = (
        tokenizer.padding_side,
        tokenizer.truncation_side,
        tokenizer.special_tokens_map,
    )
    return modules, weights, config.to_dict(), config._attn_implementation, tokenizer_settings


def test_methods_have_no_side_effects_on_the_model_or_each_other(tiny, trace):
    lm = cu.LanguageModel(copy.deepcopy(tiny.model).train(), copy.deepcopy(tiny.tokenizer))
    lm.model.model.norm.weight.grad = torch.ones(32, device=DEVICE)
    names = [name for name in cu.METHODS if name not in ROLLOUT_METHODS]

    def run_methods(order):
        text = cu.generate(lm, cu.load_problems(limit=1), max_new_tokens=8)[0].response
        return text, {
            m: cu.attribute(lm, trace, m, "answer", **FAST_OPTIONS.get(m, {})) for m in order
        }

    before, (text, in_order) = get_model_snapshot(lm), run_methods(names)
    for name in ROLLOUT_METHODS:
        cu.attribute(lm, trace, name, samples=1)
    assert get_model_snapshot(lm) == before
    lm.forget()
    text_after, in_reverse = run_methods(reversed(names))
    assert text_after == text
    for name in names:
        np.testing.assert_allclose(
            in_reverse[name].matrix, in_order[name].matrix, rtol=1e-3, atol=1e-4
        )
        assert in_order[name].model == lm.name


@pytest.mark.parametrize("method", cu.METHODS)
def test_methods_handle_short_and_unfinished_traces(llama, method):
    def attribute_response(response, *targets):
        trace = cu.Trace.from_text("Why?", response, instructions=None, example=None)
        return cu.attribute(llama, trace, method, *targets, **FAST_OPTIONS.get(method, {}))

    assert attribute_response("Step 1: So.\nAnswer: True").top_step == 0
    assert attribute_response("Answer: 7").matrix.shape == (2, 1)
    with pytest.raises(cu.CourseError, match="no steps"):
        _ = attribute_response("Answer: 7").top_step
    with pytest.raises(cu.CourseError, match="no answer"):
        _ = attribute_response("Step 1: So.\nStep 2:").top_step
    with pytest.raises(cu.CourseError, match="no answer"):
        attribute_response("")


def test_custom_function_is_accepted_as_a_method(llama, trace):
    def longest(lm, trace):
        return [len(step) for step in trace.steps]

    result = cu.attribute(llama, trace, longest)
    assert (result.method, result.top_step, result.targets) == ("longest", 1, [3])
    assert cu.attribute(llama, trace, lambda lm, t: torch.ones(8, 4)).matrix.sum() == 4 + 5 + 6 + 7
    with pytest.raises(cu.CourseError, match="each of the 3 steps"):
        cu.attribute(llama, trace, lambda lm, t: [1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "atricot"}, "Choose from attricot"),
        ({"targets": 9}, "indices from 0 to 3"),
        ({"pool": "max"}, "no option 'pool'"),
        ({"method": "saliency", "pool": "median"}, "sum, mean, max"),
        ({"method": "saliency", "contrast": True}, "no one opposite"),
        ({"method": "saliency", "contrast": "7.0"}, "own answer"),
    ],
)
def test_invalid_arguments_raise(llama, trace, arguments, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.attribute(llama, trace, **arguments)


@pytest.mark.parametrize("method", [name for name in cu.METHODS if name not in ROLLOUT_METHODS])
def test_bfloat16_scores_are_close_to_float32(llama, trace, method):
    bfloat16_lm = cu.LanguageModel(copy.deepcopy(llama.model).bfloat16(), llama.tokenizer)
    # Rounding can change which units screening selects, so here it measures them all.
    options = {"budget": 1} if method == "attricot-screened" else FAST_OPTIONS.get(method, {})
    expected, actual = (
        cu.attribute(lm, trace, method, "answer", **options).matrix for lm in (llama, bfloat16_lm)
    )
    # Occlusion sums a rounded difference for each token, so its errors accumulate.
    occlusion_tolerance = 0.5 if llama.model.device.type == "cpu" else 0.7
    tolerance = occlusion_tolerance if method == "occlusion" else 0.25
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("through_attribute", [False, True])
def test_negative_step_scores_rank_above_the_unscored_question(llama, trace, through_attribute):
    def get_deletion_order(scores):
        def method(lm, trace):
            return cu.attribute(lm, trace, lambda *_: scores) if through_attribute else scores

        curve = cu.perturbation_curve(llama, trace, cu.attribute(llama, trace, method))
        return [unit - trace.n_inputs for unit in curve.deleted[3]]

    assert get_deletion_order([-3, -2, -1]) == [2, 1, 0]
    assert get_deletion_order([-1, -2, -3]) == [0, 1, 2]


def test_hooks_leaked_by_a_failed_inseq_call_are_removed(tokenizer, trace):
    lm = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer)
    expected = cu.answer_probability(lm, trace)
    explainer = inseq.load_model(
        lm.model, "value_zeroing", tokenizer=copy.deepcopy(tokenizer), device=lm.model.device.type
    )
    with pytest.raises(TypeError):  # it expects a layer to return a tuple
        explainer.attribute("a b c", "a b c d", show_progress=False)
    explainer.attribution_method.unhook()
    lm.forget()
    assert cu.answer_probability(lm, trace) == pytest.approx(expected, rel=1e-5, abs=0)
