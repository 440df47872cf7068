import json
import math

import numpy as np
import pytest
import torch
from conftest import SHORT_PROMPT, to_device

import course_utils as cu
from course_utils.attribution.methods import screened as screening

RESPONSE = "".join(f"Take {n} more. " for n in range(18)) + "Answer: 7"
TRACE = cu.Trace.from_text("Ada has pens. How many?", RESPONSE, **SHORT_PROMPT)


@pytest.fixture(scope="module")
def screened(llama):
    return cu.attribute(llama, TRACE, "attricot-screened")


@torch.no_grad()
def score_with_plain_passes(lm, trace):
    """For each source, run the whole text with a mask that hides it from the answer's value."""
    tokens = cu.tokenize(lm, trace)
    scored, ids = tokens.scored_in(trace.n_units - 1), to_device(tokens.ids)
    start, scores = scored[0] - 1, []
    for unit in range(trace.n_units - 1):
        mask = np.triu(np.full((len(ids), len(ids)), -1e30, dtype="float32"), 1)
        mask[start:, :start][:, tokens.unit[:start] == unit] = -1e30
        logits = lm.model(ids[None], attention_mask=to_device(mask)[None, None]).logits[0]
        scores.append(logits[scored - 1].log_softmax(-1)[range(len(scored)), ids[scored]].mean())
    return torch.stack(scores).cpu().numpy()


@pytest.mark.parametrize("chunk_size", [1, 12, 128])
@pytest.mark.parametrize("ending", ["Answer: 1250", "</think>So \\boxed{12} pens."])
def test_the_estimate_equals_plain_passes_with_a_mask(llama, monkeypatch, chunk_size, ending):
    trace = cu.Trace.from_text("How many?", f"Take 5. Add 7. Add 0.\n{ending}", **SHORT_PROMPT)
    monkeypatch.setattr(screening, "get_logit_chunk_size", lambda _: chunk_size)
    actual = screening.score_with_hidden_units(llama, trace, np.arange(trace.n_units - 1))
    assert np.ptp(actual) > 0.01
    np.testing.assert_allclose(actual, score_with_plain_passes(llama, trace), atol=1e-4)


def test_a_trace_without_steps_has_no_source_outside_its_question(llama):
    trace = cu.Trace.from_text("How many?", "Answer: 7", **SHORT_PROMPT)
    assert not cu.attribute(llama, trace, "attricot-screened", question=False).matrix.any()


def test_a_trace_without_an_answer_raises(llama):
    with pytest.raises(cu.CourseError, match="answer"):
        cu.attribute(llama, cu.Trace.from_text("Why?", "Step 1: Hm."), "attricot-screened")


def test_the_leading_units_get_exact_scores_for_fewer_tokens(llama, screened):
    exact = cu.attribute(llama, TRACE, "attricot", "answer")
    leading = [*{*score_with_plain_passes(llama, TRACE).argsort()[:5], 17, 18, 19}]
    assert np.flatnonzero(screened.measured[:-1]).tolist() == sorted(leading)
    np.testing.assert_allclose(screened.matrix[leading], exact.matrix[leading], atol=1e-4)
    assert screened.tokens_run < 0.6 * exact.tokens_run
    whole = cu.attribute(llama, TRACE, "attricot-screened", budget=1)
    np.testing.assert_allclose(whole.matrix, exact.matrix, atol=1e-4)


def test_unmeasured_units_rank_below_negative_scores(screened):
    assert screened.step_scores.min() < 0
    assert screened.measured[screened.ranking(TRACE.n_outputs - 1)[:8]].all()
    step_count = int(screened.measured[TRACE.n_inputs : -1].sum())
    assert screened.measured[TRACE.n_inputs :][screened.get_top_steps(step_count)].all()


def test_every_view_marks_the_unmeasured_units(llama, screened, tmp_path):
    unmeasured = (~screened.measured[:-1]).tolist()
    path = screened.save(tmp_path / "result.json")
    wrapped = cu.attribute(llama, TRACE, lambda lm, trace: screened)
    for result in (screened, cu.load_attribution(path), wrapped):
        assert result.to_dataframe().isna().to_numpy()[:-1, 0].tolist() == unmeasured
    html = cu.show_chain(screened).html
    assert html.count("not measured") == 12 + 1 and "12 of 20 units were not measured" in html
    assert cu.plot_matrix(screened).images[0].get_array().mask[:, 0].tolist() == unmeasured
    with pytest.raises(cu.CourseError, match="measured only some"):
        cu.concentration(screened)

    stored = json.loads(path.read_text())
    stored["details"]["measured"].pop()
    path.write_text(json.dumps(stored))
    with pytest.raises(cu.CourseError, match="not a complete file"):
        cu.load_attribution(path)


def test_a_study_stores_which_steps_were_measured(llama, tmp_path):
    problems = cu.load_problems(limit=1, level=3)
    study = cu.run_study(llama, problems, tmp_path, ["attricot-screened"], written=True, tests=[])
    result = study.attributions[0]["attricot-screened"]
    unmeasured = (~result.measured[result.trace.n_inputs : -1]).tolist()
    assert any(unmeasured) and study.step_table["attricot-screened"].isna().tolist() == unmeasured


@pytest.mark.parametrize("budget", [0, 2, math.nan])
def test_a_budget_that_is_not_a_fraction_raises(llama, budget):
    with pytest.raises(cu.CourseError, match="budget must be in"):
        cu.attribute(llama, TRACE, "attricot-screened", budget=budget)
