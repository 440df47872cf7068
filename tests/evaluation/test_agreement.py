import numpy as np
import pytest
from attribution_helpers import attribute_with_scores
from conftest import SHORT_PROMPT
from scipy import stats

import course_utils as cu
from course_utils.problems.problem import Problem


def test_agreement_and_chance_levels_match_simulation(llama):
    trace = cu.Trace.from_text("Why?", "1. a\n2. b\n3. c\n4. d\n5. e\nAnswer: 1")
    first, second = [5, 4, 1, 1, 0], [9, 0, 3, 2, 1]
    actual = cu.agreement(
        attribute_with_scores(llama, trace, first), attribute_with_scores(llama, trace, second)
    )
    assert (actual.same_top, actual.overlap) == (True, 0.5)
    assert actual.rank_correlation == pytest.approx(stats.spearmanr(first, second).statistic)
    random_results = [cu.attribute(llama, trace, "random", seed=seed) for seed in range(400)]
    simulated = [
        cu.agreement(attribute_with_scores(llama, trace, first), result)
        for result in random_results
    ]
    assert np.mean([a.same_top for a in simulated]) == pytest.approx(
        actual.same_top_chance, abs=0.05
    )
    assert np.mean([a.overlap for a in simulated]) == pytest.approx(actual.overlap_chance, abs=0.05)


def test_one_chain_under_two_translations(llama, trace):
    question = "Ada hat 3 Schachteln mit je 4 Stiften und verliert 5. Wie viele bleiben?"
    german = cu.replace_question(trace, Problem("de", question, "7", language="de"))
    assert (german.n_inputs, german.language, german.chain_language) == (2, "de", "en")
    assert (german.steps, german.prompt) == (trace.steps, trace.prompt)
    pasted = cu.Trace.from_text(question, trace.response, "7", "de", **SHORT_PROMPT)
    first, second = cu.attribute(llama, trace), cu.attribute(llama, german)
    np.testing.assert_allclose(second.matrix, cu.attribute(llama, pasted).matrix, atol=1e-5)
    expected = stats.spearmanr(first.step_scores, second.step_scores).statistic
    assert cu.agreement(first, second).rank_correlation == pytest.approx(expected)

    edited = cu.attribute(llama, cu.edit_trace(llama, german, {0: "3 * 4 = 13."}))
    with pytest.raises(cu.CourseError, match="other steps"):
        cu.agreement(first, edited)
    with pytest.raises(cu.CourseError, match="question must be"):
        cu.replace_question(trace, " ")
