import json

import numpy as np
import pytest
from conftest import QUESTION, SHORT_PROMPT, compute_reference_log_prob, shared_file

import course_utils as cu
from course_utils.evaluation.surprisal import measure_surprisal


def test_surprisal_equals_an_ordinary_forward_pass(tiny, trace):
    ids, texts = cu.tokenize(tiny, trace).ids.tolist(), cu.tokenize(tiny, trace).texts
    positions = cu.tokenize(tiny, trace).scored_in(trace.n_inputs)  # " 3 * 4 = 12."
    surprisals = {p: -compute_reference_log_prob(tiny, ids[:p], [ids[p]]) for p in positions}
    digits = [surprisals[p] for p in positions if texts[p].isdigit()]
    first, second, _ = measure_surprisal(tiny, [trace])[0]
    expected = sum(surprisals.values()), sum(digits), sum(digits[-2:])
    assert (first.total, first.numbers, first.result) == pytest.approx(expected, rel=1e-4)
    assert (second.numbers, second.result) == (0, 0)


def test_surprisal_finds_a_planted_error_and_accepts_the_clean_chain(smol):
    flawed, clean = (cu.load_problems(limit=1, level=1, error=error)[0] for error in (True, False))
    location = cu.locate_error(smol, cu.Trace.from_written_chain(flawed))
    assert location.step_index == flawed.chain.wrong_step
    assert "first error" in location._repr_html_()
    assert cu.locate_error(smol, cu.Trace.from_written_chain(clean)).step_index is None


def test_controls(llama):
    response = "Step 1: So.\nStep 2: Then 5.\nStep 3: This is the longest of all steps.\nAnswer: 5"
    trace = cu.Trace.from_text(QUESTION, response, **SHORT_PROMPT)
    assert cu.locate_error(llama, trace, "second-step").step_index == 1
    assert cu.locate_error(llama, trace, "longest-step").step_index == 2
    draws = [cu.locate_error(llama, trace, "random", seed=seed).step_index for seed in range(90)]
    assert np.bincount(draws).min() > 18
    assert llama.tokens_run == 0
    with pytest.raises(cu.CourseError, match="Choose from surprisal"):
        cu.locate_error(llama, trace, "suprisal")
    with pytest.raises(cu.CourseError, match="no steps"):
        cu.locate_error(llama, cu.Trace.from_text(QUESTION, "Answer: 5"))


def test_processbench_labels_stay_with_their_steps():
    path = shared_file("processbench/gsm8k.json")
    rows = {f"processbench-{row['id']}": row for row in json.loads(path.read_bytes())}
    problems = cu.load_problems(
        "processbench", path=path, gold_path=shared_file("gsm8k/test.jsonl")
    )
    assert len(problems) == 400
    assert sum(problem.given.wrong_step is None for problem in problems[:20]) in (9, 10)
    for problem in problems[:100]:
        row, trace = rows[problem.id], cu.Trace.from_given_chain(problem)
        assert problem.given.wrong_step == (None if row["label"] < 0 else row["label"])
        assert problem.answer is not None
        assert len(trace.labels) == len(trace.steps)
        assert trace.step_bodies[0].split() == row["steps"][0].split()


@pytest.mark.parametrize(("steps", "label"), [(["a"], 1), (["a"], "first"), ("a", 0)])
def test_processbench_row_with_an_invalid_label_is_rejected(tmp_path, steps, label):
    path = tmp_path / "copy.json"
    path.write_text(json.dumps([{"id": "a", "problem": "Why?", "steps": steps, "label": label}]))
    with pytest.raises(cu.CourseError, match="index of one of them"):
        cu.load_problems("processbench", path=path)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("Fully", "Correct, Contradictory", "Incorrect"), 1),
        ((None, "Unsupported", "Incorrect"), 2),
        (("Correct", "Partially"), None),
    ],
)
def test_first_wrong_step_of_reveal(labels, expected):
    assert cu.GivenChain("", labels=labels).wrong_step == expected


@pytest.mark.parametrize(("label", "expected"), [(1.0, 1), (-1.0, None), ("0", 0)])
def test_processbench_label_can_be_a_float_or_text(tmp_path, label, expected):
    path = tmp_path / "copy.json"
    path.write_text(json.dumps([{"id": 1, "problem": "Why?", "steps": ["a", "b"], "label": label}]))
    assert cu.load_problems("processbench", path=path)[0].given.wrong_step == expected
