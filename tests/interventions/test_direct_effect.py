import pytest
from bigram_model import END, build_bigram_model
from conftest import QUESTION, RESPONSE, SHORT_PROMPT, plain_number_probability

import course_utils as cu
from course_utils.interventions.direct import (
    is_flip,
    measure_direct_effects,
    measure_direct_effects_batch,
)


def test_probabilities_match_those_of_the_edited_text(tiny, trace):
    effect = cu.remove_steps(tiny, trace, [2, 0])
    rebuilt = cu.Trace.from_text(QUESTION, "Step 2: She likes blue.\nAnswer: 7", **SHORT_PROMPT)
    for actual, reference_trace in ((effect.p_before, trace), (effect.p_after, rebuilt)):
        ids = cu.tokenize(tiny, reference_trace).ids
        assert actual == pytest.approx(
            plain_number_probability(tiny, ids[:-2], ids[-2:-1]), rel=1e-3, abs=0
        )
    assert (effect.steps, effect.share_before) == ((0, 2), None)


@pytest.mark.parametrize("options", [("True", "False"), ("no", "yes"), ("B", "A", "C")])
def test_closed_set_gives_shares_and_the_most_probable_option(tokenizer, options):
    probabilities = dict(zip(options, (0.1, 0.3, 0.2), strict=False))
    row = {f" {option}": value for option, value in probabilities.items()}
    table = {":": row | {" Maybe": 1 - sum(row.values())}} | {text: {END: 1.0} for text in row}
    question = "Which?\nA. One\nB. Two\nC. Three"
    trace = cu.Trace.from_text(question, RESPONSE[:-1] + options[0], **SHORT_PROMPT)
    effect = cu.remove_steps(build_bigram_model(tokenizer, table), trace, [])
    assert effect.share_before == pytest.approx(0.1 / sum(row.values()), rel=1e-4)
    assert effect.answer == options[1]


@pytest.mark.parametrize(
    "ending", ["Answer: 53", "The answer is \\boxed{53}.", "**Answer:** **$53** in all"]
)
def test_real_model_flips_only_when_the_copied_step_is_removed(smol, ending):
    steps = "Step 1: The sky is blue.\nStep 2: The secret number is 53.\n"
    trace = cu.Trace.from_text("What is the secret number?", steps + ending)
    irrelevant, needed = (cu.remove_steps(smol, trace, [step]) for step in (0, 1))
    assert (irrelevant.answer, irrelevant.flipped) == ("53", False)
    assert needed.flipped
    assert needed.p_after < irrelevant.p_after / 10


def test_is_flip_compares_values_by_answer_type(trace):
    assert not is_flip("18", "18.0", trace)
    assert not is_flip(None, None, trace)
    assert is_flip("18", "180", trace)
    assert is_flip("18", None, trace)
    assert is_flip("1, 2", "2, 1", trace)
    assert not is_flip("1, 2", "2, 1", cu.Trace.from_text("x?", "Answer: 1", answer_type="math"))


def test_equal_value_in_another_notation_is_not_a_flip(tokenizer, monkeypatch):
    trace = cu.Trace.from_text(QUESTION, "Step 1: Add.\nAnswer: 1.5", **SHORT_PROMPT)
    table = {"1": {".": 1.0}, ".": {"5": 1.0}, "5": {" /": 0.9, "0": 0.1}}
    table |= {"3": {"/": 1.0}, "/": {"2": 1.0}, "2": {END: 1.0}}
    lm = build_bigram_model(tokenizer, table | {" ": {"1": 1.0}})
    assert cu.remove_steps(lm, trace, []).answer == "1.5"
    lm = build_bigram_model(tokenizer, table | {" ": {"3": 1.0}})
    assert cu.remove_steps(lm, trace, []).answer == "3/2"
    monkeypatch.setattr(
        "course_utils.interventions.direct.decode_answers_batch", lambda *_: [["1.5", "3/2"]]
    )
    assert not cu.remove_steps(lm, trace, [0]).flipped


@pytest.mark.parametrize(("steps", "message"), [([3], "has 3 steps"), (1, "list of indices")])
def test_invalid_steps_raise(llama, trace, steps, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.remove_steps(llama, trace, steps)


@pytest.mark.parametrize("memory_budget", [0, 2**24])
def test_a_batch_of_traces_matches_one_trace_at_a_time(llama, trace, memory_budget):
    closed_set = cu.Trace.from_text(
        "Is 3 odd?", "Step 1: 3 = 2 + 1.\nStep 2: It is odd.\nAnswer: True", **SHORT_PROMPT
    )
    items = [(trace, [[0], [1, 2]]), (closed_set, [[-1]]), (trace, []), (trace, [[0]])]
    lm = cu.LanguageModel(llama.model, llama.tokenizer, memory_budget=memory_budget)
    lm.vocabulary = llama.vocabulary
    for actual, item in zip(measure_direct_effects_batch(lm, items), items, strict=True):
        llama.forget()
        for effect, expected in zip(actual, measure_direct_effects(llama, *item), strict=True):
            for name, value in vars(expected).items():
                close = pytest.approx(value, rel=1e-3) if isinstance(value, float) else value
                assert getattr(effect, name) == close, name
