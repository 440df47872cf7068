"""A trace as rows of scored text, which both the HTML views and the plots draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from course_utils.attribution.result import Attribution
from course_utils.display.graphemes import split_graphemes
from course_utils.display.palette import get_score_color
from course_utils.errors import CourseError
from course_utils.traces.trace import Trace
from course_utils.traces.unit_names import get_unit_names

Target = int | Literal["answer"] | None
Granularity = Literal["step", "token"]
NOT_MEASURED = "not measured"


class ScoredSpan(NamedTuple):
    """The text of one or more tokens, with their score."""

    text: str
    score: float

    @property
    def color(self) -> str:
        """The background colour. `score` must be normalised to [-1, 1]."""
        return get_score_color(self.score)


@dataclass
class ChainRow:
    """One unit of a trace, or the fixed text between two units."""

    name: str  # Q1, Q2… for the question, 1, 2… for the steps, Answer, or "" for fixed text
    text: str
    unit_index: int | None = None  # None for fixed text
    is_target: bool = False
    score_text: str = ""  # a number, NOT_MEASURED, or empty if the unit is not a source
    normalized_score: float = 0.0  # the score divided by the largest absolute score
    token_spans: list[ScoredSpan] = field(default_factory=list)  # only when shading by token

    @property
    def color(self) -> str:
        return get_score_color(self.normalized_score)

    @property
    def step_index(self) -> int | None:
        """The index into `trace.steps`, or None if the row is not a step."""
        return int(self.name) - 1 if self.name.isdigit() else None


def build_unscored_rows(trace: Trace) -> list[ChainRow]:
    """Return a row for each unit, and for each piece of fixed text such as </think>."""
    names, texts = get_unit_names(trace), trace.units
    unit_rows = [ChainRow(name, texts[index].strip(), index) for index, name in enumerate(names)]
    rows, offset = unit_rows[: trace.n_inputs], 0
    for row, unit in zip(unit_rows[trace.n_inputs :], trace.output_units, strict=True):
        rows += [ChainRow("", trace.response[offset : unit.start].strip()), row]
        offset = unit.end
    rows.append(ChainRow("", trace.response[offset:].strip()))
    return [row for row in rows if row.name or row.text]


def build_scored_rows(
    result: Attribution, target: Target = None, by: Granularity = "step"
) -> list[ChainRow]:
    """Return the trace's rows, with the score for `target` on each unit that has one."""
    if by not in ("step", "token"):
        raise CourseError(f'by must be "step" or "token", got {by!r}.')
    target_index, trace = resolve_target_index(result, target), result.trace
    scores, measured = dict(enumerate(result.scores_for(target_index))), result.measured
    max_magnitude = max((abs(scores[unit]) for unit in scores if measured[unit]), default=0) or 1.0
    spans_by_unit = build_token_spans(result, target_index) if by == "token" else {}
    rows = build_unscored_rows(trace)
    for row in rows:
        row.is_target = row.unit_index == trace.n_inputs + target_index
        if row.unit_index is not None and row.unit_index in scores:
            if not measured[row.unit_index]:
                row.score_text = NOT_MEASURED if "measured" in result.details else ""
                continue
            score = scores[row.unit_index]
            row.score_text = format_score(score, max_magnitude)
            row.normalized_score = score / max_magnitude if by == "step" else 0.0
            row.token_spans = spans_by_unit.get(row.unit_index, [])
    return rows


def resolve_target_index(result: Attribution, target: Target) -> int:
    """Return `target` as an index among the T output units. None selects the last one scored."""
    if not isinstance(result, Attribution):
        raise CourseError(f"result must be a result of cu.attribute, got {type(result).__name__}.")
    output_count = result.trace.n_outputs
    if target is None:
        return max(result.targets)
    if target == "answer":
        result.trace.require_answer()
        return output_count - 1
    if not isinstance(target, int | np.integer) or not -output_count <= target < output_count:
        raise CourseError(
            f'target must be "answer" or an index from 0 to {output_count - 1}, got {target!r}.'
        )
    return int(target % output_count)


def describe_coverage(result: Attribution) -> str:
    """Return a sentence on the units that a screening method left out, or "" if there are none."""
    unmeasured_count = result.details.get("measured", []).count(False)
    total = result.trace.n_units - 1
    return f"{unmeasured_count} of {total} units were {NOT_MEASURED}." if unmeasured_count else ""


def build_token_spans(result: Attribution, target_index: int) -> dict[int, list[ScoredSpan]]:
    """Return each source unit's tokens by unit index, with scores normalised to [-1, 1]."""
    tokens = result.tokens
    if tokens is None or result.token_scores is None:
        raise CourseError(
            f'This {result.method} result has no scores for tokens. Pass by="step", or use '
            "saliency, input-x-gradient, integrated-gradients, attention or occlusion."
        )
    scores = result.token_scores[:, result.targets.index(target_index)]
    spans_by_unit = {
        unit: merge_tokens_by_grapheme(
            [(tokens.texts[index], scores[index]) for index in np.flatnonzero(tokens.unit == unit)]
        )
        for unit in range(result.trace.n_inputs + target_index)
    }
    magnitudes = (abs(span.score) for spans in spans_by_unit.values() for span in spans)
    max_magnitude = max(magnitudes, default=0) or 1.0
    return {
        unit: [ScoredSpan(text, score / max_magnitude) for text, score in spans]
        for unit, spans in spans_by_unit.items()
    }


def merge_tokens_by_grapheme(tokens: Sequence[tuple[str, float]]) -> list[ScoredSpan]:
    """Merge tokens that share a grapheme cluster, sum their scores, and strip outer white space."""
    boundaries = set(accumulate(map(len, split_graphemes("".join(text for text, _ in tokens)))))
    spans, pending_text, pending_score, offset = [], "", 0.0, 0
    for text, score in tokens:
        pending_text += text  # empty for a token that ends inside a multi-byte character
        pending_score += score
        offset += len(text)
        if pending_text and offset in boundaries:
            spans.append(ScoredSpan(pending_text, pending_score))
            pending_text, pending_score = "", 0.0
    if spans:
        spans[0] = spans[0]._replace(text=spans[0].text.lstrip())
        spans[-1] = spans[-1]._replace(text=spans[-1].text.rstrip())
    return spans


def describe_color_scale(rows: list[ChainRow]) -> str:
    """Return the legend's text. Unsigned scores, such as attention, do not indicate support."""
    scores = [row.normalized_score for row in rows]
    scores += [span.score for row in rows for span in row.token_spans]
    if any(score < 0 for score in scores):
        return "Orange supports the target, and blue opposes it."
    return "The deeper the orange, the higher the score."


def format_score(score: float, max_magnitude: float) -> str:
    """Use scientific notation if even the largest score would lose its digits to rounding."""
    return f"{score:+z.2f}" if max_magnitude >= 0.1 else f"{score:+z.1e}"
