"""Generate a response to each problem, and return the responses as traces."""

import zlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial

from pydantic import BaseModel

from course_utils.errors import CourseError, reject_unknown_options
from course_utils.generation import thinking
from course_utils.generation.decoding import Request, decode
from course_utils.generation.grammar import build_answer_grammar, build_chain_grammar
from course_utils.generation.options import GenerationOptions
from course_utils.generation.structured import close_json_responses
from course_utils.models.engine import BATCH_SIZE
from course_utils.models.language_model import LanguageModel
from course_utils.models.loading import REASONING_MODEL
from course_utils.problems import ProblemSource, coerce_problems
from course_utils.problems.problem import Problem
from course_utils.progress import track_progress
from course_utils.prompts import Default, Example, Instructions
from course_utils.traces.tokens import encode_template
from course_utils.traces.trace import MAX_UNITS, Origin, Trace

GRAMMAR_BUILDERS: dict[str, Callable[[str, str], str]] = {
    "steps": build_chain_grammar,
    "direct": build_answer_grammar,
}


@reject_unknown_options
def generate(
    lm: LanguageModel,
    problems: ProblemSource,
    style: str = "steps",
    *,
    schema: type[BaseModel] | None = None,
    instructions: Instructions = Default.COURSE,
    example: Example = Default.COURSE,
    chain_language: str = "en",
    constrained: bool = True,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    top_k: int | None = None,
    seed: int = 0,
    max_units: int = MAX_UNITS,
    batch_size: int = BATCH_SIZE,
) -> list[Trace]:
    """Generate a response to each problem.

    Args:
        lm: The model that generates. Its generation config supplies only the end tokens.
        problems: A list of problems or of dicts, a DataFrame, or a `datasets.Dataset`.
        style: "steps" for numbered steps and then the answer, "direct" for the answer alone, or
            "think" for a reasoning model's free thinking and then a boxed answer.
        schema: A Pydantic class with steps and then an answer. The response is then JSON.
        instructions: Text to use in place of the course's instructions, or None for none.
        example: A `(question, response)` pair to use as the worked example, or None for none.
        chain_language: The chain's language code, or "question" for each question's own.
        constrained: False uses the same prompt with no grammar.
        max_new_tokens: The length limit. By default 400 for "steps", 40 for "direct" and 4,096
            for "think", and more for formulas and grids.
        temperature: 0 is greedy. By default 0.6 for "think", and otherwise 0.
        top_p: The nucleus size. By default 0.95 for "think", and otherwise 1.
        top_k: How many tokens sampling keeps, or 0 for all. By default 20 when Qwen3 thinks.
        seed: Combined with each problem's id, so that no response depends on the other problems.
        max_units: A chain with more units has adjacent sentences merged.
        batch_size: The maximum number of sequences that are decoded at once.

    Returns:
        A trace for each problem, in order.

    Raises:
        CourseError: If an option is unknown or invalid, or a prompt exceeds the model's context.
    """
    problems = coerce_problems(problems)
    options = GenerationOptions(
        style=style,
        schema=schema,
        instructions=instructions,
        example=example,
        chain_language=chain_language,
        constrained=constrained,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_p=top_p,
        top_k=top_k,
        seed=seed,
        max_units=max_units,
        batch_size=batch_size,
    )
    stream = stream_traces(lm, problems, options)
    traces = dict(track_progress(stream, "Generating", len(problems), "problems"))
    return [traces[index] for index in range(len(problems))]


def stream_traces(
    lm: LanguageModel, problems: Sequence[Problem], options: GenerationOptions
) -> Generator[tuple[int, Trace]]:
    """Yield each problem's index and trace as soon as its response is complete."""
    if options.style == "think" and not lm.thinks:
        raise CourseError(
            f'{lm.name} was not trained to think. Use style="steps", or a reasoning model such '
            f"as {REASONING_MODEL} or Qwen/Qwen3-1.7B."
        )
    prompts = [options.build_prompt(problem) for problem in problems]
    templates = {prompt: prompt.render_template(lm.tokenizer) for prompt in set(prompts)}
    requests = [
        build_request(lm, problem, templates[prompt], options)
        for problem, prompt in zip(problems, prompts, strict=True)
    ]
    for index, tokens in decode(lm, requests, options.batch_size):
        problem, prompt, forced = problems[index], prompts[index], False
        if requests[index].should_stop:
            tokens, forced = thinking.append_boxed_answer(lm, problem, requests[index], tokens)
        if (schema := options.chain_schema) and options.constrained:
            (tokens,) = close_json_responses(lm, [(schema.text, requests[index].prompt, tokens)])
        (before, after), cut_off = templates[prompt], tokens[-1] not in lm.end_ids
        trace = Trace(
            problem.question,
            lm.text_of(tokens),
            problem.answer,
            *options.get_languages(problem),
            problem.answer_type,
            options.style,
            prompt,
            Origin(lm.name, before, after, tuple(tokens), cut_off, forced),
            options.max_units,
            schema=schema.text if schema else None,
        )
        yield index, trace


def build_request(
    lm: LanguageModel, problem: Problem, template: list[str], options: GenerationOptions
) -> Request:
    spans = encode_template(lm.private_tokenizer, template, [problem.question])
    request = Request(
        prompt=[span.id for span in spans],
        grammar=None,
        max_new_tokens=options.get_token_limit(problem.answer_type),
        # One seed for each problem, so that its response does not depend on the other problems.
        seed=(options.seed, zlib.crc32(problem.id.encode())),
        **options.resolve_sampling(lm),
    )
    if not options.constrained:
        return request
    if options.style == "think":
        reserved_count = 2 * thinking.MAX_ANSWER_TOKENS
        lm.validate_context_length(len(spans) + request.max_new_tokens + reserved_count)
        return replace(request, should_stop=partial(thinking.has_reached_final_box, lm))
    schema = options.chain_schema
    build_grammar = schema.build_grammar if schema else GRAMMAR_BUILDERS[options.style]
    return replace(request, grammar=build_grammar(problem.answer_type, problem.question))
