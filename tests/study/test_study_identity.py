"""A study is resumed only with what it was made from, and reports on the problems given."""

import errno
import json
import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas
import pytest
import torch
from conftest import read_jsonl, tiny_model

import course_utils as cu
from course_utils.analysis.store import StudyStore
from course_utils.study.fingerprint import fingerprint_callable, hash_weights

PROBLEMS = cu.load_problems(limit=4, level=1)
WEIGHTS = {"scale": 1}


@pytest.fixture(autouse=True)
def skip_report_rendering(monkeypatch):
    monkeypatch.setattr("course_utils.study.results.render_study_report", lambda *_: "report")


@pytest.fixture
def lm(tokenizer):
    return cu.LanguageModel(tiny_model("llama", tokenizer), deepcopy(tokenizer))


def run_written(lm, directory, problems=PROBLEMS[:2], methods=None, **options):
    return cu.run_study(lm, problems, directory, methods, written=True, **options)


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.glob("[!.]*")}


def edit_one_weight(lm):
    lm.model.model.layers[1].mlp.up_proj.weight.data[5, 7] += 1e-3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (edit_one_weight, "the model's weights have changed"),
        (lambda lm: setattr(lm.model.config, "rms_norm_eps", 0.1), "config's rms_norm_eps was"),
        (lambda lm: lm.tokenizer.add_tokens(["pens"]), "the tokenizer has changed"),
        (lambda lm: setattr(lm.tokenizer, "chat_template", "{{ messages }}"), "chat template"),
        (lambda lm: lm.model.lm_head.register_forward_hook(lambda m, i, out: out * 2), "hooks"),
    ],
)
def test_a_changed_model_is_rejected_with_the_change(lm, tmp_path, edit, message):
    run_written(lm, tmp_path)
    before = read_files(tmp_path)
    edit(lm)
    with pytest.raises(cu.CourseError, match=message):
        run_written(lm, tmp_path, PROBLEMS)
    assert read_files(tmp_path) == before


def test_using_the_model_is_no_change(lm, tmp_path, trace):
    run_written(lm, tmp_path)
    for method in ("attention", "saliency"):
        cu.attribute(lm, trace, method, "answer")
    lm.tokenizer(["a", "b c"], padding=True, truncation=True, max_length=1)
    assert len(run_written(lm, tmp_path, PROBLEMS[:3]).records) == 3


def test_a_model_is_identified_by_content_wherever_it_is_stored(lm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lm.model.save_pretrained("model")
    lm.tokenizer.save_pretrained("model")
    first = run_written(cu.load_model("model"), "out").records
    assert run_written(cu.load_model("./model/"), "out").records == first

    os.rename("model", "moved")
    device_map = dict.fromkeys(("model.embed_tokens", "model.layers.0", "model.norm"), "cpu")
    device_map |= {"model.rotary_emb": "cpu", "model.layers.1": "disk", "lm_head": "disk"}
    offloaded = cu.load_model("moved", device_map=device_map)
    assert offloaded.model.lm_head.weight.is_meta
    assert run_written(offloaded, "out", PROBLEMS[:3]).records[:2] == first

    edit_one_weight(lm)
    lm.model.save_pretrained("edited")
    os.replace("edited/model.safetensors", "moved/model.safetensors")
    with pytest.raises(cu.CourseError, match="weights have changed"):
        run_written(cu.load_model("moved", device_map=device_map), "out")


def test_every_parameter_changes_the_digest_in_bfloat16_too(lm):
    model = lm.model.to(torch.bfloat16)
    digests = {hash_weights(model)}
    for parameter in model.parameters():
        parameter.data.view(-1)[-1] += 1
        digests.add(hash_weights(model))
    assert len(digests) == len(list(model.parameters())) + 1


@pytest.mark.parametrize(
    "changes",
    [{"answer_type": "text"}, {"language": "de"}, {"answer": "1234"}, {"question": "Why?"}],
)
def test_a_change_to_a_later_problem_is_rejected(llama, tmp_path, changes):
    cu.run_study(llama, PROBLEMS[:2], tmp_path, max_new_tokens=3)
    problems = [PROBLEMS[0], replace(PROBLEMS[1], **changes)]
    with pytest.raises(cu.CourseError, match=f"{PROBLEMS[1].id} has another {min(changes)}"):
        cu.run_study(llama, problems, tmp_path, max_new_tokens=3)


def test_options_are_compared_even_if_no_problem_is_shared(llama, tmp_path):
    cu.run_study(llama, PROBLEMS[:1], tmp_path, max_new_tokens=3)
    other = [cu.Problem("other", "Stimmt das?", "True", language="de")]
    with pytest.raises(cu.CourseError, match="instructions was"):
        cu.run_study(llama, other, tmp_path, max_new_tokens=3, instructions="Be brief.")
    assert cu.run_study(llama, other, tmp_path, max_new_tokens=3).settings["language"] == "de"


def create_method(closure_value=1, default=1):
    def mine(lm, trace, factor=default):
        return np.arange(len(trace.steps)) * closure_value * factor * get_scale()

    return mine


def get_scale():
    return WEIGHTS["scale"]


def test_a_changed_method_is_rejected_with_the_change(llama, tmp_path, monkeypatch):
    run_written(llama, tmp_path, PROBLEMS[:1], [create_method()])
    run_written(llama, tmp_path, PROBLEMS[:1], [create_method()])
    for method, part in [
        (create_method(closure_value=np.array([-1])), "closure variable closure_value"),
        (create_method(default=-1), "default arguments"),
        (partial(create_method(), factor=-1), "argument factor"),
    ]:
        with pytest.raises(cu.CourseError, match=f"the {part} of mine has changed"):
            run_written(llama, tmp_path, PROBLEMS[:1], [method])
    monkeypatch.setitem(WEIGHTS, "scale", -1)
    with pytest.raises(cu.CourseError, match="global variable get_scale of mine"):
        run_written(llama, tmp_path, PROBLEMS[:1], [create_method()])


FINGERPRINT_SCRIPT = """
import dataclasses, functools, json, pathlib, re, threading
import numpy as np, pandas, torch
from course_utils.study.fingerprint import fingerprint_callable

@dataclasses.dataclass
class Scorer:
    words: frozenset
    def __call__(self, lm, trace):
        return [word in {"a", "b", "c"} for word in self.words], VALUE

@functools.cache
def cached(n):
    return cached(n - 1) if n else VALUE

def build(value):
    @torch.no_grad()
    def method(lm, trace, extra=None):
        return value
    return method

def list_values(n):
    return [
        {"x", "y", "z", str(n)}, re.compile("a" * n), np.full(2000, n), torch.full((2000,), n),
        pandas.DataFrame({"a": ["x", str(n)]}), pathlib.Path(str(n)), np.random.default_rng(n),
        Scorer(frozenset({"p", "q", n})), lambda: n, (object(), threading.Lock(), np.mean, n),
    ]

digests = []
for VALUE in (1, 2):
    methods = [*map(build, list_values(VALUE)), Scorer(frozenset("pq")), cached]
    methods.append(functools.partial(build(0), extra=Scorer(frozenset())))
    digests.append([fingerprint_callable(method) for method in methods])
print(json.dumps(digests))
"""


def test_fingerprints_follow_content_and_are_equal_across_processes(tmp_path):
    outputs = []
    for seed in ("1", "2"):
        script = tmp_path / f"script{seed}.py"
        script.write_text(FINGERPRINT_SCRIPT.replace("return value", f"return value  # {seed}"))
        environment = os.environ | {"PYTHONHASHSEED": seed}
        outputs.append(
            json.loads(subprocess.check_output([sys.executable, script], env=environment))
        )
    assert outputs[0] == outputs[1]
    assert [first != second for first, second in zip(*outputs[0], strict=True)] == [True] * 13


def test_using_the_objects_that_a_method_reads_is_no_change(lm, trace):
    trace = replace(trace)  # with no cached property
    method = create_method((lm, lm.tokenizer, lm.model, trace))
    before = fingerprint_callable(method)
    cu.attribute(lm, trace)
    lm.tokenizer("a b", truncation=True, max_length=1)
    assert fingerprint_callable(method) == before
    edit_one_weight(lm)
    assert fingerprint_callable(method) != before


def test_a_value_too_deep_to_compare_is_rejected_by_name():
    nested = []
    for _ in range(5000):
        nested = [nested]
    with pytest.raises(cu.CourseError, match="closure_value is nested too deeply"):
        fingerprint_callable(create_method(nested))


def test_a_study_reports_on_the_problems_given_and_keeps_the_other_records(llama, tmp_path):
    problems = [cu.Problem(name, f"What is {name}?", "1") for name in "abcd"]
    run_short = partial(cu.run_study, llama, out=tmp_path, max_new_tokens=3)
    original = run_short(problems).records
    renamed = replace(problems[2], id="e")
    for study in (run_short([problems[3], renamed, problems[1]]), cu.load_study(tmp_path)):
        assert list(study.table.id) == ["d", "e", "b"]
        assert study.summary["accuracy"]["cot"]["n"] == 3
        assert study.summary["counts"]["unselected"] == 2
        assert study.summary == json.loads((tmp_path / "summary.json").read_text())
    assert run_short(problems).records == original
    assert len(read_jsonl(tmp_path / "records.jsonl")) == 5


def test_the_whole_report_returns_after_a_method_ran_on_fewer_problems(llama, tmp_path):
    run_written(llama, tmp_path, PROBLEMS, ["attricot"])
    run_written(llama, tmp_path, PROBLEMS[:1], [create_method()])
    tokens_before = llama.tokens_run
    figures = run_written(llama, tmp_path, PROBLEMS).summary["trial"]["methods"]
    assert (figures["attricot"]["aupc"]["n"], figures["mine"]["aupc"]["n"]) == (4, 1)
    assert llama.tokens_run == tokens_before
    assert "mine" not in run_written(llama, tmp_path, PROBLEMS[1:]).summary["right"]["removal"]


def call_before_problem(monkeypatch, index, callback):
    append_record = StudyStore.append_record

    def wrapper(store, record):
        if record["index"] == index:
            callback()
        append_record(store, record)

    monkeypatch.setattr(StudyStore, "append_record", wrapper)


def test_a_stopped_study_never_has_a_stale_summary(llama, tmp_path, monkeypatch):
    def interrupt():
        assert not (tmp_path / "summary.json").exists()  # the state that a kill would leave
        raise KeyboardInterrupt

    run_written(llama, tmp_path)
    call_before_problem(monkeypatch, 3, interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_written(llama, tmp_path, PROBLEMS)
    counts = json.loads((tmp_path / "summary.json").read_text())["counts"]
    assert (counts["problems"], counts["pending"]) == (3, 1)


def test_a_full_disk_is_explained_and_loses_nothing(llama, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = run_written(llama, tmp_path).records
    with monkeypatch.context() as patch:
        call_before_problem(patch, 3, lambda: patch.setattr(os, "fsync", fail))
        for attempt in (
            partial(run_written, llama, tmp_path, PROBLEMS),
            partial(run_written, llama, tmp_path, PROBLEMS),
            lambda: cu.load_study(tmp_path).save(),
        ):
            with pytest.raises(cu.CourseError, match="No space left on device"):
                attempt()
    assert not list(tmp_path.glob("*.tmp"))
    assert run_written(llama, tmp_path, PROBLEMS).records[:2] == first


def test_a_directory_renamed_during_a_run_is_not_created_again(llama, tmp_path, monkeypatch):
    old, new = tmp_path / "old", tmp_path / "new"
    with monkeypatch.context() as patch:
        call_before_problem(patch, 2, lambda: old.rename(new))
        with pytest.raises(cu.CourseError, match="was moved or deleted"):
            run_written(llama, old, PROBLEMS)
    assert not old.exists() and len(cu.load_study(new).records) == 2
    assert len(run_written(llama, new, PROBLEMS).records) == 4


def test_a_method_takes_options_and_is_stored_under_them(llama, tmp_path):
    study = run_written(llama, tmp_path, PROBLEMS[:1], ["saliency", ("saliency", {"pool": "max"})])
    results, trace = study.attributions[0], study.traces[0]
    expected = cu.attribute(llama, trace, "saliency", "answer", pool="max").step_scores
    np.testing.assert_allclose(results["saliency(pool='max')"].step_scores, expected, rtol=1e-3)
    assert not np.allclose(results["saliency"].step_scores, expected)


def test_a_function_receives_its_own_options_and_those_of_attribute(llama, tmp_path):
    def fill_scores(lm, trace, scale, seed=0):
        return [scale + seed] * len(trace.steps)

    study = run_written(llama, tmp_path, PROBLEMS[:1], [(fill_scores, {"scale": 2, "seed": 3})])
    assert set(study.attributions[0]["fill_scores(scale=2, seed=3)"].step_scores) == {5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": [("saliency", {"poll": "max"})]}, "saliency has no option 'poll'"),
        ({"methods": [("saliency", "max")]}, "a name, a function, or a pair"),
        ({"methods": [(create_method(), {"scale": 2})]}, "has no option 'scale'"),
        ({"methods": [("saliency", {"trace": None})]}, "has no option 'trace'"),
        ({"methods": 3}, "a name, a function, or a pair"),
        ({"methods": {"saliency": {"pool": "max"}}}, "must be a list"),
        ({"max_tokens": 5}, "run_study has no option 'max_tokens'"),
    ],
)
def test_invalid_options_are_rejected_before_any_work(llama, tmp_path, options, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.run_study(llama, PROBLEMS, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_study_takes_a_data_frame(llama, tmp_path):
    frame = pandas.DataFrame({"question": ["What is 1 + 1?"], "answer": [2]})
    assert list(cu.run_study(llama, frame, tmp_path, max_new_tokens=3).table.gold) == ["2"]
