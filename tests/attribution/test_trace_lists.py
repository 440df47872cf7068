import numpy as np
import pytest
from conftest import SHORT_PROMPT

import course_utils as cu
from course_utils.attribution.attribute import ATTRIBUTE_OPTIONS, Options


@pytest.fixture
def traces(trace):
    other = cu.Trace.from_text("Is 3 odd?", "Step 1: 3 = 2 + 1.\nAnswer: True", **SHORT_PROMPT)
    return [trace, other, trace]


@pytest.mark.parametrize("method", ["attricot-2x", "flow", "random"])
def test_a_list_gives_the_results_of_single_calls(llama, traces, method):
    results = cu.attribute(llama, traces, method)
    assert sum(result.tokens_run for result in results) == llama.tokens_run
    for trace, result in zip(traces, results, strict=True):
        llama.forget()
        assert result.trace is trace
        np.testing.assert_allclose(
            result.matrix, cu.attribute(llama, trace, method).matrix, atol=1e-4
        )


def test_an_invalid_trace_is_named_before_any_forward_pass(llama, traces):
    unfinished = cu.Trace.from_text("Why?", "Step 1: So.\nStep 2:")
    with pytest.raises(cu.CourseError, match=r"index 3: .*no answer"):
        cu.attribute(llama, [*traces, unfinished], targets="answer")
    with pytest.raises(cu.CourseError, match="Trace or a list of them, got str"):
        cu.attribute(llama, "Step 1: So.")
    assert cu.attribute(llama, []) == [] and llama.tokens_run == 0


def test_the_overloads_list_every_option():
    assert list(Options.__annotations__) == ATTRIBUTE_OPTIONS


@pytest.mark.parametrize("regenerate", [False, True])
def test_removing_steps_from_a_list_equals_single_calls(llama, traces, regenerate):
    options, removals = {"regenerate": regenerate, "samples": 1}, [[0, 2], [0], [-1]]
    effects = cu.remove_steps(llama, traces, removals, **options)
    assert [effect.steps for effect in effects] == [(0, 2), (0,), (2,)]
    for trace, steps, effect in zip(traces, removals, effects, strict=True):
        llama.forget()
        expected = cu.remove_steps(llama, trace, steps, **options)
        assert effect.answer == expected.answer
        assert effect.p_after == pytest.approx(expected.p_after, rel=1e-3)


@pytest.mark.parametrize(
    ("steps", "message"),
    [([0], "must hold 3 lists"), ([0, 0, 0], "list of indices"), ([[0], [1], [0]], "at index 1")],
)
def test_steps_that_do_not_fit_the_list_raise(llama, traces, steps, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.remove_steps(llama, traces, steps)
