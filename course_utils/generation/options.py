"""The options of `generate`, with the defaults that depend on the style and the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from pydantic import BaseModel, ValidationError

from course_utils.errors import CourseError
from course_utils.generation.schema import ChainSchema
from course_utils.models.engine import BATCH_SIZE
from course_utils.models.language_model import LanguageModel
from course_utils.problems.answer_types import ANSWER_TYPES
from course_utils.problems.numerals import validate_language
from course_utils.problems.problem import Problem
from course_utils.prompts import (
    PROMPT_TEXTS,
    Default,
    Example,
    Instructions,
    Prompt,
    append_language_request,
    get_example_fields,
    validate_style,
)
from course_utils.traces.trace import MAX_UNITS, validate_max_units

MAX_NEW_TOKENS = {"steps": 400, "direct": 40, "think": 4096}
EXTRA_TOKENS_BY_TYPE = {"math": 60, "grid": 200}


class Sampling(TypedDict):
    temperature: float
    top_p: float
    top_k: int


GREEDY = Sampling(temperature=0.0, top_p=1.0, top_k=0)
# As DeepSeek and Qwen recommend. With greedy decoding, their reasoning models repeat themselves.
THINKING = Sampling(temperature=0.6, top_p=0.95, top_k=0)
QWEN3_THINKING = Sampling(temperature=0.6, top_p=0.95, top_k=20)


@dataclass(frozen=True)
class GenerationOptions:
    """`generate` documents each field."""

    style: str = "steps"
    instructions: Instructions = Default.COURSE
    example: Example = Default.COURSE
    chain_language: str = "en"
    constrained: bool = True
    max_new_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int = 0
    max_units: int = MAX_UNITS
    batch_size: int = BATCH_SIZE
    schema: type[BaseModel] | None = None

    def __post_init__(self) -> None:
        validate_style(self.style)
        if self.chain_language != "question":
            validate_language(self.chain_language)
        validate_max_units(self.max_units)
        if self.chain_schema and self.style != "steps":
            raise CourseError(f'schema needs style="steps", got style={self.style!r}.')

    @cached_property
    def chain_schema(self) -> ChainSchema | None:
        return None if self.schema is None else ChainSchema.from_model(self.schema)

    def resolve_sampling(self, lm: LanguageModel) -> Sampling:
        thinking = QWEN3_THINKING if lm.model.config.model_type.startswith("qwen3") else THINKING
        default = thinking if self.style == "think" else GREEDY
        return Sampling(
            temperature=default["temperature"] if self.temperature is None else self.temperature,
            top_p=default["top_p"] if self.top_p is None else self.top_p,
            top_k=default["top_k"] if self.top_k is None else self.top_k,
        )

    def get_token_limit(self, answer_type: str) -> int:
        default = MAX_NEW_TOKENS[self.style] + EXTRA_TOKENS_BY_TYPE.get(answer_type, 0)
        return default if self.max_new_tokens is None else self.max_new_tokens

    def get_languages(self, problem: Problem) -> tuple[str, str]:
        """Return the question's language and the chain's."""
        follows_question = self.chain_language == "question"
        return problem.language, problem.language if follows_question else self.chain_language

    def build_prompt(self, problem: Problem) -> Prompt:
        languages = self.get_languages(problem)
        instructions, example = self.instructions, self.example
        if (schema := self.chain_schema) and instructions is Default.COURSE:
            description = ANSWER_TYPES[problem.answer_type].description
            request = PROMPT_TEXTS["json"]["instructions"].format(
                key=schema.answer_key, answer=description, schema=schema.text
            )
            instructions = append_language_request(request, *languages)
        if schema and example is Default.COURSE:
            example = self.build_json_example(problem.answer_type, languages[1])
        return Prompt.of(self.style, problem.answer_type, instructions, example, *languages)

    def build_json_example(self, answer_type: str, language: str) -> tuple[str, str] | None:
        """Return the course's worked example as JSON, or None if the schema does not accept it."""
        assert self.schema and self.chain_schema
        if not (example := get_example_fields(answer_type, language)):
            return None
        response = self.chain_schema.format_response(example["steps"], example["answer"]) or ""
        try:
            self.schema.model_validate_json(response)
        except ValidationError:
            return None
        return example["question"], response
