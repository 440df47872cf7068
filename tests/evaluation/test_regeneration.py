import numpy as np
import pytest
from attribution_helpers import attribute_with_scores
from conftest import QUESTION, SHORT_PROMPT, to_device
from hypothesis import given
from hypothesis import strategies as st

import course_utils as cu
from course_utils.evaluation.regeneration import compute_step_distance


@pytest.mark.parametrize(
    ("step", "other", "expected"),
    [
        ("3 * 4 = 12.", "3*4=12", 0),
        ("She has 3 * 4 = 12.", "She has 3 * 5 = 15.", 1 - (1 / 5 + 3 / 5) / 2),
        ("She likes blue.", "She likes red.", 1 / 3),
        ("她喜欢蓝色", "她喜欢红色", 1 / 5),
        ("3 * 4 = 12.", "", 1),
    ],
)
def test_distances_that_can_be_computed_by_hand(step, other, expected):
    assert compute_step_distance(step, other, "en") == pytest.approx(expected)


@given(st.text("ab 12.,", max_size=20), st.text("ab 12.,", max_size=20))
def test_the_distance_is_symmetric_and_bounded(step, other):
    assert compute_step_distance(step, step, "en") == 0
    assert 0 <= compute_step_distance(step, other, "en") == compute_step_distance(other, step, "en")
    assert compute_step_distance(step, other, "en") <= 1


def test_a_step_is_regenerated_as_transformers_would(llama):
    trace = cu.Trace.from_text(QUESTION, "- It is 12.\n- So it is 7.\nAnswer: 7", **SHORT_PROMPT)
    scores = np.zeros((trace.n_units, trace.n_outputs))
    scores[[1, 2]] = 1
    result = attribute_with_scores(llama, trace, scores)
    (sample,) = cu.regenerate_targets(llama, trace, result, 1, k=2).samples
    assert (sample.deleted, sample.original) == ((1, 2), trace.step_bodies[1])

    tokens = cu.tokenize(llama, trace)
    end = tokens.scored_in(trace.n_inputs + 1)[0]
    for text, deleted in ((sample.control, []), (sample.regenerated, [1, 2])):
        context = tokens.ids[:end][~np.isin(tokens.unit[:end], deleted)]
        output = llama.model.generate(to_device(context[None]), max_new_tokens=4, do_sample=False)
        assert text.startswith(llama.text_of(output[0, len(context) :].tolist()).strip())
    assert sample.control != sample.regenerated


def test_every_target_has_the_same_weight_and_the_answer_uses_the_flip(llama, trace):
    result = cu.attribute(llama, trace, "recency")
    check = cu.regenerate_targets(llama, trace, result, [0, 3], k=1, samples=2, temperature=0.7)
    table = check.to_dataframe()
    assert list(table.target) == [0, 0, 3, 3]
    assert check.shift == pytest.approx((table.distance - table.control_distance).mean())
    effect = cu.remove_steps(llama, trace, [2])
    assert (table.control[3], table.regenerated[3]) == (effect.answer_before, effect.answer)
    assert table.distance[3] == (not cu.same_answer(effect.answer, "7"))
    assert "After the deletion" in check._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"), [({"k": 0}, "k must be"), ({"samples": 2}, "needs a temperature")]
)
def test_invalid_options_are_rejected(llama, trace, options, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.regenerate_targets(llama, trace, cu.attribute(llama, trace, "recency"), **options)
