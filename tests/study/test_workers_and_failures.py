import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from conftest import read_jsonl, tiny_model

import course_utils as cu
from course_utils.analysis.store import StudyStore

PROBLEMS = cu.load_problems(limit=6, level=1)
SAMPLING_OPTIONS = {"temperature": 0.7, "max_new_tokens": 60}
# A random model never ends a step by itself, so here line ends and "Answer" are made likely.
STUDY_SCRIPT = """
import sys, time, torch, course_utils as cu
lm = cu.load_model(sys.argv[1], dtype="float32")
bias = torch.zeros(len(lm.tokenizer), device=lm.model.device)
bias[lm.tokenizer.encode("\\nAnswer") + lm.end_ids] = 8
lm.model.lm_head.register_forward_hook(lambda _, __, logits: logits + bias)
def sleep_and_rank(lm, trace):
    time.sleep(0.3)
    return range(len(trace.steps))
problems = cu.load_problems(limit=12, level=1)
cu.run_study(lm, problems, sys.argv[2], [sleep_and_rank], temperature=0.7, max_new_tokens=150)
"""


@pytest.fixture(scope="module")
def model_directory(tokenizer, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    tiny_model("llama", tokenizer).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def extract_floats(value, numbers):
    if isinstance(value, dict):
        kept = sorted(set(value) - {"seconds", "tokens_run"})
        return {key: extract_floats(value[key], numbers) for key in kept}
    if isinstance(value, list):
        return [extract_floats(item, numbers) for item in value]
    return numbers.append(value) if isinstance(value, float) else value


def test_two_workers_with_one_killed_then_resumed_equal_one_process(
    model_directory, tmp_path, monkeypatch
):
    (script := tmp_path / "study.py").write_text(STUDY_SCRIPT)
    single_process, shared = tmp_path / "single_process", tmp_path / "shared"
    torchrun = [Path(sys.executable).with_name("torchrun"), "--standalone", "--nproc-per-node=2"]
    file = shared / "records.jsonl"

    def has_records_from_both_workers():
        records = StudyStore(shared).read_records() if file.exists() else {}
        return {record["index"] % 2 for record in records.values()} == {0, 1}

    with subprocess.Popen(
        [*torchrun, script, model_directory, shared], stderr=subprocess.DEVNULL
    ) as launcher:
        while launcher.poll() is None and not has_records_from_both_workers():
            time.sleep(0.02)
        psutil.Process(launcher.pid).children()[0].kill()
    assert launcher.returncode != 0 and 2 <= len(StudyStore(shared).read_records()) < 12

    for out in (shared, single_process):
        monkeypatch.setattr(sys, "argv", [str(script), str(model_directory), str(out)])
        runpy.run_path(str(script), run_name="__main__")
    actual, expected = [], []
    records = read_jsonl(single_process / "records.jsonl")
    assert extract_floats(read_jsonl(file), actual) == extract_floats(records, expected)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert sum("sleep_and_rank" in record["methods"] for record in records) >= 10


def test_workers_share_a_directory_and_the_last_writes_the_report(llama, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in (2, 0, 1):
        monkeypatch.setenv("RANK", str(rank))
        study = cu.run_study(llama, PROBLEMS, tmp_path, written=True)
        assert study.saved == study.report.exists() == (rank == 1)
    assert [record["id"] for record in study.records] == [problem.id for problem in PROBLEMS]


def test_a_second_study_started_by_mistake_corrupts_nothing(llama, tmp_path, monkeypatch):
    store = cu.run_study(llama, PROBLEMS[:1], tmp_path, written=True).store
    before = store.read_settings()
    with store.lock_worker(0):
        for rank, options, message in [
            ("0", {}, "is running"),
            ("1", {"seed": 1}, "seed was 0"),
            ("1", {}, "on other problems"),
        ]:
            monkeypatch.setenv("RANK", rank)
            with pytest.raises(cu.CourseError, match=message):
                cu.run_study(llama, PROBLEMS, tmp_path, written=True, **options)
        with store.records_file.open("a") as file:
            file.write('{"id": "truncated by a ki')
        store.append_record({"version": 2, "id": "b", "index": 1})
    assert (store.read_settings(), list(store.read_records())) == (before, [PROBLEMS[0].id, "b"])


def test_a_problem_that_fails_is_recorded_and_retried(llama, tmp_path):
    problems = [*PROBLEMS[:2], cu.Problem("long", "So long. " * 900, "1"), *PROBLEMS[2:4]]
    study = cu.run_study(llama, problems, tmp_path / "a", max_new_tokens=5)
    assert [bool(record["error"]) for record in study.records] == [0, 0, 1, 0, 0]
    assert study.summary["accuracy"]["cot"]["n"] == len(study.traces) == 4
    assert "attends to at most" in study.report.read_text("utf-8")
    assert study.table.error.notna().sum() == 1

    def divide_scores(lm, trace):
        return [1 / divisor] * len(trace.steps)

    for divisor, error in [(0, "divide_scores: ZeroDivisionError: division by zero"), (1, None)]:
        (record,) = cu.run_study(
            llama, PROBLEMS[:1], tmp_path / "b", [divide_scores], written=True
        ).records
        assert (record["error"], "divide_scores" in record["methods"]) == (error, bool(divisor))
        assert "attricot" in record["methods"]
    with pytest.raises(cu.CourseError, match=r"Every problem failed.*max_new_tokens"):
        cu.run_study(llama, PROBLEMS, tmp_path / "c", max_new_tokens=0)


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_result(llama, tokenizer, trace):
    limited, sizes = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), []

    def raise_if_too_large(_, inputs):
        sizes.append(inputs[0].shape[1])
        if sizes[-1] > max_tokens:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    max_tokens, problems = 15, cu.load_problems(limit=16, level=1)
    limited.model.model.layers[1].mlp.register_forward_pre_hook(raise_if_too_large)
    assert cu.generate(limited, problems, **SAMPLING_OPTIONS) == cu.generate(
        llama, problems, **SAMPLING_OPTIONS
    )
    assert len(problems) in sizes  # a step for all of them was tried
    actual, expected = (cu.attribute(lm, trace).matrix for lm in (limited, llama))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    max_tokens = 0
    with pytest.raises(cu.CourseError, match="ran out of memory"):
        cu.generate(limited, PROBLEMS)


def test_a_model_spread_by_a_device_map_gives_the_same_numbers(
    model_directory, llama, trace, tmp_path
):
    """With one CPU, the second device is the disk. It goes through the same hooks."""
    device_map = {"model.embed_tokens": "cpu", "model.layers.0": "cpu", "model.layers.1": "disk"}
    device_map |= dict.fromkeys(("model.norm", "model.rotary_emb", "lm_head"), "cpu")
    offloaded = cu.load_model(model_directory, device_map=device_map)
    assert "disk" in offloaded.model.hf_device_map.values()
    actual, expected = (cu.attribute(lm, trace).matrix for lm in (offloaded, llama))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    actual, expected = (
        cu.generate(lm, PROBLEMS[:2], max_new_tokens=6) for lm in (offloaded, llama)
    )
    assert [t.response for t in actual] == [t.response for t in expected]


def test_scoring_reuses_the_generation_cache_and_equals_the_reference(llama):
    llama.forget()
    traces = cu.generate(llama, PROBLEMS[:3], max_new_tokens=20, batch_size=2)
    before = llama.tokens_run
    for trace in traces:
        whole = np.ones((1, trace.n_units), dtype=bool)
        expected = cu.reference_score(llama, trace, whole)
        np.testing.assert_allclose(cu.score(llama, trace, whole), expected, atol=1e-4)
    assert llama.tokens_run == before
