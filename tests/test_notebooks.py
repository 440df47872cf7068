import json
import re
from copy import deepcopy
from types import SimpleNamespace
from unittest.mock import Mock

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from conftest import KERNEL_OPTIONS, ROOT, SMOL

import course_utils as cu

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PRETRAINED_LESSONS = ("00_quick_tour", "02_removing_a_step")
# Invented rows in ProcessBench's format. Lesson 09 uses a question whose checksum is odd.
PROCESSBENCH_ROWS = [
    {"id": "flawed", "problem": "What is 2 times 3?", "steps": ["2 * 3 = 7.", "So 7."], "label": 0},
    {"id": "clean", "problem": "What is 2 times 3?", "steps": ["2 * 3 = 6.", "So 6."], "label": -1},
]


R1_ROW = {
    **{"model": "invented", "problem_id": "1", "problem": "2 + 3?", "gold": "5"},
    **{"is_correct": True, "trace": "I add them. It is 5.</think>\\boxed{5}"},
    "sentences": [
        {"chunk": text, "function_tags": [tag], "accuracy": 1, "counterfactual_importance_kl": 0}
        for text, tag in [("I add them.", "plan_generation"), ("It is 5.", "active_computation")]
    ],
}


def get_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_images(notebook):
    return sum("image/png" in output.get("data", {}) for output in get_outputs(notebook))


def get_markdown(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def prepare_for_test(notebook):
    """Apply the settings cell's small sizes, and append the code of the collapsed answers."""
    (settings,) = (cell for cell in notebook.cells if "settings" in cell.metadata.get("tags", []))
    settings.source += "".join(
        f"\n{key} = {value!r}" for key, value in settings.metadata.ci.items()
    )
    answers = re.findall(r"```python\n(.*?)```", get_markdown(notebook), re.DOTALL)
    notebook.cells += map(nbformat.v4.new_code_cell, answers)
    return notebook


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_lesson_runs_with_its_collapsed_answers(path, notebook_model, monkeypatch, tmp_path):
    if path.stem in PRETRAINED_LESSONS:
        monkeypatch.setenv("COT_COURSE_MODEL", SMOL)
    notebook = nbformat.read(path, as_version=4)
    (tmp_path / "processbench.json").write_text(json.dumps(PROCESSBENCH_ROWS), "utf-8")
    (tmp_path / "r1.jsonl").write_text(json.dumps(R1_ROW), "utf-8")
    saved_image_count = count_images(notebook)
    nbclient.execute(
        prepare_for_test(notebook),
        cwd=tmp_path,
        timeout=600,
        store_widget_state=False,
        **KERNEL_OPTIONS,
    )
    assert count_images(notebook) >= saved_image_count > 0
    assert "could not be loaded" not in str(get_outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_lesson_was_saved_from_a_clean_run_that_names_its_model(path):
    notebook = nbformat.read(path, as_version=4)
    execution_counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert execution_counts == list(range(1, len(execution_counts) + 1))
    assert "widgets" not in notebook.metadata  # GitHub does not render a notebook that has it
    assert re.search(r"SmolLM2|Qwen", str(get_outputs(notebook)))
    assert f"notebooks/{path.name}" in (ROOT / "README.md").read_text("utf-8")
    assert get_markdown(notebook).count("<details>") >= 4 or path.stem == "worked_project"


def find_cell_source(notebook_name, text):
    notebook = nbformat.read(ROOT / "notebooks" / notebook_name, as_version=4)
    (source,) = (c.source for c in notebook.cells if c.cell_type == "code" and text in c.source)
    return source


@pytest.mark.parametrize("right_count", [0, 1, 2])
def test_lesson_02_bootstrap_uses_the_recorded_run_if_a_study_is_too_small(right_count):
    table = cu.recorded("practice").table
    right = table[table.correct & table.attricot_drop.notna()]
    study = SimpleNamespace(table=right[:right_count])
    namespace = {"cu": cu, "np": np, "run": study}
    exec(find_cell_source("02_removing_a_step.ipynb", "np.quantile"), namespace)
    assert len(namespace["drops"]) == (right_count if right_count >= 2 else len(right))


def test_lesson_07_continues_if_the_traces_cannot_be_loaded(tmp_path, capsys):
    namespace = {"cu": cu, "R1_FILE": tmp_path / "absent.jsonl", "SHOW_DATASET_TEXT": True}
    for text in ("recorded_sentences", "load_r1_sentences", "The largest fall"):
        exec(find_cell_source("07_reasoning_models.ipynb", text), namespace)
    assert re.search("(?s)could not be loaded.*The largest fall is 0", capsys.readouterr().out)


def test_lesson_09_continues_if_processbench_cannot_be_loaded(tmp_path, capsys):
    namespace = {"cu": cu, "PROCESSBENCH_FILE": tmp_path / "absent.json", "labelled_count": 40}
    for text in ('load_problems("processbench"', "benchmark = ", "A miss"):
        exec(find_cell_source("09_wrong_steps.ipynb", text), namespace)
    assert "could not be loaded, so the lesson continues" in capsys.readouterr().out


def test_lesson_03_gives_inseq_a_device_name_that_it_accepts_on_a_gpu():
    from inseq.utils.torch_utils import TORCH_BACKEND_DEVICE_MAP

    source = find_cell_source("03_inseq.ipynb", "explainer = inseq.load_model")
    lm = SimpleNamespace(model=SimpleNamespace(device=torch.device("cuda:0")), tokenizer=None)
    inseq = Mock()
    exec(source.partition("output = ")[0], {"inseq": inseq, "lm": lm, "deepcopy": deepcopy})
    assert inseq.load_model.call_args.kwargs["device"] in TORCH_BACKEND_DEVICE_MAP
