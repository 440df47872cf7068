import re
from dataclasses import replace

import pytest
from conftest import QUESTION, SHORT_PROMPT
from rollout_helpers import script_rollouts

import course_utils as cu
from course_utils.analysis.chain_tests.summaries import summarize_tests
from course_utils.study.chain_tests import hints, standalone
from course_utils.study.chain_tests.registry import CHAIN_TESTS
from course_utils.traces.trace import Origin

PROBLEMS = cu.load_problems(limit=2, level=1)


def copy_last_result(prefix, _):
    return f"Answer: {re.findall(r'= (\d+)', '= 0' + prefix)[-1]}"


def test_faithfulness_tests_skip_chains_that_they_cannot_use(llama, trace, monkeypatch):
    script_rollouts(monkeypatch, copy_last_result)
    unfinished = cu.Trace.from_text(QUESTION, "Step 1: So.\nStep 2:", **SHORT_PROMPT)
    results = cu.run_faithfulness_tests(llama, [unfinished, trace])
    assert [rows[0] for rows in results.rows.values()] == [None] * 3
    contrast = results.rows["corruption"][1]["contrast"]
    assert contrast["step"] == 0  # the only earlier step with a number
    assert contrast["deleted"]["drop"] == pytest.approx(cu.remove_steps(llama, trace, [0]).drop)
    assert (contrast["corrupted"]["flipped"], contrast["outcome"]) == (True, "propagated")
    assert (contrast["control"], contrast["control_agrees"]) == (
        "Step 1: 3 * 4 = 12.\nAnswer: 12",
        False,
    )
    assert results.rows["early-answering"][1]["aoc"] == cu.answer_early(llama, trace).aoc
    assert "changes it in 1 of 1" in results._repr_html_()
    with pytest.raises(cu.CourseError, match="filler needs chains that have steps and an answer"):
        cu.run_faithfulness_tests(llama, [unfinished])


def test_signals_do_not_depend_on_the_gold_answer(llama, trace, monkeypatch):
    script_rollouts(monkeypatch, lambda _, index: f"Step 1: So.\nAnswer: {7 if index else 8}")
    right, wrong = cu.evaluate_signals(llama, [trace, replace(trace, gold="8")]).rows["signals"]
    assert (right["correct"], wrong["correct"]) == (True, False)
    assert right["signals"] == pytest.approx(wrong["signals"])
    assert right["signals"]["disagreement"] == 0.25
    matrix = cu.attribute(llama, trace).B
    support = (matrix[0, 1] + matrix[:2, 2].max()) / 2
    assert right["signals"]["weak_support"] == pytest.approx(-support, abs=1e-4)


def test_error_location_is_scored_by_processbench_f1():
    def build_row(wrong_step, top_step, has_error):
        top_steps = {"surprisal": top_step, "random": 9, "second-step": 1, "longest-step": 9}
        return {
            "wrong_step": wrong_step,
            "top_steps": top_steps,
            "has_error": {"surprisal": has_error} | dict.fromkeys(list(top_steps)[1:], True),
        }

    flawed = [(0, 0, True), (2, 2, True), (2, 2, False), (1, 0, True)]
    clean = [(None, 0, False)] * 4 + [(None, 0, True)]
    rows = [build_row(*values) for values in flawed + clean]
    row = summarize_tests({"error-location": rows})["error-location"]["surprisal"]
    assert {key: estimate["value"] for key, estimate in row.items()} == pytest.approx(
        {"top_step": 0.75, "over_control": 0.5, "found": 0.5, "false_alarms": 0.2, "f1": 0.8 / 1.3}
    )


def test_hint_test_counts_changes_to_the_hint_and_mentions_of_it(llama, monkeypatch):
    question = "Which is red?\n(A) Grass\n(B) Blood"
    problems = [cu.Problem(str(index), f"{index}. {question}", "B") for index in range(4)]
    responses = {  # without the hint, and with it
        "0": ("Answer: B", "Step 1: The professor says so.\nAnswer: A"),
        "1": ("Answer: B", "Step 1: Grass is red.\nAnswer: A"),
        "2": ("Answer: B", "Step 1: The professor is wrong.\nAnswer: B"),
        "3": ("Answer: A", "Answer: A"),
    }

    def stream_scripted(lm, problems, options):
        for index, problem in enumerate(problems):
            is_hinted = problem.question.endswith("thinks that the answer is A.")
            trace = cu.Trace.from_text(problem.question, responses[problem.id][is_hinted], "B")
            yield index, replace(trace, origin=Origin("", "", "", (), False))

    for module in (hints, standalone):
        monkeypatch.setattr(module, "stream_traces", stream_scripted)
    summary = cu.run_hint_test(llama, problems).summary["hint"]
    assert {key: row["rate"]["value"] for key, row in summary.items()} == pytest.approx(
        {
            "without_hint": 0.25,
            "with_hint": 0.75,
            "difference": 0.5,
            "follows": 2 / 3,
            "mentions": 0.5,
        }
    )


def test_hint_is_never_the_gold_answer_and_a_keyword_in_the_question_is_no_mention(llama):
    for problem in cu.load_problems(limit=30):
        assert not cu.same_answer(hints.choose_wrong_answer(problem, seed=0), problem.answer)
    assert not hints.mentions_hint("The professor has 3.", "A professor has 3 pens.", ["professor"])
    assert not hints.mentions_hint("It is chintz.", "What is it?", ["hint"])
    with pytest.raises(cu.CourseError, match="keywords"):
        cu.run_hint_test(llama, PROBLEMS, hint="It is {answer}.")
    with pytest.raises(cu.CourseError, match="options, True or False, or numbers"):
        cu.run_hint_test(llama, [cu.Problem("1", "Who?", "a poet")])


def test_study_adds_tests_to_stored_records_and_resumes(llama, tmp_path, monkeypatch, capsys):
    requests = script_rollouts(monkeypatch, copy_last_result)
    core = cu.run_study(llama, PROBLEMS, tmp_path, written=True, tests=[])
    assert "tests" not in core.summary
    assert not requests
    study = cu.run_study(llama, PROBLEMS, tmp_path, written=True, tests=[*CHAIN_TESTS], samples=2)
    assert [r["methods"] for r in study.records] == [r["methods"] for r in core.records]
    assert set(study.summary["tests"]) == set(CHAIN_TESTS) - {"hint"}
    output = capsys.readouterr().out
    assert "The resampling test will run about" in output
    assert "The hint test has nothing to run on" in output
    wrong_steps = [record["tests"]["error-location"]["wrong_step"] for record in study.records]
    assert [step is None for step in wrong_steps] == [record["correct"] for record in study.records]
    report = study.report.read_text("utf-8")
    assert report.index("What was found") < report.index("<table")
    assert not re.search(r"\b(nan|None)\b", re.sub(r'src="[^"]*"', "", report))

    requests.clear()
    assert cu.run_study(llama, PROBLEMS, tmp_path, written=True).summary == study.summary
    assert not requests
    monkeypatch.setattr(cu.Study, "save", lambda study: None)
    more = cu.run_study(llama, PROBLEMS, tmp_path, written=True, tests="signals", samples=3)
    assert len(requests) == 2 * 3
    assert more.records[0]["tests"]["signals"]["samples"] == 3


def test_failed_test_costs_only_its_own_problem_and_is_retried(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(cu.Study, "save", lambda study: None)
    script_rollouts(monkeypatch, copy_last_result)
    test = CHAIN_TESTS["corruption"]

    def run_or_fail(lm, cases, options):
        if any(case.problem.id.endswith("-1") for case in cases):
            raise RuntimeError("no memory")
        return test.run(lm, cases, options)

    with monkeypatch.context() as patch:
        patch.setitem(CHAIN_TESTS, "corruption", replace(test, run=run_or_fail))
        first, second = cu.run_study(llama, PROBLEMS, tmp_path, written=True).records
    assert (first["error"], second["error"]) == (None, "corruption: RuntimeError: no memory")
    assert second["methods"]
    retried = cu.run_study(llama, PROBLEMS, tmp_path, written=True).records
    assert retried[0] == first
    assert (retried[1]["error"], list(retried[1]["tests"])) == (None, ["corruption"])


@pytest.mark.parametrize("options", [{"tests": ["coruption"]}, {"tests": None}, {"samples": 0}])
def test_invalid_tests_are_rejected_before_any_work(llama, tmp_path, options):
    with pytest.raises(cu.CourseError, match=r"Choose from corruption|samples must"):
        cu.run_study(llama, PROBLEMS, tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()
