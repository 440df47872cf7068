"""Every notebook in solutions/, against its alternative answers in solutions/answers/."""

import json
import re
import runpy
import sys
from functools import cache

import nbclient
import nbformat
import numpy as np
import pytest
from conftest import KERNEL_OPTIONS, ROOT, SMOL
from matplotlib import pyplot

from course_utils.grading.authoring.answer_key import generate_keys
from course_utils.grading.authoring.handouts import update_handouts
from course_utils.grading.authoring.mutation_testing import (
    read_equivalent_mutants,
    run_mutation_tests,
)
from course_utils.grading.authoring.parsing import read_assignment
from course_utils.grading.checks.cases import evaluate_case_groups, format_public_report
from course_utils.grading.checks.comparison import are_all_outcomes_equal
from course_utils.grading.execution.notebooks import read_notebook
from course_utils.grading.execution.outcomes import capture_outcome
from course_utils.grading.execution.runner import NotebookRunner

SOLUTIONS = {path.stem: path for path in sorted((ROOT / "solutions").glob("*.ipynb"))}
EXERCISES = [
    (stem, e.function_name)
    for stem in SOLUTIONS
    for e in read_assignment(SOLUTIONS[stem]).exercises
]
SEEDS = range(1, 11)  # No mark may depend on the seed.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@cache
def get_keys(stem, seed):
    with np.errstate(all="ignore"):
        return json.loads(json.dumps(generate_keys(read_assignment(SOLUTIONS[stem]), seed)))


@cache
def load_alternative_answers(stem):
    return runpy.run_path(str(ROOT / "solutions/answers" / f"{stem}.py"))


def capture_outcomes(function, cases):
    return [capture_outcome(function, arguments) for arguments in cases["inputs"]]


def list_group_results(key, outcomes):
    return list(evaluate_case_groups(key["hidden"], key["group_labels"], outcomes).values())


@pytest.mark.parametrize(("stem", "name"), EXERCISES)
def test_alternative_solution_gets_full_marks(stem, name):
    right = load_alternative_answers(stem)[name].right
    for key in (get_keys(stem, seed)[name] for seed in SEEDS):
        for cases in (key["public"], key["hidden"]):
            outcomes = capture_outcomes(right, cases)
            report = format_public_report(name, key["parameters"], cases, outcomes)
            assert are_all_outcomes_equal(cases["expected"], outcomes), report
        assert all(list_group_results(key, outcomes))


@pytest.mark.parametrize(("stem", "name"), EXERCISES)
def test_wrong_answers_lose_marks(stem, name):
    functions = {
        k: f for k, f in vars(load_alternative_answers(stem)[name]).items() if k.startswith("wrong")
    }
    for seed in SEEDS:
        key = get_keys(stem, seed)[name]
        public, hidden = key["public"], key["hidden"]
        wrong = hidden["mistakes"] | {k: capture_outcomes(f, hidden) for k, f in functions.items()}
        assert len(wrong) >= 3
        assert [
            k for k, outcomes in wrong.items() if all(list_group_results(key, outcomes))
        ] == [], seed
        assert [k for k, each in wrong.items() if not any("value" in o for o in each)] == []

        memorized = dict(zip(map(str, public["inputs"]), public["expected"], strict=True))
        memorized_outcomes = [
            memorized.get(str(each), public["expected"][0]) for each in hidden["inputs"]
        ]
        assert not any(list_group_results(key, memorized_outcomes)), (
            "A whole group of hidden cases is public."
        )


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
@pytest.mark.parametrize("stem", SOLUTIONS)
def test_only_equivalent_mutants_pass_the_hidden_cases(stem):
    equivalent = read_equivalent_mutants(ROOT / "solutions")
    for name, result in run_mutation_tests(read_assignment(SOLUTIONS[stem]), seeds=[1]).items():
        assert set(result.survivors) == equivalent.get(name, set()), name
        assert result.running_count > len(result.survivors)


@pytest.mark.parametrize("stem", SOLUTIONS)
def test_the_solution_gets_full_marks_and_the_untouched_assignment_none(stem):
    for directory, expected in (("solutions", True), ("assignments", False)):
        notebook = read_notebook(ROOT / directory / f"{stem}.ipynb")
        with NotebookRunner(notebook, function_names=get_keys(stem, 1)) as runner:
            for name, key in get_keys(stem, 1).items():
                assert set(
                    list_group_results(key, runner.call_function(name, key["hidden"]["inputs"]))
                ) == {expected}
            assert runner.errors == {}


@pytest.mark.parametrize("stem", SOLUTIONS)
def test_the_assignment_is_up_to_date(stem):
    assert update_handouts(ROOT, [SOLUTIONS[stem]], dry_run=True) == []


@pytest.mark.parametrize("stem", SOLUTIONS)
def test_an_untouched_assignment_runs_to_its_end(stem, tmp_path, monkeypatch):
    monkeypatch.setenv("COT_COURSE_MODEL", SMOL)
    notebook = nbformat.read(ROOT / "assignments" / f"{stem}.ipynb", as_version=4)
    nbformat.write(notebook, tmp_path / f"{stem}.ipynb")
    nbclient.execute(notebook, cwd=tmp_path, timeout=600, **KERNEL_OPTIONS)
    report = "".join(output.text for output in notebook.cells[-1].outputs).splitlines()[1:]
    assignment = read_assignment(SOLUTIONS[stem])
    assert [line[0] for line in report] == ["○"] * len(assignment.exercises + assignment.questions)


def reduce_experiment_size(source):
    source = re.sub(r"(?m)^(PROBLEMS|SAMPLES) = \d+", r"\1 = 2", source)
    return re.sub(r"(?m)^TOKEN_LIMIT = \d+", "TOKEN_LIMIT = 100", source)


@pytest.mark.parametrize("stem", SOLUTIONS)
def test_a_solution_runs_with_its_experiment(stem, notebook_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pyplot.close("all")
    namespace = {"__name__": "__main__"}
    for cell in nbformat.read(SOLUTIONS[stem], as_version=4).cells:
        if cell.cell_type == "code":
            exec(reduce_experiment_size(cell.source), namespace)
    assert "is waiting for" not in capsys.readouterr().out
    assert pyplot.get_fignums()
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(image := tmp_path / f"{number}.png")
        assert image.read_bytes().startswith(b"\x89PNG")
    pyplot.close("all")
