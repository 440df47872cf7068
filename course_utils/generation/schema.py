"""A JSON schema of steps and an answer: its validation, its grammar and its worked example."""

import json
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError

from course_utils.errors import CourseError
from course_utils.generation.grammar import MAX_STEPS, escape_regex
from course_utils.problems.answer_types import build_value_pattern
from course_utils.traces.json_chain import ANSWER_KEYS, STEPS_KEY, normalize_key
from course_utils.traces.step_results import find_result

Schema = dict[str, Any]
SCHEMA_ADVICE = "For example: class Chain(pydantic.BaseModel): steps: list[str]; answer: str."
FREE_FORM_VALUE = r'(?:[^"\\\s\x00-\x1f]|\\["\\/bfnrt])(?:[^"\\\x00-\x1f]|\\["\\/bfnrt])*'
STRING_CONSTRAINTS = {"enum", "const", "pattern", "format", "minLength", "maxLength"}
ANSWER_TYPES_BY_JSON_TYPE = {
    "integer": ("number", "math"),
    "number": ("number", "math"),
    "boolean": ("boolean",),
}


@dataclass(frozen=True)
class ChainSchema:
    """A response has every field, in the schema's order, on one line."""

    text: str  # the JSON schema, as a trace stores it

    @classmethod
    def from_model(cls, model: object) -> "ChainSchema":
        """Raise CourseError unless `model` is a Pydantic class with steps and then an answer."""
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise CourseError(f"schema must be a Pydantic class, got {model!r}. {SCHEMA_ADVICE}")
        try:
            schema = cls(json.dumps(model.model_json_schema(), ensure_ascii=False))
        except PydanticUserError as error:
            raise CourseError(f"{model.__name__} has no JSON schema: {error.message}") from error
        schema.validate_fields(model.__name__)
        return schema

    @cached_property
    def root(self) -> Schema:
        return json.loads(self.text)

    def resolve(self, schema: Schema) -> Schema:
        """Follow a reference, and reduce an optional value to the value."""
        if "$ref" in schema:
            return self.root["$defs"][schema["$ref"].rpartition("/")[2]]
        branches = [branch for branch in schema.get("anyOf", ()) if branch.get("type") != "null"]
        return self.resolve(branches[0]) if len(branches) == 1 else schema

    def get_fields(self, schema: Schema) -> dict[str, Schema]:
        properties = self.resolve(schema).get("properties", {})
        return {key: self.resolve(field) for key, field in properties.items()}

    @cached_property
    def fields(self) -> dict[str, Schema]:
        return self.get_fields(self.root)

    @cached_property
    def answer_key(self) -> str:
        """The field that the parser reads as the answer, or "" if there is none."""
        keys = {normalize_key(key): key for key in self.fields}
        return next((keys[key] for key in ANSWER_KEYS if key in keys), "")

    @cached_property
    def keys_before_answer(self) -> list[str]:
        return list(self.fields)[: list(self.fields).index(self.answer_key)]

    @cached_property
    def keys_after_answer(self) -> list[str]:
        return list(self.fields)[len(self.keys_before_answer) + 1 :]

    @cached_property
    def step_keys(self) -> list[str]:
        return [key for key in self.keys_before_answer if STEPS_KEY.search(normalize_key(key))]

    def validate_fields(self, name: str) -> None:
        if not self.answer_key:
            raise CourseError(
                f"{name} has no answer field among {list(self.fields)}. Name one answer, "
                f"final_answer or result. {SCHEMA_ADVICE}"
            )
        if not self.step_keys:
            raise CourseError(
                f"{name} has no steps before {self.answer_key!r}. Put a field named steps or "
                f"reasoning before it, so that the answer can depend on it. {SCHEMA_ADVICE}"
            )
        if self.fields[self.answer_key].get("type") in ("array", "object", "null"):
            raise CourseError(
                f"{name}.{self.answer_key} must be a str, an int, a float, a bool or a Literal."
            )
        for key in self.step_keys:
            step = self.resolve(self.fields[key].get("items", self.fields[key]))
            is_in_array = self.fields[key].get("type") == "array"
            parts = list(self.get_fields(step).values()) if is_in_array else []
            # A number beside a step's text would be fixed text, and would survive its deletion.
            if any(part.get("type") != "string" for part in parts or [step]):
                raise CourseError(
                    f"{name}.{key} must be a str, a list of str, or a list of models whose fields "
                    "are all str."
                )

    def build_grammar(self, answer_type: str, question: str) -> str:
        """Match a response up to the end of its answer.

        What closes the answer is optional, as in every grammar, so any token can end the value.
        """
        earlier = [
            f"{encode_key(key)}{self.build_field_regex(key)}, " for key in self.keys_before_answer
        ]
        value = self.build_answer_regex(answer_type, question)
        return rf"\{{{''.join(earlier)}{encode_key(self.answer_key)}{value}"

    def build_trailing_grammar(self) -> str:
        """Match the fields after the answer and its comma."""
        later = [f" {encode_key(k)}{self.build_field_regex(k)}" for k in self.keys_after_answer]
        return rf"{','.join(later)}\}}"

    def build_answer_regex(self, answer_type: str, question: str) -> str:
        field, separator = self.fields[self.answer_key], "," if self.keys_after_answer else r"\}"
        branches = map(self.resolve, field.get("anyOf", [field]))
        if any(
            b.get("type", "string") == "string" and not STRING_CONSTRAINTS & set(b)
            for b in branches
        ):
            is_free_form = answer_type in ("text", "math")
            value = FREE_FORM_VALUE if is_free_form else build_value_pattern(answer_type, question)
            return f'"{value}("{separator}?)?'
        if answer_type not in ANSWER_TYPES_BY_JSON_TYPE.get(field.get("type", ""), (answer_type,)):
            raise CourseError(
                f"The schema's {self.answer_key!r} has the type {field['type']}, and a problem has "
                f"the answer type {answer_type!r}. Declare it as str, which holds any answer."
            )
        return f"{self.build_field_regex(self.answer_key)}{separator}?"

    def build_field_regex(self, key: str) -> str:
        field = self.fields[key]
        if key in self.step_keys and field["type"] == "array":
            minimum = max(1, field.get("minItems", 1))
            items = self.resolve(field["items"])
            items = {"minLength": 1} | items if items["type"] == "string" else items
            limits = {"maxItems": max(MAX_STEPS, minimum)}
            field = limits | field | {"minItems": minimum, "items": items}
        return convert_to_regex(json.dumps(field | {"$defs": self.root.get("$defs", {})}))

    def format_response(self, steps: list[str], answer: str) -> str | None:
        """Return a worked example's response, or None if a field has no value to take."""
        response = {}
        for key in self.fields:
            declared = self.resolve(self.root)["properties"][key]
            if key == self.answer_key:
                response[key] = convert_answer(answer, self.fields[key].get("type"))
            elif key in self.step_keys:
                index, count = self.step_keys.index(key), len(self.step_keys)
                share = steps[len(steps) * index // count : len(steps) * (index + 1) // count]
                response[key] = self.format_steps(self.fields[key], share)
            elif declared.get("examples") or declared.get("default") is not None:
                response[key] = (declared.get("examples") or [declared["default"]])[0]
            else:
                return None
        return json.dumps(response, ensure_ascii=False)

    def format_steps(self, field: Schema, steps: list[str]) -> object:
        """A step with several fields has its text in the first, and its result in the others."""
        if field["type"] == "string":
            return "\n".join(steps)
        if not (keys := list(self.get_fields(field["items"]))):
            return steps
        results = [match[0] if (match := find_result(step)) else step for step in steps]
        return [
            {keys[0]: step} | dict.fromkeys(keys[1:], result)
            for step, result in zip(steps, results, strict=True)
        ]


def encode_key(key: str) -> str:
    return escape_regex(f"{json.dumps(key, ensure_ascii=False)}: ")


def convert_answer(answer: str, json_type: str | None) -> object:
    is_literal = re.fullmatch(r"\d+|True|False", answer)
    return (
        json.loads(answer.lower())
        if is_literal and json_type in ANSWER_TYPES_BY_JSON_TYPE
        else answer
    )


@lru_cache(maxsize=256)
def convert_to_regex(schema: str) -> str:
    from outlines.types import JsonSchema  # takes seconds to import
    from outlines.types.dsl import to_regex

    try:
        return to_regex(JsonSchema(schema))
    except (ValueError, TypeError) as error:
        raise CourseError(
            f"Outlines can't constrain the schema's field {schema}: {error}"
        ) from error
