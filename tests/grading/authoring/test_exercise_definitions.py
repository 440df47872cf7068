"""The exercises use the package's definitions, and a real tokenizer's output."""

import re
from functools import cache, partial

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import course_utils as cu
from course_utils.analysis.chain_tests.summaries import estimate_f1
from course_utils.attribution.methods.controls import draw_random_scores
from course_utils.grading.authoring.answer_key import execute_solutions, generate_keys
from course_utils.grading.authoring.parsing import read_assignment
from course_utils.interventions.effect import EarlyAnswers


@cache
def load_solutions(stem):
    return execute_solutions(read_assignment(ROOT / f"solutions/{stem}.ipynb"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_token_inputs_are_the_tokenizers_output(tokenizer):
    def split_tokens(text):
        return [tokenizer.decode(i) for i in tokenizer.encode(text, add_special_tokens=False)]

    keys = generate_keys(read_assignment(ROOT / "solutions/02_removing_a_step.ipynb"), seed=1)
    for visibility in ("public", "hidden"):
        for texts, *_ in keys["delete_unit_tokens"][visibility]["inputs"]:
            assert split_tokens("".join(texts)) == texts
        for _, vocabulary, *_ in keys["compute_answer_probability"][visibility]["inputs"]:
            assert [split_tokens(text) for text in vocabulary] == [[text] for text in vocabulary]


def test_the_random_control_is_the_expectation_of_the_studys(trace):
    solutions = load_solutions("02_removing_a_step")
    probability = partial(solutions["toy_probability"], [0.0, 1.0, 6.0], -4.0)
    drops = [probability(np.ones(3)) - probability(kept) for kept in 1 - np.eye(3)]
    draws = (draw_random_scores(None, trace, [3], seed=seed) for seed in range(2000))
    sampled = [drops[scores.matrix[trace.n_inputs : -1].argmax()] for scores in draws]
    expected = solutions["compute_control_drops"](probability, np.array(drops))["random"]
    assert np.mean(sampled) == pytest.approx(expected, abs=0.03)  # Without the top step it is 0.04.


@given(st.lists(st.integers(0, 2), min_size=2, max_size=8))
def test_aoc_with_equal_steps_is_the_packages(answers):
    measure = load_solutions("07_counterfactuals")["measure_early_answering"]
    agreements = tuple(answer == answers[-1] for answer in answers)
    expected = EarlyAnswers("model", None, None, answers, agreements).aoc
    assert measure(answers, np.ones(len(answers) - 1))[0] == pytest.approx(expected)


def test_propagation_gives_the_answers_of_the_practice_problems_with_errors():
    def parse_calculations(problem):
        steps = [line.partition(":")[2] for line in problem.chain.text.split("\n")[:-1]]
        matches = [re.search(r"(\d+) (\S) (\d+) = (\d+)", step) for step in steps]
        return [(int(m[1]), m[2], int(m[3]), int(m[4])) for m in matches]

    propagate_error = load_solutions("07_counterfactuals")["propagate_error"]
    load_problems = partial(cu.load_problems, "practice", limit=20, irrelevant=1)
    pairs = zip(load_problems(), load_problems(error=True), strict=True)
    for correct, wrong in (pair for pair in pairs if pair[0].answer.isdigit()):
        step_index = wrong.chain.wrong_step
        wrong_result = parse_calculations(wrong)[step_index][3]
        calculations = parse_calculations(correct)
        # The exercise's answer is the last step's result, so a final irrelevant step is omitted.
        if len(calculations) - 1 in correct.chain.irrelevant_steps:
            calculations.pop()
        expected = int(wrong.chain.text.rpartition(" ")[2])
        assert propagate_error(calculations, step_index, wrong_result) == expected


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1, max_size=12))
def test_auroc_is_the_packages(pairs):
    scores, is_wrong = map(np.array, zip(*pairs, strict=True))
    aurocs = load_solutions("08_wrong_steps")["compute_aurocs"](scores, is_wrong, 0 * scores)
    assert aurocs == pytest.approx((cu.auroc(pairs)["value"],) * 2)


@given(*[st.lists(st.booleans(), min_size=1, max_size=6)] * 2)
def test_f1_is_the_packages(found, accepted):
    scores = [[float(is_found)] for is_found in found] + [[1.0 - each] for each in accepted]
    labels = [0] * len(found) + [None] * len(accepted)
    f1 = load_solutions("08_wrong_steps")["compute_processbench_f1"](scores, labels, 0.5)[2]
    assert f1 == pytest.approx(estimate_f1(found, accepted)["value"])
