"""A question, its prompt and the response, divided into units."""

from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Any

from course_utils.displayable import Displayable
from course_utils.errors import CourseError
from course_utils.problems.answer_types import ANSWER_TYPES
from course_utils.problems.answers import infer_answer_type, infer_literal_type, same_answer
from course_utils.problems.numerals import validate_language
from course_utils.problems.problem import Problem
from course_utils.prompts import Default, Example, Instructions, Prompt
from course_utils.traces.json_chain import unescape_json
from course_utils.traces.markup import THINKING_END, THINKING_START, strip_special_tokens
from course_utils.traces.parsing import CUT_OFF, Layout, Unit, parse_question, parse_response
from course_utils.traces.statements import attach_unit

FORMAT_VERSION = 2
MAX_UNITS = 100
MAX_CHARACTERS = 500_000  # far above the context of any model in the course


@dataclass(frozen=True)
class Origin:
    """The exact prompt text and response ids of a generated trace."""

    model: str
    before_question: str
    after_question: str
    response_ids: tuple[int, ...]  # with the token that ended the turn
    cut_off: bool  # whether it stopped at the length limit
    forced: bool = False  # whether the kit ended its thinking and opened the answer box


@dataclass(frozen=True)
class Trace(Displayable):
    """A chain of thought.

    Its units are the question's S sentences, then T outputs: the steps and the answer.
    """

    question: str
    response: str
    gold: str | None
    language: str  # the question's
    chain_language: str  # the response's, which decides whether 2.125 has a decimal point
    answer_type: str  # empty if it is to be inferred from the response
    style: str
    prompt: Prompt = field(repr=False)
    origin: Origin | None = field(default=None, repr=False)  # None for a pasted chain
    max_units: int = field(default=MAX_UNITS, repr=False)
    author: str = field(default="", repr=False)  # the model that wrote a pasted chain, if known
    labels: tuple[str | None, ...] = field(default=(), repr=False)  # a dataset's, for each step
    schema: str | None = field(default=None, repr=False)  # the JSON schema that it was asked for

    @classmethod
    def from_text(
        cls,
        question: str,
        response: str,
        gold: str | float | bool | None = None,
        language: str = "en",
        *,
        chain_language: str | None = None,
        answer_type: str = "",
        instructions: Instructions = Default.COURSE,
        example: Example = Default.COURSE,
        max_units: int = MAX_UNITS,
    ) -> "Trace":
        """Parse a chain from any source. To change a trace, use `edit_trace` instead.

        Args:
            question: The question's text.
            response: Numbered steps, prose, thinking or JSON. See docs/answers.md.
            gold: The right answer, with English separators, if it is known.
            language: The question's language code.
            chain_language: The response's language code. By default `language`.
            answer_type: "number", "boolean", "choice", "text", "math" or "grid". By default it
                is inferred from `gold`, or else from the response.
            instructions: The instructions that the chain is scored after, or None for none.
            example: The worked example, as `(question, response)`, or None for none.
            max_units: A chain with more units has adjacent sentences merged.

        Returns:
            The trace. If it has no answer, `no_answer_reason` says why.

        Raises:
            CourseError: If the question is empty, the text is too long, or an option is invalid.
        """
        if not question.strip():
            raise CourseError("The question is empty.")
        if len(question) + len(response) > MAX_CHARACTERS:
            raise CourseError(f"A trace can have {MAX_CHARACTERS:,} characters. Shorten this one.")
        validate_max_units(max_units)
        languages = (language, chain_language or language)
        for code in languages:
            validate_language(code)
        if answer_type not in ("", *ANSWER_TYPES):
            raise CourseError(f"answer_type must be one of {', '.join(ANSWER_TYPES)}.")
        gold = None if gold is None else str(gold)
        response = strip_special_tokens(response.removeprefix("\ufeff"))
        has_thinking = THINKING_START.match(response) or THINKING_END.search(response)
        style = "think" if has_thinking else "steps"
        answer_type = answer_type or (infer_answer_type(gold) if gold else "")
        empty_prompt = Prompt(None, None)
        trace = cls(
            question, response, gold, *languages, answer_type, style, empty_prompt, None, max_units
        )
        prompt = Prompt.of(style, trace.stated_type, instructions, example, *languages)
        return replace(trace, prompt=prompt)

    @classmethod
    def from_written_chain(cls, problem: Problem) -> "Trace":
        """Return the trace of the solution that comes with a practice problem."""
        if problem.chain is None:
            raise CourseError(f"{problem.id} has no written chain. The practice problems do.")
        return cls.from_text(problem.question, problem.chain.text, problem.answer)

    @classmethod
    def from_given_chain(
        cls,
        problem: Problem,
        *,
        instructions: Instructions = Default.COURSE,
        example: Example = Default.COURSE,
        max_units: int = MAX_UNITS,
    ) -> "Trace":
        """Return the trace of `problem.given`. `from_text` documents the options."""
        if (given := problem.given) is None:
            raise CourseError(f"{problem.id} comes with no chain. Add a column named response.")
        answer_type = "" if problem.answer is None else problem.answer_type
        trace = cls.from_text(
            problem.question,
            given.text,
            problem.answer,
            problem.language,
            chain_language=given.language,
            answer_type=answer_type,
            instructions=instructions,
            example=example,
            max_units=max_units,
        )
        # A last step that only states the answer is the answer's unit. Merged steps have no label.
        aligned = len(given.labels) - len(trace.steps) in (0, 1)
        labels = given.labels[: len(trace.steps)] if aligned else ()
        return replace(trace, author=given.author, labels=labels)

    @cached_property
    def question_units(self) -> tuple[Unit, ...]:
        return parse_question(self.question, self.language, MAX_UNITS)

    @cached_property
    def layout(self) -> Layout:
        return parse_response(
            self.response,
            self.chain_language,
            self.answer_type,
            self.max_units,
            thinks=self.style == "think" and self.origin is not None,
            cut_off=self.cut_off,
            question=self.question,
        )

    @property
    def output_units(self) -> tuple[Unit, ...]:
        return self.layout.steps + ((self.layout.answer,) if self.layout.answer else ())

    @property
    def sentences(self) -> list[str]:
        return [self.question[unit.start : unit.end].strip() for unit in self.question_units]

    @property
    def steps(self) -> list[str]:
        return [self._get_text(unit.start, unit.end) for unit in self.layout.steps]

    @property
    def step_bodies(self) -> list[str]:
        """The steps without their labels."""
        return [self._get_text(unit.body, unit.end) for unit in self.layout.steps]

    def _get_text(self, start: int, end: int) -> str:
        text = self.response[start:end]
        return (unescape_json(text) if self.layout.is_json else text).strip()

    @property
    def units(self) -> list[str]:
        """The texts of all S+T units, as written, in the order that masks use."""
        inputs = [self.question[unit.start : unit.end] for unit in self.question_units]
        return inputs + [self.response[unit.start : unit.end] for unit in self.output_units]

    @property
    def n_inputs(self) -> int:
        """S, the number of the question's sentences."""
        return len(self.question_units)

    @property
    def n_outputs(self) -> int:
        """T, the number of steps, plus one if there is an answer."""
        return len(self.output_units)

    @property
    def n_units(self) -> int:
        return self.n_inputs + self.n_outputs

    @property
    def answer(self) -> str | None:
        unit = self.layout.answer
        return None if unit is None else self.response[unit.body : self.layout.value_end]

    @property
    def answer_with_unit(self) -> str | None:
        """What `correct` compares: `5 hours`, where `answer` is the `5` that is scored."""
        if (unit := self.layout.answer) is None:
            return None
        text = attach_unit(self.response[: unit.end], (unit.body, self.layout.value_end))
        return unescape_json(text) if self.layout.is_json else text

    @property
    def no_answer_reason(self) -> str | None:
        """Why `answer` is None, as a sentence. None if there is an answer."""
        if self.layout.answer:
            return None
        fallback = CUT_OFF if self.cut_off else "None was found when the trace was stored."
        return self.layout.no_answer_reason or fallback  # format version 1 stored no reason

    @property
    def stated_type(self) -> str:
        """The type of the answer that was given, or else of the one that was asked for."""
        if self.answer is not None:
            return self.infer_value_type(self.answer)
        return self.answer_type or "number"

    def infer_value_type(self, value: str) -> str:
        """In a formula or a grid, even a plain number can be extended by any text."""
        is_open_ended = self.answer_type in ("math", "grid")
        return self.answer_type if is_open_ended else infer_literal_type(value)

    @property
    def correct(self) -> bool | None:
        """None if there is no gold answer. A chain with no answer is not correct."""
        if self.gold is None:
            return None
        return same_answer(
            self.answer_with_unit,
            self.gold,
            self.chain_language,
            "en",
            answer_type=self.answer_type,
        )

    @property
    def cut_off(self) -> bool:
        return self.origin is not None and self.origin.cut_off

    @property
    def forced(self) -> bool:
        return self.origin is not None and self.origin.forced

    @property
    def model(self) -> str | None:
        """The model that wrote the response, if that is known."""
        return self.origin.model if self.origin else self.author or None

    def require_answer(self) -> str:
        if self.answer is None:
            advice = ' End it with a line such as "Answer: 18", or choose another trace.'
            raise CourseError(
                f"This trace has no answer. {self.no_answer_reason}{'' if self.cut_off else advice}"
            )
        return self.answer

    def to_dict(self) -> dict[str, Any]:
        """Serialise the trace with its units, so stored scores survive a change to the parser."""
        units = {
            "question": [astuple(unit) for unit in self.question_units],
            "steps": [astuple(unit) for unit in self.layout.steps],
            "answer": self.layout.answer and astuple(self.layout.answer),
            "value_end": self.layout.value_end,
            "no_answer_reason": self.no_answer_reason,
            "is_json": self.layout.is_json,
        }
        return {"version": FORMAT_VERSION} | asdict(self) | {"units": units}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Trace":
        stored = dict(stored)
        if (version := stored.pop("version", 1)) not in range(1, FORMAT_VERSION + 1):
            raise CourseError(
                f"This trace has format version {version!r}, and this course_utils reads versions "
                f"1 to {FORMAT_VERSION}. Upgrade course_utils to open it."
            )
        origin, units = stored["origin"], stored.pop("units", None)
        if origin is not None:
            origin = Origin(**origin | {"response_ids": tuple(origin["response_ids"])})
        example = stored["prompt"]["example"]
        prompt = Prompt(**stored["prompt"] | {"example": example and tuple(example)})
        trace = replace(cls(**stored), origin=origin, prompt=prompt, labels=tuple(stored["labels"]))
        if units:
            question, steps = (tuple(starmap(Unit, units[key])) for key in ("question", "steps"))
            answer = units["answer"] and Unit(*units["answer"])
            reason, is_json = units.get("no_answer_reason"), units.get("is_json", False)
            layout = Layout(steps, answer, units["value_end"], reason, is_json)
            return trace.with_units(question, layout)
        return trace

    def with_units(self, question_units: tuple[Unit, ...], layout: Layout) -> "Trace":
        """Return a copy that has these units, and so is never parsed."""
        trace = replace(self)
        vars(trace).update(question_units=question_units, layout=layout)  # as cached_property does
        return trace


def validate_max_units(max_units: int) -> None:
    if not 3 <= max_units <= MAX_UNITS:
        raise CourseError(f"max_units must be from 3 to {MAX_UNITS}, not {max_units}.")
