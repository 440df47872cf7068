"""The prompt: instructions, a worked example, and then the question."""

import tomllib
from dataclasses import dataclass
from enum import Enum
from itertools import cycle
from typing import TYPE_CHECKING, Any

from babel import Locale

from course_utils.errors import CourseError
from course_utils.models.chat_template import can_think, render_chat
from course_utils.problems.answer_types import ANSWER_TYPES
from course_utils.resources import DATA_DIRECTORY

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


class Default(Enum):
    """A sentinel for the course's instructions or example, since None means to omit them."""

    COURSE = "the course's"


Instructions = str | Default | None
Example = tuple[str, str] | Default | None  # a question and its response

PROMPT_TEXTS = tomllib.loads((DATA_DIRECTORY / "prompts.toml").read_text("utf-8"))
STYLES = tuple(PROMPT_TEXTS["instructions"])
THINK_TAG_LINE = "<think>\n"


@dataclass(frozen=True)
class Prompt:
    instructions: str | None
    example: tuple[str, str] | None
    thinks: bool = False  # whether a reasoning model may think

    @classmethod
    def of(
        cls,
        style: str,
        answer_type: str,
        instructions: Instructions = Default.COURSE,
        example: Example = Default.COURSE,
        language: str = "en",
        chain_language: str = "en",
    ) -> "Prompt":
        """Build a style's prompt, with the course's texts where none are given."""
        validate_style(style)
        if instructions is Default.COURSE:
            description = ANSWER_TYPES[answer_type].description
            instructions = PROMPT_TEXTS["instructions"][style].format(answer=description)
            if style != "direct":
                instructions = append_language_request(instructions, language, chain_language)
        if example is Default.COURSE:
            example = get_worked_example(answer_type, chain_language) if style == "steps" else None
        if example is not None and (isinstance(example, str) or len(example) != 2):
            raise CourseError("example must be a pair, (question, response), or None.")
        return cls(instructions, example and (example[0], example[1]), style == "think")

    def messages(self, *turns: str) -> list[dict[str, str]]:
        """Return the chat messages for a question, and for any turns after it.

        The instructions open the first user turn, since not every template has a system turn.
        """
        texts = [*(self.example or ()), *turns]
        if self.instructions:
            texts[0] = f"{self.instructions}\n\n{texts[0]}"
        roles = cycle(("user", "assistant"))
        return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]

    def render_template(
        self, tokenizer: "PreTrainedTokenizerFast", turn_count: int = 1
    ) -> list[str]:
        """Return the fixed text before, between and after the turns, in the model's template."""
        marker = "\ue000turn\ue000"
        messages = self.messages(*[marker] * turn_count)
        text = render_chat(tokenizer, messages, self.thinks)
        # R1's template always opens the thinking, and Qwen3's leaves that to the model.
        if ends_with_think_tag(text) and not self.thinks:
            text += "\n</think>\n\n"
        elif self.thinks and can_think(tokenizer) and not ends_with_think_tag(text):
            text += THINK_TAG_LINE
        return text.split(marker)


def validate_style(style: str) -> None:
    if style not in STYLES:
        raise CourseError(f"Unknown style {style!r}. Choose from {', '.join(STYLES)}.")


def ends_with_think_tag(prompt_text: str) -> bool:
    return prompt_text.rstrip().endswith("<think>")


def append_language_request(instructions: str, language: str, chain_language: str) -> str:
    if {language, chain_language} == {"en"}:
        return instructions
    name = Locale.parse(chain_language.replace("-", "_")).get_language_name("en")
    return f"{instructions} Write in {name}."


def get_example_fields(answer_type: str, language: str) -> dict[str, Any] | None:
    """Return the worked example's `question`, `steps` and `answer`, if the type has one."""
    if answer_type not in PROMPT_TEXTS["examples"]:
        return None
    translated = PROMPT_TEXTS["translations"].get(language, {}) if answer_type == "number" else {}
    return PROMPT_TEXTS["examples"][answer_type] | translated


def get_worked_example(answer_type: str, language: str) -> tuple[str, str] | None:
    if not (example := get_example_fields(answer_type, language)):
        return None
    steps = (f"Step {number}: {step}" for number, step in enumerate(example["steps"], start=1))
    return example["question"], "\n".join([*steps, f"Answer: {example['answer']}"])
