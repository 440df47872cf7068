import dataclasses
import json
import re
from typing import Annotated, Literal

import numpy as np
import pytest
import torch
from conftest import plain_number_probability, tiny_model
from pydantic import BaseModel, Field, create_model

import course_utils as cu
from course_utils.generation.options import GenerationOptions
from course_utils.generation.prefix import build_prefix
from course_utils.generation.schema import ChainSchema
from course_utils.problems.problem import Problem
from course_utils.traces.tokens import encode_text

PROBLEM = Problem("pens", "Ada has 3 boxes of 4 pens. She loses 5. How many are left?", "7")
RESPONSE = '{"steps": ["3 * 4 = 12.", "She likes blue.", "12 - 5 = 7."], "answer": "7"}'
SHORT_PROMPT = {"instructions": "Use JSON.", "example": None}


class Chain(BaseModel):
    steps: list[str]
    answer: str


class Step(BaseModel):
    explanation: str = Field(max_length=8)
    output: str = Field(max_length=4)


class Nested(BaseModel):
    steps: list[Step] = Field(min_length=2, max_length=2)
    final_answer: int
    confidence: Literal["low", "high"]


class Prose(BaseModel):
    reasoning: str = Field(min_length=4, max_length=12)
    answer: Literal["7", "12"]


def create_schema(**fields):
    return create_model("Schema", **{key: (value, ...) for key, value in fields.items()})


@pytest.fixture(autouse=True)
def long_rollouts(monkeypatch):
    monkeypatch.setattr("course_utils.generation.prefix.MAX_LENGTH_RATIO", 2)
    monkeypatch.setattr("course_utils.generation.prefix.EXTRA_TOKENS", 100)


@pytest.fixture
def json_trace():
    return cu.Trace.from_text(PROBLEM.question, RESPONSE, "7", **SHORT_PROMPT)


@pytest.mark.parametrize(
    ("model", "schema", "step_count"), [("llama", Nested, 2), ("qwen2", Prose, None)]
)
def test_a_random_models_response_and_rollouts_satisfy_the_schema(
    request, model, schema, step_count
):
    tiny = request.getfixturevalue(model)
    (trace,) = cu.generate(tiny, [PROBLEM], schema=schema, **SHORT_PROMPT)
    parsed = schema.model_validate_json(trace.response)
    assert trace.answer == str(getattr(parsed, "answer", None) or parsed.final_answer)
    assert len(trace.steps) == (step_count or len(trace.steps)) > 0
    assert cu.Trace.from_dict(json.loads(json.dumps(trace.to_dict()))) == trace
    if step_count:
        effect = cu.remove_steps(tiny, trace, [0], regenerate=True, samples=2)
        for rollout in effect.controls:
            schema.model_validate_json(rollout.response)
        assert all(json.loads(r.response)["confidence"] for r in effect.continuations)


def test_a_generated_chain_is_an_ordinary_trace(llama):
    steps = Annotated[
        list[Annotated[str, Field(min_length=9, max_length=14)]], Field(min_length=2, max_length=3)
    ]
    schema = create_schema(steps=steps, answer=str)
    (trace,) = cu.generate(llama, [PROBLEM], schema=schema, **SHORT_PROMPT)
    parsed = Chain.model_validate_json(trace.response)
    assert trace.steps == [step.strip() for step in parsed.steps]
    assert cu.same_answer(trace.answer, parsed.answer)
    masks = ~np.eye(trace.n_units, dtype=bool)[[0, trace.n_inputs]]
    expected = cu.reference_score(llama, trace, masks)
    np.testing.assert_allclose(cu.score(llama, trace, masks), expected, atol=1e-3)
    effect = cu.remove_steps(llama, trace, [cu.attribute(llama, trace, question=False).top_step])
    tokens = cu.tokenize(llama, trace)
    *value, _ = tokens.scored_in(trace.n_units - 1)
    expected = plain_number_probability(llama, tokens.ids[: value[0]], tokens.ids[value])
    assert effect.p_before == pytest.approx(expected, rel=1e-2) and effect.answer is not None

    text = 'She says "9".\nSo 9.'
    edited = cu.edit_trace(llama, trace, {0: text})
    assert [s.strip() for s in json.loads(edited.response)["steps"]] == [text, *trace.steps[1:]]
    assert llama.text_of(edited.origin.response_ids) == edited.response
    effect = cu.replace_step(llama, trace, 0, "3 * 4 = 15.", regenerate=True, temperature=0)
    assert (
        schema.model_validate_json(effect.continuations[0].response).steps[0].strip()
        == "3 * 4 = 15."
    )


def test_a_deletion_keeps_the_json_syntax(tiny, json_trace):
    tokens, mask = cu.tokenize(tiny, json_trace), np.ones(json_trace.n_units, dtype=bool)
    mask[json_trace.n_inputs : -1] = False
    text = tiny.text_of(tokens.ids[tokens.select_kept(mask)].tolist())
    steps = json.loads(text[text.index('{"steps"') :])["steps"]
    assert [step.strip(".") for step in steps] == ["", "", ""]


@pytest.mark.parametrize("answer_class", [str, int])
def test_the_grammar_never_lengthens_the_value(tokenizer, answer_class):
    """The model wants to write "4 pens", and its next choices are digits."""
    lm = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer)
    preferences = torch.zeros(len(tokenizer), device=lm.model.device)
    scores = {" pens": 400, "4": 300, "0": 200, ' "': 100, " ": 50}
    for text, score in scores.items():
        preferences[encode_text(lm, text)[0]] = score
    lm.model.lm_head.register_forward_hook(lambda _, __, logits: logits + preferences)
    schema = create_model(
        "Schema", reasoning=(str, Field(max_length=10)), answer=(answer_class, ...)
    )
    (trace,) = cu.generate(lm, [PROBLEM], schema=schema, **SHORT_PROMPT)
    assert json.loads(trace.response)["answer"] == answer_class(4)
    assert (trace.answer, trace.cut_off) == ("4", False)


def test_a_free_form_answer_is_decoded_again_inside_its_string(llama):
    response = RESPONSE.replace('"7"', '"New York"')
    trace = cu.Trace.from_text(PROBLEM.question, response, "New York", **SHORT_PROMPT)
    assert cu.remove_steps(llama, trace, [0]).answer_before is not None


@pytest.mark.parametrize("answer_type", ["number", "boolean", "choice", "math", "grid"])
@pytest.mark.parametrize(
    "steps", [list[str], str, list[create_schema(explanation=str, output=str)]]
)
def test_the_worked_example_matches_the_grammar(steps, answer_type):
    problem = Problem("id", "Which?", None, answer_type)
    options = GenerationOptions(schema=create_schema(steps=steps, answer=str))
    question, response = options.build_prompt(problem).example
    assert re.fullmatch(options.chain_schema.build_grammar(problem.answer_type, question), response)
    trace = cu.Trace.from_text(question, response, answer_type=problem.answer_type)
    assert (len(trace.steps), trace.answer_with_unit) == (3, json.loads(response)["answer"])


def test_a_chain_that_is_cut_off_keeps_its_steps(llama, json_trace):
    ids = encode_text(llama, RESPONSE[: RESPONSE.index(" = 7")])
    trace = build_prefix(llama, json_trace, 0).build_trace(llama, ids)
    assert trace.steps == ["3 * 4 = 12.", "She likes blue.", "12 - 5"]
    assert trace.answer is None and "length limit" in trace.no_answer_reason


def test_the_counterfactual_methods_run_on_a_json_chain(llama, json_trace, monkeypatch):
    monkeypatch.setattr("course_utils.generation.prefix.MAX_LENGTH_RATIO", 0)
    monkeypatch.setattr("course_utils.generation.prefix.EXTRA_TOKENS", 4)
    schema = ChainSchema.from_model(Chain).text
    trace = dataclasses.replace(json_trace, schema=schema)
    result = cu.attribute(llama, trace, "corruption", samples=1)
    assert result.details["flip_rates"][0] is not None
    (sample,) = cu.regenerate_targets(llama, trace, cu.attribute(llama, trace), 1).samples
    assert sample.original == "She likes blue." and '{"steps"' not in sample.regenerated


def test_a_schema_that_the_example_cannot_fill_gets_none():
    prompt = GenerationOptions(schema=Nested).build_prompt(PROBLEM)
    assert prompt.example is None and '"confidence"' in prompt.instructions


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "object"}, "must be a Pydantic class"),
        (create_schema(steps=list[str], value=str), "no answer field"),
        (create_schema(notes=str, answer=str), "no steps before 'answer'"),
        (create_schema(answer=str, steps=list[str]), "no steps before 'answer'"),
        (create_schema(steps=list[int], answer=str), "steps must be a str"),
        (create_schema(steps=list[create_schema(text=str, value=int)], answer=str), "all str"),
        (create_schema(steps=list[str], answer=list[int]), "answer must be a str"),
        (create_schema(steps=list[str], answer=bool), "answer type 'number'"),
    ],
)
def test_an_invalid_schema_is_rejected(llama, schema, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.generate(llama, [PROBLEM], schema=schema)


def test_a_trace_that_was_stored_without_a_schema_opens(trace):
    stored = trace.to_dict()
    del stored["schema"]
    assert cu.Trace.from_dict(stored) == trace
