"""Locate the steps and the answer in a response that is a JSON object.

`json.loads` gives no offsets, and refuses a response that was cut off, so this scans tokens.
"""

import json
import re
from dataclasses import dataclass, field

Span = tuple[int, int]
OBJECT_START = re.compile(
    r'(?:^|(?<=: ))(?:```(?:json)?\s{0,8})?[ \t]{0,8}\{(?=\s{0,40}"[^"\n]{1,40}" ?:)', re.MULTILINE
)
TOKEN = re.compile(r'"(?P<string>(?:[^"\\]|\\.)*+)"?(?P<colon>\s*+:)?|[][{}]|[^][{}\s,:"]+', re.S)
ANSWER_KEYS = ("finalanswer", "answer", "result")  # in order of precedence
STEPS_KEY = re.compile(r"step|reason|thought|think|chain|cot$|explanation|rationale|solution")


@dataclass
class JsonChain:
    start: int
    end: int
    is_complete: bool = False
    steps: list[Span] = field(default_factory=list)  # the items of an array
    prose: list[Span] = field(default_factory=list)  # strings that hold several steps
    answers: dict[str, tuple[int, Span]] = field(default_factory=dict)  # key's offset, and value

    @property
    def answer_key_offset_and_span(self) -> tuple[int, Span] | None:
        return next((self.answers[key] for key in ANSWER_KEYS if key in self.answers), None)


def find_json_chain(text: str, start: int) -> JsonChain | None:
    """Return the first object at a line start or after a colon, if it has steps or an answer."""
    opening = OBJECT_START.search(text, start)
    if opening is None:
        return None
    chain = JsonChain(opening.start(), len(text))
    depth, key, key_start, container_start, is_new_item = 1, "", 0, 0, True
    for token in TOKEN.finditer(text, opening.end()):
        span = token.span() if token["string"] is None else token.span("string")
        if token[0] in ("{", "["):
            depth += 1
            container_start = token.end() if depth == 2 else container_start
        elif token[0] in ("}", "]"):
            depth -= 1
            if depth == 0:
                chain.end, chain.is_complete = token.end(), True
                break
            if depth == 1 and key in ANSWER_KEYS:
                chain.answers[key] = key_start, (container_start, token.start())
        elif token["colon"]:
            if depth == 1:
                key, key_start = normalize_key(token["string"]), token.start()
        elif key in ANSWER_KEYS:
            if depth == 1 and token[0] != "null":
                chain.answers[key] = key_start, span
        elif STEPS_KEY.search(key) and token["string"] and token["string"].strip():
            if depth == 1:
                (chain.steps if key[-1].isdigit() else chain.prose).append(span)
            elif is_new_item:
                chain.steps.append(span)
            else:  # a further field of the same item
                chain.steps[-1] = chain.steps[-1][0], span[1]
            is_new_item = False
        is_new_item = is_new_item or depth <= 2
    return chain if chain.steps or chain.prose or chain.answer_key_offset_and_span else None


def normalize_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def escape_json(text: str) -> str:
    """Return `text` as a string's contents. A step that spans several fields keeps its syntax."""
    try:
        json.loads(f'{{"": "{text}"}}')
    except ValueError:
        return json.dumps(text, ensure_ascii=False)[1:-1]
    return text


def unescape_json(text: str) -> str:
    """Decode a string's escapes. `\\frac` and `\\times` with one backslash stay LaTeX."""
    escapes = r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/]|n(?!eq?\b)|[tr](?![a-z])))+'
    return re.sub(escapes, lambda match: json.loads(f'"{match[0]}"'), text)
